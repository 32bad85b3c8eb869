"""`elkhorn inspect`."""

from pathlib import Path

import pytest
from ai_edge_litert.interpreter import Interpreter

from support.data import shared_file
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled
from support.small_models import rectifier
from support.tflite_writer import Model


def test_the_tensors_are_those_that_litert_finds(command):
    path = compiled("yolov8n_full_integer_quant")
    described, reference = command("inspect --json", path).json, Interpreter(str(path))
    details = reference.get_input_details() + reference.get_output_details()
    assert [
        (each["name"], each["shape"], each["dtype"], (each["scale"], each["zero_point"]))
        for each in described["inputs"] + described["outputs"]
    ] == [(d["name"], d["shape"].tolist(), d["dtype"].__name__, d["quantization"]) for d in details]


def test_it_shows_the_split_between_accelerator_and_host(command):
    path = compiled("deeplabv3_mnv2_dm05_pascal_quant")
    described = command("inspect --json", path).json
    assert described["accelerator_steps"] == {"edgetpu-custom-op": 1}
    assert {"ARG_MAX", "RESIZE_BILINEAR", "CONV_2D"} <= set(described["host_steps"])
    assert described["compiler_version"].encode() in path.read_bytes()
    assert (
        f"Compiler version       {described['compiler_version']}\n" in command("inspect", path).out
    )


def test_it_tells_cached_parameters_from_streamed_ones(command):
    Path("big.tflite").write_bytes(compile_twin(rectifier(), parameter_bytes=4096))
    status, out, _ = command("inspect big.tflite --plan")
    assert status == 0 and "big.tflite: compiled for the Edge TPU" in out
    assert "0  image  uint8  (1, 2, 4, 3)  scale 0.5, zero point 128" in out
    assert "Cached parameters      4,096 bytes" in out and "Streamed parameters    0 bytes" in out
    assert ["transfer", "parameters", "4,096"] in [line.split()[:3] for line in out.splitlines()]


def test_unsupported_operators_are_named_and_names_stay_text(command):
    model = Model()
    x, y = model.input((4,), "float32", name="x\x1b[2J\nforged"), model.tensor((4,), "float32")
    model.custom("Mystery", [x], [y])
    Path("odd.tflite").write_bytes(model.build([y]))
    status, out, _ = command("inspect odd.tflite")
    assert status == 0 and "not compiled" in out and "Unsupported operators  Mystery\n" in out
    assert "\x1b" not in out and "\nforged" not in out and "forged" in out
    assert command("inspect odd.tflite --json").json["unsupported"] == ["Mystery"]


@pytest.mark.slow
def test_every_sample_model_is_described(command):
    paths = sorted(shared_file("models").glob("*.tflite"))
    described = [command("inspect --json", path).json for path in paths]
    assert [each["compiled"] for each in described] == ["_edgetpu" in path.name for path in paths]
    assert {command("inspect --plan", path).status for path in paths} == {0}
