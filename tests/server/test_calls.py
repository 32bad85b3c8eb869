"""Open shapes, entry points, loops and instances, as tritonclient meets them."""

import hashlib
import queue
import signal

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import np_to_triton_dtype

from support import open_models
from support.protocol import infer_request, outputs_of, refused
from support.served_state import Stream
from support.server import SERVE, Server
from support.tflite_writer import Model
from support.waiting import PATIENCE, wait_until

MIB = 2**20
NAMES = "doubler", "pair_sums", "counter", "incrementer", "grower", "accumulator", "calculator"


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def tally():
    """Adds "n", int32 (1,), to a variable, and gives "total" and n zeros as "padding"."""
    model, apply = Model(), open_models.apply
    start = model.subgraph()
    start.operator("ASSIGN_VARIABLE", [start.handle("total"), start.constant([0])], [])
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    n, handle = model.input((1,), "int32", name="n"), model.handle("total")
    before = apply(model, "READ_VARIABLE", [handle], (1,), "int32")
    total = apply(model, "ADD", [before, n], (1,), "int32", "total")
    model.operator("ASSIGN_VARIABLE", [handle, total], [])
    padding = apply(model, "FILL", [n, model.constant(0)], (-1,), "int32", "padding")
    return model.build([total, padding])


def widener():
    """ "x", float32 (-1, 1) -> "y", each row repeated to 64 KiB."""
    model = Model()
    x = model.input((-1, 1), "float32", name="x")
    y = open_models.apply(model, "TILE", [x, model.constant([1, 2**14])], (-1, 2**14), name="y")
    return model.build([y])


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    directory = tmp_path_factory.mktemp("open_models")
    models = {name: getattr(open_models, name)() for name in NAMES}
    for name, model in (models | {"tally": tally(), "widener": widener()}).items():
        (directory / name).write_bytes(model)
    return [f"--model={path.name}={path}" for path in directory.iterdir()]


@pytest.fixture(scope="module")
def common_server(server_command, options):
    with Server(*options, command=server_command) as server:
        yield server


@pytest.fixture
def client(common_server, connect_triton):
    return connect_triton(common_server)


def triton_inputs(arrays):
    inputs = [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        for name, array in arrays.items()
    ]
    for tensor, array in zip(inputs, arrays.values(), strict=True):
        tensor.set_data_from_numpy(array)
    return inputs


def infer(client, model, arrays, **options):
    result = client.infer(model, triton_inputs(arrays), client_timeout=PATIENCE, **options)
    return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}


def assert_outputs(outputs, **expected):
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)


def shapes(tensors):
    return {tensor.name: list(tensor.shape) for tensor in tensors}


# Open shapes


def test_open_dimensions_are_minus_one(client):
    metadata = client.get_model_metadata("pair_sums")
    assert (shapes(metadata.inputs), shapes(metadata.outputs)) == (
        {"x": [1, -1]},
        {"sums": [1, -1]},
    )
    config = client.get_model_config("pair_sums").config
    assert (config.max_batch_size, config.input[0].dims, config.output[0].dims) == (
        0,
        [1, -1],
        [1, -1],
    )


def test_a_model_with_open_shapes_still_takes_batches(client):
    assert shapes(client.get_model_metadata("doubler").inputs) == {"x": [-1, -1]}
    config = client.get_model_config("doubler").config
    assert (config.max_batch_size, config.input[0].dims) == (64, [-1])
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert_outputs(infer(client, "doubler", {"x": x}), doubled=2 * x)


@pytest.mark.parametrize("length", [4, 1, 1000, 0, 4])
def test_any_shape_that_fits_the_signature_runs(client, length):
    x = np.arange(length, dtype=np.float32)[None]
    assert_outputs(infer(client, "doubler", {"x": x}), doubled=2 * x)


@pytest.mark.parametrize("length", [0, 65, 70_000])
def test_an_open_first_dimension_is_not_held_to_the_batch_limit(client, length):
    x = np.arange(length, dtype=np.float32)
    assert_outputs(infer(client, "calculator/negate", {"x": x}), negated=-x)


def test_a_placeholder_shape_needs_a_real_one(client):
    x = floats([1, 2, 30, 40])
    assert_outputs(infer(client, "pair_sums", {"x": x}), sums=floats([3, 70]))
    with pytest.raises(triton.InferenceServerException, match=r"INVALID_ARGUMENT.*placeholder"):
        infer(client, "pair_sums", {"x": floats([1])})


