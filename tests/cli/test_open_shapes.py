"""The commands, on models with open shapes and entry points."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import open_models
from support.tflite_writer import Model


@pytest.fixture
def command(command):
    Path("sums.tflite").write_bytes(open_models.pair_sums())
    Path("calculator.tflite").write_bytes(open_models.calculator())
    return command


def test_inspect_shows_open_dimensions_and_entry_points(command):
    out = command("inspect sums.tflite").out
    assert "x  float32  (1, 1)  signature (1, -1)" in out and "placeholders" in out
    rows = command("inspect calculator.tflite").out.partition("Entry point negate\n")[2]
    assert rows.split()[:4] == ["input", "x", "float32", "(1,)"]
    combine = command("inspect calculator.tflite --json").json["entry_points"]["combine"]
    found = [(each["name"], each["shape_signature"]) for each in combine["inputs"]]
    assert found == [("right", [-1]), ("left", [-1])]


def test_bench_asks_for_the_shape_of_a_placeholder(command):
    status, _, err = command("bench sums.tflite --runs 1")
    assert status == 1 and "'x' (1, -1)" in err and "--shape" in err
    for shape in ("x=1,8", "1x8"):
        assert command("bench sums.tflite --runs 1 --json --shape", shape).json["runs"] == 1
    assert command("bench sums.tflite --shape x=1,-1").status == 2
    assert "'y'" in command("bench sums.tflite --shape y=1,8").err


def test_run_takes_arrays_of_any_size_that_fits(command):
    for width in (2, 6):
        np.save(f"{width}.npy", np.arange(width, dtype=np.float32))
    results = command("run sums.tflite 2.npy 6.npy --json").json["results"]
    assert [each["outputs"][0]["values"] for each in results] == [[[1]], [[1, 5, 9]]]


def test_a_picture_model_with_an_open_size_says_how_to_choose_one(command):
    model = Model()
    x = model.input((1, -1, -1, 3), "float32", name="image")
    scores = open_models.apply(model, "MEAN", [x, model.constant([1, 2])], (1, 3))
    Path("colour.tflite").write_bytes(model.build([scores]))
    Image.new("RGB", (20, 10), (0, 255, 0)).save("green.png")
    status, _, err = command("run colour.tflite green.png --std 255")
    assert status == 1 and "shapes={'image': (1, 224, 224, 3)}" in err and "--shape" in err
    [result] = command("run colour.tflite green.png --std 255 --json --shape 1,8,8,3").json[
        "results"
    ]
    assert result["findings"][0]["id"] == 1
