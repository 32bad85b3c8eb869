"""Outputs with a value for each cell: segmenters, FOMO, and grids that are neither."""

import numpy as np
import pytest

import elkhorn
from elkhorn import vision
from support.data import shared_file
from support.vision_models import answering, flat
from support.yolo_outputs import blank, quantized, summary

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.


@pytest.mark.parametrize("form", ["ids", "float ids", "scores", "probability", "logit"])
def test_a_mask_covers_the_original_without_the_padding(form):
    ids = np.zeros((1, 16, 16), np.int32)
    ids[0, :8, :4] = 1
    output = {
        "ids": ids,
        "float ids": ids.astype(np.float32),
        "scores": np.eye(3, dtype=np.float32)[ids],
        "probability": (0.3 + 0.4 * ids[..., None]).astype(np.float32),
        "logit": (0.4 * ids[..., None] - 0.2).astype(np.float32),
    }[form]
    found = vision.segment(answering(output), WIDE, resize="letterbox")
    wanted = np.zeros((100, 200))
    wanted[:50, :50] = 1
    assert np.array_equal(found.mask, wanted)
    assert [(each.id, each.share) for each in found] == [(0, 0.875), (1, 0.125)]


def test_what_a_crop_leaves_out_is_in_no_class():
    found = vision.segment(answering(np.ones((1, 16, 16), np.int32)), WIDE, resize="crop")
    assert np.array_equal(np.flatnonzero(found.mask[0]), np.arange(50, 150))
    assert [(each.id, each.share) for each in found] == [(1, 0.5)]


def test_labels_are_checked_against_the_scores_before_an_arg_max():
    model = shared_file("models/deeplabv3_mnv2_dm05_pascal_quant.tflite")
    with pytest.warns(vision.LabelWarning, match="has 5 labels.* 21 classes"):
        vision.Model(model, labels=list("abcde"))


def fomo(*lit):
    cells = np.tile(np.float32((1, 0, 0)), (1, 8, 8, 1))
    for y, x, id, score in lit:
        cells[0, y, x, 0], cells[0, y, x, id] = 1 - score, score
    return cells


@pytest.mark.parametrize("stored", [np.asarray, quantized])
def test_fomo_joins_the_cells_of_a_class_that_touch(stored):
    lit = (1, 1, 1, 0.6), (2, 2, 1, 0.8), (2, 3, 2, 1), (6, 6, 1, 0.4)
    model = vision.Model(answering(stored(fomo(*lit))), labels=["hen", "fox"])
    found = model(blank((64, 64)))
    assert summary(found) == [(2, 1, (24, 16, 32, 24)), (1, 0.8, (8, 8, 24, 24))]
    assert (model.task, [each.label for each in found]) == ("detect", ["fox", "hen"])


def test_fomo_with_nothing_lit_finds_nothing_and_may_be_asked_to_segment():
    assert not vision.detect(answering(fomo()), WIDE)
    assert vision.segment(answering(fomo((0, 0, 2, 0.9))), WIDE).mask[0, 0] == 2


def raw_grid(side, anchors, classes):
    fields = np.tile([0.2, -0.1, 0.4, 0.3, -7, *[-1] * classes], (1, side, side, anchors))
    return fields.astype(np.float32)


@pytest.mark.parametrize("grid", [(2, 5, 1), (4, 3, 80), (8, 3, 2), (8, 1, 3)])
@pytest.mark.parametrize("squashed", [False, True])
@pytest.mark.parametrize("task", [None, "segment", "detect"])
def test_a_detectors_raw_grid_is_never_a_mask(grid, squashed, task):
    output = 1 / (1 + np.exp(-raw_grid(*grid))) if squashed else raw_grid(*grid)
    with pytest.raises(elkhorn.UnsupportedError, match=r"raw grid.*anchors"):
        vision.Model(answering(output), task=task)


def test_a_coarse_map_of_logits_is_a_mask_on_anybodys_word():
    logits = np.tile(np.float32([6, *[0] * 20]), (1, 4, 4, 1))
    with pytest.raises(elkhorn.UnsupportedError, match="head='mask'"):
        vision.Model(answering(logits))
    for word in ({"head": "mask"}, {"task": "segment"}, {"labels": list(map(str, range(21)))}):
        assert vision.Model(answering(logits), **word).head == "mask"
    assert vision.Model(answering(logits, takes=(1, 49, 49, 3))).head == "mask"


def test_a_depth_map_is_no_mask():
    depths = np.random.default_rng(0).uniform(0, 900, (1, 64, 64, 1)).astype(np.float32)
    with pytest.raises(elkhorn.UnsupportedError, match="depth map"):
        vision.segment(answering(depths), WIDE)


@pytest.mark.parametrize(("side", "pixels"), [(19, 300), (13, 200), (7, 300)])
def test_a_grid_whose_cells_do_not_tile_the_input_is_no_mask(side, pixels):
    with pytest.raises(elkhorn.UnsupportedError, match="raw grid"):
        vision.Model(answering(raw_grid(side, 3, 1), takes=(1, pixels, pixels, 3)))