@pytest.mark.parametrize("count", [5, 0, 1])
def test_an_output_has_the_shape_that_the_values_gave_it(client, count):
    outputs = infer(client, "counter", {"n": ints(count)})
    assert_outputs(outputs, numbers=np.arange(count, dtype=np.int32))


def test_a_shape_that_does_not_fit_is_refused_unless_it_is_forced(connection):
    x = np.ones((2, 3, 5), np.float32)
    with refused("INVALID_ARGUMENT", "wants float32 (1, -1), got float32 (2, 3, 5)"):
        connection.infer(infer_request("doubler", {"x": x}))
    with refused("INVALID_ARGUMENT", "got int32 (1, 4)"):
        connection.infer(infer_request("doubler", {"x": np.ones((1, 4), np.int32)}))
    response = connection.submit(infer_request("doubler", {"x": x}, elkhorn_force_shapes=True))
    np.testing.assert_array_equal(outputs_of(response.result())[0], 2 * x, strict=True)
    assert response.result().parameters["elkhorn_force_shapes"].bool_param


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [
        ([1, -1], "none negative"),
        ([1, 2**32 + 4], "under 2 GiB"),
        ([0, 2**20, 2**20], "under 2 GiB"),
        ([1, 2**28], "wants 1073741824 bytes, got 16"),
    ],
)
def test_a_shape_must_describe_the_bytes_that_came(connection, shape, complaint):
    request = infer_request("doubler", {"x": floats([1, 2, 3, 4])})
    request.inputs[0].shape[:] = shape
    with refused("INVALID_ARGUMENT", complaint):
        connection.infer(request)


def test_a_call_is_described_for_its_shapes(connection):
    def describe(model, *inputs, **fields):
        inputs = [{"dims": dims} for dims in inputs]
        return connection.call("DescribeCall", model=model, inputs=inputs, **fields)

    model = connection.call("DescribeModel", model="pair_sums")
    assert (model.accepts_calls, model.needs_shapes) == (True, True)
    assert model.inputs[0].shape_signature == [1, -1]
    fixed = describe(model.id, [1, 10])
    assert (shapes(fixed.outputs), fixed.needs_shapes) == ({"sums": [1, 5]}, False)
    negate = describe("calculator", [7], entry_point="negate")
    assert (negate.entry_point, shapes(negate.outputs)) == ("negate", {"negated": [7]})

    for complaint, inputs in [
        ("got 0 shapes", []),
        ("at most 8 dimensions", [[1] * 9]),
        ("negative", [[1, -2]]),
        ("RESHAPE", [[1, 3]]),
    ]:
        with refused("INVALID_ARGUMENT", complaint):
            describe("pair_sums", *inputs)
    with refused("NOT_FOUND"):
        describe("absent")


def test_the_operator_can_fix_a_shape(serve, options, connect, connect_triton):
    server = serve("--shape", "pair_sums=x:1,6", models=options)
    client, connection = connect_triton(server), connect(server)
    assert shapes(client.get_model_metadata("pair_sums").outputs) == {"sums": [-1, 3]}
    outputs = infer(client, "pair_sums", {"x": np.ones((2, 6), np.float32)})
    assert_outputs(outputs, sums=np.full((2, 3), 2, np.float32))
    with refused("INVALID_ARGUMENT", "wants float32 (1, 6)"):
        connection.infer(infer_request("pair_sums", {"x": floats([1, 2])}))

    # A client that has the file must not be given these shapes.
    file_id = "sha256:" + hashlib.sha256(open_models.pair_sums()).hexdigest()
    with refused("NOT_FOUND"):
        connection.call("DescribeModel", model=file_id)


# Entry points


def test_entry_points_can_be_found_and_called(client):
    parameters = client.get_model_config("calculator").config.parameters
    names = [parameters[f"entry_point.{index}"].string_value for index in range(2)]
    assert names == ["combine", "negate"]
    assert client.is_model_ready("calculator/negate")
    metadata = client.get_model_metadata("calculator/combine")
    assert shapes(metadata.inputs) == {"right": [-1], "left": [-1]}

    left, right = floats(5, 7, 9), floats(1, 2, 3)
    by_name = infer(client, "calculator/combine", {"left": left, "right": right})
    assert_outputs(by_name, sum=left + right, difference=left - right)
    by_parameter = infer(client, "calculator", {"x": left}, parameters={"entry_point": "negate"})
    assert_outputs(by_parameter, negated=-left)


