"""Which family a model is taken for, and what is said when that is unclear."""

import contextlib
import json
import re

import numpy as np
import pytest

import elkhorn
from elkhorn import vision
from elkhorn.vision._heads import families
from support.data import ROOT
from support.tflite_writer import Model
from support.vision_models import answering, flat
from support.yolo_outputs import described

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.
CELLS = 8 * 8 + 4 * 4 + 2 * 2
THREE = [[0.1, 0.2, 0.7]]


@pytest.mark.parametrize(
    ("shapes", "files", "name"),
    [
        ([(1, 64, 64, 1)], described(1, task="depth"), "Ultralytics' 'depth' task"),
        ([(1, 100, CELLS)], described(80, task="detect"), "no family that elkhorn knows"),
        ([(1, CELLS, 25)], None, "YOLOX"),
        ([(1, 4, 4, 255), (1, 2, 2, 255)], None, r"raw grid.*\n.*\(1, 4, 4, 255\)"),
    ],
)
def test_a_head_that_cannot_be_decoded_is_refused_by_name(shapes, files, name):
    model = answering(*(np.zeros(shape, np.float32) for shape in shapes), files=files)
    with pytest.raises(elkhorn.UnsupportedError, match=name):
        vision.detect(model, WIDE)


def test_the_wrong_task_names_the_right_one():
    with pytest.raises(elkhorn.InvalidArgumentError, match="task is 'classify', not 'detect'"):
        vision.detect(answering(THREE), WIDE)


@pytest.mark.parametrize("dtype", ["S1", "complex64"])
def test_outputs_that_are_not_real_numbers_are_not_decoded(dtype):
    model = Model()
    model.input((1, 64, 64, 3), "uint8")
    package = elkhorn.load(model.build([model.constant(np.ones((1, 5), dtype))]), "cpu")
    with pytest.raises(elkhorn.UnsupportedError, match="cannot decode strings or complex numbers"):
        vision.Model(package)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "yolov8"}, "must be one of .*'yolo'"),
        ({"head": "ssd"}, "'ssd' does not fit"),
        ({"boxes": "xyxy"}, "'centers', 'corners'"),
        ({"scores": True}, "'probabilities', 'logits'"),
    ],
)
def test_a_wrong_word_names_the_right_ones(options, message):
    with pytest.raises(elkhorn.InvalidArgumentError, match=message):
        vision.Model(answering(THREE), **options)


@pytest.mark.parametrize("seed", range(150))
def test_any_outputs_give_plain_data_or_an_error_of_elkhorns(seed):
    random = np.random.default_rng(seed)
    sizes = (1, 2, 4, 6, 7, 8, 16, 17, 24, 56, 57, 64, 68, 84, 252, 300)
    shapes = [
        (1, *random.choice(sizes, 2)) if random.random() < 0.7 else (1, 8, 8, random.choice(sizes))
        for _ in range(random.choice((1, 1, 2)))
    ]
    values = random.choice((0, 0.5, 1, 1, -3, 70, 1e30, np.nan, np.inf), 3)
    outputs = [random.choice(values, shape).astype(np.float32) for shape in shapes]
    with elkhorn.load(answering(*outputs), "cpu") as package:
        for head in (None, *families()):
            with contextlib.suppress(elkhorn.UnsupportedError, elkhorn.InvalidArgumentError):
                found = vision.Model(package, head=head, top_k=3, scores="logits")(WIDE)
                json.dumps(found.to_list(), allow_nan=False)
                assert found.draw().size == (200, 100)


def test_the_manual_lists_every_family():
    manual = (ROOT / "docs/vision-models.md").read_text()
    assert set(re.findall(r"^\| `([a-z0-9-]+)` \|", manual, re.MULTILINE)) >= set(families())
