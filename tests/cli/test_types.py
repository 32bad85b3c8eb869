"""The commands, on models of strings and of the rarer numeric types."""

from pathlib import Path

import numpy as np
import pytest

from support.tflite_writer import Model
from support.typed_models import AWKWARD, NUMBERS, echo, labeller


@pytest.mark.parametrize("dtype", [*NUMBERS, "string"])
def test_every_type_is_named_and_timed(command, dtype):
    Path("m.tflite").write_bytes(echo(dtype))
    assert f"x  {dtype}  (1, 4)" in command("inspect m.tflite").out
    assert command("inspect m.tflite --json").json["outputs"][0]["dtype"] == dtype
    assert command("bench m.tflite --device cpu --runs 2 --json").json["runs"] == 2


def test_bench_falls_back_on_zeros_where_noise_is_out_of_range(command):
    model = Model()
    Path("m.tflite").write_bytes(model.build([model.input((1, 64), "int4")]))
    assert command("bench m.tflite --device cpu --runs 2 --json").json["runs"] == 2


@pytest.mark.parametrize(
    ("dtype", "x", "text", "values", "saved_as"),
    [
        ("string", ["\xe9", "b"], r": [b'\xc3\xa9' b'b']", ["\xe9", "b"], "S2"),
        ("complex64", [1 + 2j, np.nan], ": [ 1.+2.j nan+0.j]", [[1, 2], [None, 0]], "complex64"),
        ("bfloat16", [0.5, 3], ", largest at 1: [0.5 3. ]", [0.5, 3], "float32"),
    ],
)
def test_run_prints_and_saves_the_outputs(command, dtype, x, text, values, saved_as):
    Path("m.tflite").write_bytes(echo(dtype))
    np.save("x.npy", x)
    assert f"'y' (1, 2){text}" in command("run m.tflite x.npy --device cpu").out
    [result] = command("run m.tflite x.npy --device cpu --json --save out").json["results"]
    assert result["outputs"][0]["values"] == [values]
    assert np.load("out/x.npz")["arr_0"].dtype == saved_as


def test_run_loses_no_byte_of_a_string(command):
    Path("m.tflite").write_bytes(labeller())
    np.save("x.npy", np.int32([[0, 2]]))
    [result] = command("run m.tflite x.npy --device cpu --json --save out").json["results"]
    [texts], saved = result["outputs"][0]["values"], np.load("out/x.npz")
    wanted = [AWKWARD[0], AWKWARD[2]]
    assert [text.encode(errors="surrogateescape") for text in texts] == wanted
    pairs = zip(saved["arr_0"][0], saved["arr_0_lengths"][0], strict=True)
    assert [string.ljust(length, b"\0") for string, length in pairs] == wanted