def test_a_reply_says_which_entry_point_ran(connection):
    model_id = connection.call("DescribeModel", model="calculator").id
    response = connection.submit(infer_request(f"{model_id}/negate", {"x": floats(1)})).result()
    assert response.parameters["entry_point"].string_param == "negate"


def test_a_wrong_entry_point_is_named(client, connection):
    inputs, known = {"x": floats(1)}, "no entry point 'absent'; it has 'combine', 'negate'"
    for complaint, model, parameters in [
        (known, "calculator/absent", {}),
        (known, "calculator", {"entry_point": "absent"}),
        ("it has none", "counter", {"entry_point": "absent"}),
        ("two entry points", "calculator/negate", {"entry_point": "combine"}),
        ("must be a string", "calculator", {"entry_point": 1}),
    ]:
        with refused("INVALID_ARGUMENT", complaint):
            connection.infer(infer_request(model, inputs, **parameters))
    with refused("NOT_FOUND", known):
        connection.call("ModelMetadata", name="calculator/absent")
    assert not client.is_model_ready("calculator/")


def test_a_models_own_name_may_have_a_slash(serve, options, connect_triton):
    path = next(each for each in options if "doubler" in each).rpartition("=")[2]
    client = connect_triton(serve(f"--model=calculator/negate={path}", models=options))
    x = floats([1, 2])
    assert_outputs(infer(client, "calculator/negate", {"x": x}), doubled=2 * x)
    assert_outputs(infer(client, "calculator/negate/serving_default", {"value": x}), twice=2 * x)


# Sequences


def test_a_sequences_entry_points_share_its_variables(client):
    def ask(sequence, model, **arguments):
        options = {key: arguments.pop(key) for key in ("sequence_start",) if key in arguments}
        (output,) = infer(client, model, arguments, sequence_id=sequence, **options).values()
        return output.tolist()

    assert ask(1, "accumulator/add", x=floats(1, 2), sequence_start=True) == [101, 102]
    assert ask(2, "accumulator/peek", scale=floats(1), sequence_start=True) == [100, 100]
    assert ask(1, "accumulator/peek", scale=floats(2)) == [202, 204]
    with pytest.raises(triton.InferenceServerException):
        ask(1, "accumulator/add_then_pick", x=floats(50, 50), index=ints(9))
    assert ask(1, "accumulator", x=floats(1, 1)) == [102, 103]


def test_a_stream_keeps_one_state_across_entry_points(client):
    replies = queue.SimpleQueue()
    client.start_stream(lambda result, error: replies.put(error or result))
    for entry_point, arrays in [("add", {"x": floats(1, 2)}), ("peek", {"scale": floats(-1)})]:
        inputs = triton_inputs(arrays)
        client.async_stream_infer("accumulator", inputs, parameters={"entry_point": entry_point})
    assert replies.get(timeout=PATIENCE).as_numpy("total").tolist() == [101, 102]
    assert replies.get(timeout=PATIENCE).as_numpy("scaled").tolist() == [-101, -102]
    client.stop_stream()


def test_a_request_of_the_wrong_shape_can_be_repeated_even_at_the_end(connection):
    def add(x, **flags):
        return connection.infer(infer_request("accumulator", {"x": x}, sequence_id=3, **flags))

    add(floats(1, 1), sequence_start=True)
    with refused("INVALID_ARGUMENT", "wants float32 (2"):
        add(floats(1, 1, 1), sequence_end=True)
    assert add(floats(1, 1), sequence_end=True)[0].tolist() == [102, 102]


def test_a_second_sequence_adds_only_its_state_to_memory(serve, connect_triton, tmp_path):
    weights = 40 * MIB
    (tmp_path / "large").write_bytes(open_models.accumulator(weights))
    server = serve(models=[f"--model=large={tmp_path / 'large'}"], command=SERVE)
    client = connect_triton(server)

    def start(sequence):
        x = floats(sequence, 0)
        outputs = infer(client, "large", {"x": x}, sequence_id=sequence, sequence_start=True)
        assert_outputs(outputs, total=x + 100)

    start(1)
    with_one = server.memory()
    for sequence in range(2, 22):
        start(sequence)
    assert server.memory() - with_one < weights / 10
    # The package has the file, and the weights once more in the kernels' layout.
    assert with_one < 2 * weights + 32 * MIB


