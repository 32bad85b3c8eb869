"""The server speaks the inference protocol, the health protocol and its own service."""

import hashlib
import io
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
from ai_edge_litert.interpreter import Interpreter

from support.data import shared_file
from support.protocol import infer_request, outputs_of, refused
from support.served_models import A, B, arithmetic_request, assert_serves_arithmetic, echo
from support.server import clean_environment
from support.tflite_writer import Model

DETECTOR = "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
ELK_INVALID_ARGUMENT = 2


def test_tritonclient_passes_the_acceptance_check():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    check = subprocess.run(
        [sys.executable, shared_file("remote/check.py")],
        env=clean_environment(PATH=path),
        capture_output=True,
        text=True,
    )
    assert check.stdout.endswith("20 passed, 0 failed\n"), check.stdout + check.stderr


def test_inputs_and_outputs_may_come_in_any_order(connection):
    request = infer_request("arithmetic", {"b": B, "a": A})
    request.outputs.add(name="difference")
    request.outputs.add(name="sum")
    np.testing.assert_array_equal(connection.infer(request), [A - B, A + B])
    del request.outputs[1]
    np.testing.assert_array_equal(connection.infer(request), [A - B])


def test_equal_names_are_matched_in_order(serve, connect, tmp_path):
    model = Model()
    a, b = (model.input((1, 4), "int32", name="") for _ in "ab")
    difference = model.tensor((1, 4), "int32")
    model.operator("SUB", [a, b], [difference], fused_activation_function="NONE")
    (tmp_path / "m").write_bytes(model.build([difference]))
    request = arithmetic_request("m")
    request.inputs[0].name = request.inputs[1].name = ""
    np.testing.assert_array_equal(
        connect(serve("--model", f"m={tmp_path / 'm'}")).infer(request), [A - B]
    )


def test_typed_contents_equal_raw_ones(serve, connect):
    connection = connect(serve("--allow-upload"))
    for dtype, field, values, too_large in [
        ("bool", "bool_contents", [True, False], None),
        ("uint8", "uint_contents", [0, 255], 256),
        ("int8", "int_contents", [-128, 127], 128),
        ("int16", "int_contents", [-32768, 32767], -32769),
        ("int32", "int_contents", [-(2**31), 7], None),
        ("int64", "int64_contents", [-(2**63), 2**40], None),
        ("float32", "fp32_contents", [0.1, -2.5], None),
    ]:
        array = np.array([values], dtype)
        request = infer_request(connection.call("Upload", model=echo(2, dtype)).id, {"x": array})
        numbers = getattr(request.inputs[0].contents, field)
        numbers.extend(values)
        with refused("INVALID_ARGUMENT", "both raw and typed"):
            connection.infer(request)
        del request.raw_input_contents[:]
        np.testing.assert_array_equal(connection.infer(request)[0], array, strict=True)
        if too_large:
            numbers[1] = too_large
            with refused("INVALID_ARGUMENT", "value 1 of input 'x' is out of range"):
                connection.infer(request)


def changed(change):
    request = arithmetic_request()
    change(request)
    return request


def batch(a, b):
    return infer_request("arithmetic", {"a": A.repeat(a, 0), "b": B.repeat(b, 0)})


BAD_REQUESTS = {
    "the model has 2 inputs, got 1": lambda: infer_request("arithmetic", {"a": A}),
    "no input 'c'; it has 'a', 'b'": lambda: infer_request("arithmetic", {"a": A, "c": B}),
    "input 'a' is named twice": lambda: changed(lambda r: setattr(r.inputs[1], "name", "a")),
    "output 'sum' is named twice": lambda: changed(
        lambda r: [r.outputs.add(name="sum") for _ in range(3)]
    ),
    "2 inputs but 3 raw": lambda: changed(lambda r: r.raw_input_contents.append(b"")),
    "wants 4 values": lambda: changed(lambda r: r.ClearField("raw_input_contents")),
    "got int32 (2, 4): in a batch, every input has the same number": lambda: batch(2, 3),
    "1 to 64 items, got 65": lambda: batch(65, 65),
    "1 to 64 items, got 0": lambda: batch(0, 0),
    "got INT32 [1, 4, 9, 9": lambda: changed(lambda r: r.inputs[0].shape.extend([9] * 500)),
    "'priority' must be an integer": lambda: arithmetic_request(priority="high"),
    "'timeout' must be an integer from 0": lambda: arithmetic_request(timeout=-1),
    "'elkhorn_timing' must be a bool": lambda: arithmetic_request(elkhorn_timing=1),
    "at most 128 bytes": lambda: arithmetic_request(sequence_id="x" * 129),
    "id has at most 4096 bytes": lambda: arithmetic_request(id="x" * 4097),
}


def test_a_bad_request_is_told_what_is_wrong(connection):
    for text, request in BAD_REQUESTS.items():
        with refused("INVALID_ARGUMENT", text) as refusal:
            connection.infer(request())
        assert refusal.elk_status == str(ELK_INVALID_ARGUMENT)


def test_extreme_parameters_are_accepted(connection):
    request = arithmetic_request(timeout=2**63 - 1)
    request.parameters["priority"].uint64_param = 2**64 - 1
    np.testing.assert_array_equal(connection.infer(request), [A + B, A - B])


