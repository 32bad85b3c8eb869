"""Strings and the rarer numeric types, as the inference protocol has them."""

import struct

import numpy as np
import pytest
import tritonclient.grpc as triton

from support.protocol import methods, refused
from support.server import Server
from support.typed_models import AWKWARD, NUMBERS, echo, repeater, sample

DATATYPES = {"uint16": "UINT16", "uint32": "UINT32", "uint64": "UINT64", "float64": "FP64"}
DATATYPES |= {"string": "BYTES", "bfloat16": "BF16"}


@pytest.fixture(scope="module")
def common_server(server_command, tmp_path_factory):
    """Serves an echo under the name of each type."""
    folder, options = tmp_path_factory.mktemp("types"), ["--max-message-mib", "2"]
    models = {dtype: echo(dtype) for dtype in [*NUMBERS, "string"]} | {"repeater": repeater()}
    for name, model in models.items():
        (folder / name).write_bytes(model)
        options += ["--model", f"{name}={folder / name}"]
    with Server(*options, command=server_command) as server:
        yield server


def request_for(model, datatype, shape, raw=None, **contents):
    request = methods()["ModelInfer"][1](model_name=model)
    request.inputs.add(name="x", datatype=datatype, shape=shape, contents=contents or None)
    if raw is not None:
        request.raw_input_contents.append(raw)
    return request


def prefixed(*strings):
    return b"".join(struct.pack("<I", len(each)) + each for each in strings)


@pytest.mark.parametrize(("dtype", "datatype"), DATATYPES.items())
def test_tritonclient_sends_and_receives_the_type(common_server, connect_triton, dtype, datatype):
    client, x = connect_triton(common_server), sample(dtype).repeat(2, 0)
    assert client.get_model_metadata(dtype).inputs[0].datatype == datatype
    config = client.get_model_config(dtype, as_json=True)["config"]
    assert config["output"][0]["data_type"] == f"TYPE_{datatype.replace('BYTES', 'STRING')}"
    given = triton.InferInput("x", x.shape, datatype)
    # tritonclient may hold BF16 as float32.
    given.set_data_from_numpy(x.astype(triton.triton_to_np_dtype(datatype)))
    assert client.infer(dtype, [given]).as_numpy("y").tolist() == x.tolist()


@pytest.mark.parametrize(
    ("dtype", "datatype"),
    [
        ("complex64", "COMPLEX64"),
        ("complex128", "COMPLEX128"),
        ("float8_e4m3fn", "FP8_E4M3FN"),
        ("float8_e5m2", "FP8_E5M2"),
    ],
)
def test_types_that_the_protocol_lacks_have_names_of_their_own(connection, dtype, datatype):
    raw = sample(dtype).tobytes()
    reply = connection.submit(request_for(dtype, datatype, (1, 4), raw)).result()
    assert (reply.outputs[0].datatype, reply.raw_output_contents) == (datatype, [raw])


def test_typed_contents_are_read(connection):
    for dtype, field in [
        ("uint16", "uint_contents"),
        ("uint32", "uint_contents"),
        ("uint64", "uint64_contents"),
        ("float64", "fp64_contents"),
        ("string", "bytes_contents"),
    ]:
        x = sample(dtype)
        request = request_for(dtype, DATATYPES[dtype], x.shape, **{field: x[0].tolist()})
        [raw] = connection.submit(request).result().raw_output_contents
        assert raw == (prefixed(*AWKWARD) if dtype == "string" else x.tobytes())
    with refused("INVALID_ARGUMENT", "value 0 of input 'x' is out of range for UINT16"):
        connection.infer(request_for("uint16", "UINT16", (1, 1), uint_contents=[65536]))
    with refused("INVALID_ARGUMENT", "wants 2 values"):
        connection.infer(request_for("string", "BYTES", (1, 2), bytes_contents=[b"a"]))


@pytest.mark.parametrize(
    ("count", "raw", "reason"),
    [
        (2**26, prefixed(b"a"), "wants at least 268435456 bytes, got 5"),
        (2, prefixed(b"long"), "has fewer strings than its shape says"),
        (1, b"\xff\xff\xff\xffabc", "has a string whose length goes past the end"),
        (2, prefixed(b"a", b"bc")[:-1], "has a string whose length goes past the end"),
        (1, prefixed(b"a", b""), "has bytes after its last string"),
        (0, b"a", "has bytes after its last string"),
    ],
)
def test_lengths_that_do_not_fit_the_contents_are_refused(connection, count, raw, reason):
    with refused("INVALID_ARGUMENT", f"input 'x' {reason}"):
        connection.infer(request_for("string", "BYTES", (1, count), raw))


def test_numbers_are_never_taken_for_strings(connection):
    with refused("INVALID_ARGUMENT", "wants string (1, -1), got complex128"):
        connection.infer(request_for("string", "COMPLEX128", (1, 4), b"\1" * 64))


def test_the_bytes_of_strings_count_against_the_size_of_a_reply(connection):
    request = request_for("repeater", "BYTES", (1,), prefixed(bytes(2**19)))
    request.inputs.add(name="ids", datatype="INT32", shape=[5])
    request.raw_input_contents.append(np.zeros(5, np.int32).tobytes())
    with refused("RESOURCE_EXHAUSTED", "the outputs have 2621460 bytes"):
        connection.infer(request)