# Outputs whose size is not known beforehand


def grow(doublings):
    """A request for 2**doublings KiB."""
    return infer_request("grower", {"x": np.ones(256, np.float32), "n": ints(doublings)})


def test_an_output_that_outgrows_a_message_is_refused(serve, options, connect):
    connection = connect(serve("--max-message-mib", 3, models=options))
    assert connection.infer(grow(11))[0].nbytes == 2 * MIB
    with refused("RESOURCE_EXHAUSTED", "--max-message-mib"):
        connection.infer(grow(12))


def test_many_rows_are_refused_before_they_run(serve, options, connect):
    connection = connect(serve(models=options))
    with refused("RESOURCE_EXHAUSTED", "--max-message-mib"):
        connection.infer(infer_request("widener", {"x": np.ones((2**16, 1), np.float32)}))
    assert connection.call("GetStatistics").succeeded == 0


def test_outputs_count_against_memory_once_their_size_is_known(serve, options, connect):
    server = serve("--max-memory-mib", 12, models=options)
    small_window = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 65536)]
    other, stalled = connect(server), connect(server, None, small_window)
    with refused("RESOURCE_EXHAUSTED", "--max-memory-mib"):
        other.infer(grow(14))

    unread = stalled.method("ModelInfer", "unary_stream")(grow(11), timeout=PATIENCE)
    wait_until(lambda: other.call("GetStatistics").succeeded == 2)
    with refused("RESOURCE_EXHAUSTED", "share of the server's memory"):
        stalled.infer(grow(11))
    assert other.infer(grow(11))[0].nbytes == 2 * MIB
    assert len(list(unread)) == 1
    wait_until(lambda: stalled.submit(grow(11)).exception() is None)


def test_a_lone_stream_waits_instead_of_outgrowing_its_share(serve, options, connect):
    server = serve("--max-memory-mib", 32, "--max-message-mib", 3, models=options)
    replies = connect(server).stream([grow(11)] * 20)
    assert [reply.error_message for reply in replies] == [""] * 20


def test_a_refused_output_leaves_the_state_as_it_was(serve, options, connect):
    stream = Stream(connect(serve("--max-message-mib", 1, models=options)))

    def add(n):
        reply = stream.ask(infer_request("tally", {"n": ints(n)}))
        return reply.error_message or outputs_of(reply.infer_response)[0].item()

    assert add(3) == 3
    assert "--max-message-mib" in add(MIB)
    assert add(4) == 7
    stream.close()


# Models that never end


def increment(times, **parameters):
    return infer_request("incrementer", {"x": floats([0, 1]), "n": ints(times)}, **parameters)


def start_endless(server, connect):
    connection = connect(server)
    call = connection.submit(increment(-1), timeout=None)
    wait_until(lambda: connection.call("GetStatistics").active)
    return connection, call


def assert_device_is_free(connection):
    assert connection.infer(increment(3))[0].tolist() == [[3, 4]]


def test_a_deadline_ends_a_loop(connection):
    with refused("DEADLINE_EXCEEDED"):
        connection.infer(increment(-1), timeout=0.2)
    (reply,) = connection.stream([increment(-1, timeout=200_000)])
    assert reply.infer_response.parameters["elkhorn_code"].int64_param == 4
    assert_device_is_free(connection)


def test_a_disconnect_ends_a_loop(common_server, connect, connection):
    leaving, _call = start_endless(common_server, connect)
    leaving.channel.close()
    assert_device_is_free(connection)


def test_a_drain_ends_a_loop(serve, options, connect):
    server = serve("--drain-seconds", 1, models=options)
    _, call = start_endless(server, connect)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(PATIENCE) == 0
    assert call.exception()


def test_a_loop_with_no_deadline_is_stopped_by_the_server(serve, options, connect):
    server = serve("--max-run-seconds", 1, models=options)
    _, first = start_endless(server, connect)
    other = connect(server)
    second = other.submit(increment(-1))
    assert_device_is_free(other)
    for call in first, second:
        assert call.code().name == "DEADLINE_EXCEEDED"
        assert "--max-run-seconds" in call.details()