def test_what_is_not_implemented_is_refused(common_server, connection, connect_triton):
    request = arithmetic_request()
    request.outputs.add(name="sum").parameters["classification"].int64_param = 3
    with refused("UNIMPLEMENTED", "classification"):
        connection.infer(request)
    request = arithmetic_request()
    request.inputs[0].parameters["shared_memory_region"].string_param = "frames"
    with refused("UNIMPLEMENTED", "shared_memory_region"):
        connection.infer(request)
    with pytest.raises(triton.InferenceServerException, match="UNIMPLEMENTED"):
        connect_triton(common_server).get_trace_settings()


def test_there_is_one_version(connection):
    assert connection.call("ModelReady", name="echo", version="1").ready
    assert not connection.call("ModelReady", name="echo", version="2").ready
    assert not connection.call("ModelReady", name="absent").ready
    with refused("NOT_FOUND", "only version 1"):
        connection.call("ModelConfig", name="echo", version="2")


def test_a_stream_answers_in_order_and_reports_failures(connection):
    models = ["arithmetic" if i % 7 else "absent" for i in range(100)]
    requests = [arithmetic_request(m, id=str(i), priority=100 - i) for i, m in enumerate(models)]
    replies = list(connection.stream(requests))
    assert [reply.infer_response.id for reply in replies] == [str(i) for i in range(100)]
    for model, reply in zip(models, replies, strict=True):
        if model == "absent":
            numbers = {k: v.int64_param for k, v in reply.infer_response.parameters.items()}
            assert numbers == {"elkhorn_status": ELK_INVALID_ARGUMENT, "elkhorn_code": 5}
            assert "no model 'absent'" in reply.error_message
        else:
            np.testing.assert_array_equal(outputs_of(reply.infer_response), [A + B, A - B])


def test_an_overlong_id_does_not_break_its_stream(connection):
    ids = "x" + "\N{EURO SIGN}" * 2000 + "x", "xx" + "\N{EURO SIGN}" * 2000, "short"
    *too_long, last = connection.stream([arithmetic_request(id=each) for each in ids])
    assert all("at most 4096 bytes" in reply.error_message for reply in too_long)
    assert (last.infer_response.id, last.error_message) == ("short", "")


def test_timing_events_come_on_request(connection):
    assert not connection.submit(arithmetic_request()).result().parameters
    started = time.monotonic_ns()
    response = connection.submit(arithmetic_request(elkhorn_profile=True)).result()
    elapsed = time.monotonic_ns() - started
    text = response.parameters["elkhorn_events"].string_param
    events = [[int(number) for number in event.split()] for event in text.split(";")[:-1]]
    assert sorted(kind for kind, *_ in events) == [0, 2, 2]  # the inference, ADD and SUB
    assert all(0 <= start <= end <= elapsed for *_, start, end in events)


def test_statistics_count_items_requests_and_failures(serve, connect, connect_triton):
    server = serve()
    connection = connect(server)
    connection.infer(batch(3, 3))
    connection.infer(batch(1, 1))
    with refused("INVALID_ARGUMENT"):
        connection.infer(batch(1, 2))

    used, unused = connect_triton(server).get_inference_statistics().model_stats
    assert (used.name, used.inference_count, used.execution_count) == ("arithmetic", 4, 2)
    times = used.inference_stats
    assert (times.success.count, times.fail.count, times.queue.count) == (2, 1, 2)
    assert 0 < times.compute_infer.ns < times.success.ns
    assert used.last_inference / 1000 == pytest.approx(time.time(), abs=60)
    assert (unused.name, unused.inference_count, unused.last_inference) == ("echo", 0, 0)
    assert connection.call("GetStatistics").succeeded == 2


def test_health_follows_the_standard(connection):
    for service in "", "inference.GRPCInferenceService":
        assert connection.call("Check", service=service).SerializeToString() == b"\x08\x01"
    with refused("NOT_FOUND"):
        connection.call("Check", service="other")
    assert next(connection.watch()).status == 1
    assert next(connection.watch("other")).status == 3


def test_the_server_describes_its_device(connection):
    description = connection.call("DescribeServer")
    assert [device.uri for device in (description.device, *description.devices)] == ["cpu", "cpu"]
    assert (description.healthy, description.accepts_uploads) == (True, False)


def test_a_model_is_described_by_name_or_hash(serve, connect, connect_triton):
    path = shared_file(DETECTOR)
    server = serve("--model", f"detector={path}")
    connection = connect(server)
    model_id = "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()
    model = connection.call("DescribeModel", model="detector")
    assert model == connection.call("DescribeModel", model=model_id)
    assert [output.role for output in model.outputs] == ["boxes", "classes", "scores", "count"]
    labels = zipfile.ZipFile(path).read("labelmap.txt")
    assert zipfile.ZipFile(io.BytesIO(model.attachment)).read("labelmap.txt") == labels

    scale, zero_point = Interpreter(str(path)).get_input_details()[0]["quantization"]
    assert (model.inputs[0].scale, model.inputs[0].zero_point) == (scale, zero_point)
    properties = dict(connection.call("ModelMetadata", name="detector").properties)
    assert (properties["id"], properties["output.2.role"]) == (model_id, "scores")
    assert float(properties["input.0.scale"]) == scale
    assert int(properties["input.0.zero_point"]) == zero_point
    parameters = connect_triton(server).get_model_config("detector").config.parameters
    assert {key: value.string_value for key, value in parameters.items()} == properties
    assert_serves_arithmetic(connection)
