"""Which of YOLO's candidates are reported, and where. The input is 64 x 64."""

import numpy as np
import pytest
from pytest import approx

from elkhorn import vision
from support.vision_models import answering, flat
from support.yolo_outputs import described, summary

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.
CELLS = 8 * 8 + 4 * 4 + 2 * 2


def yolo_rows(version, classes, *candidates):
    """A candidate is a centre and a size in fractions, a class and a score."""
    first = 5 if version == 5 else 4
    rows = np.zeros((1, CELLS * (3 if version == 5 else 1), first + classes), np.float32)
    for row, (*box, id, score) in zip(rows[0, 7:], candidates, strict=False):
        row[:4] = box
        row[4:first], row[first + id] = 0.9, score / (0.9 if version == 5 else 1)
    return rows


def yolo(version, classes, *candidates):
    rows = yolo_rows(version, classes, *candidates)
    return rows if version == 5 else rows.transpose(0, 2, 1)


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("classes", [1, 2, 3, 79, 80, 247, 600])
@pytest.mark.parametrize("form", ["fractions", "pixels", "int8", "uint8"])
def test_yolo_with_any_class_count_gives_boxes_in_the_original(version, classes, form):
    output = yolo(version, classes, (0.3, 0.5, 0.2, 0.25, classes - 1, 0.72))
    if form == "pixels":
        output = yolo(version, classes, (19.2, 32, 12.8, 16, classes - 1, 0.72))
    elif form != "fractions":
        zero = -100 if form == "int8" else 7
        output = ((np.rint(output * 200) + zero).astype(form), 0.005, zero)
    found = vision.detect(answering(output), WIDE)
    assert summary(found) == [(classes - 1, 0.72, (40, 25, 80, 75))]


@pytest.mark.parametrize("version", [5, 8])
def test_only_a_better_box_of_the_same_class_suppresses(version):
    model = answering(
        yolo(
            version,
            2,
            (0.35, 0.5, 0.2, 0.2, 0, 0.7),  # 0.6 of its union with the best
            (0.30, 0.5, 0.2, 0.2, 0, 0.8),
            (0.40, 0.5, 0.2, 0.2, 0, 0.6),  # 0.33 with the best, and 0.6 with the suppressed one
            (0.30, 0.5, 0.2, 0.2, 1, 0.5),
            (0.80, 0.5, 0.2, 0.2, 1, 0.2),
        )
    )

    def scores(**options):
        return [round(each.score, 2) for each in vision.detect(model, WIDE, **options)]

    assert scores() == [0.8, 0.6, 0.5]
    assert scores(iou=0.7) == [0.8, 0.7, 0.6, 0.5]
    assert scores(threshold=0.1) == [0.8, 0.6, 0.5, 0.2]
    assert scores(top_k=1) == [0.8]
    assert scores(threshold=0.9) == []


def test_boxes_are_clipped_and_those_in_the_padding_or_not_numbers_dropped():
    candidates = [(0, 0.25, 0.2, 0.2), (0.5, 0.1, 0.1, 0.1), (np.nan, 0.5, 0.1, 0.1)]
    output = yolo(8, 1, *((*box, 0, 0.8) for box in candidates), (0.5, 0.5, 0.1, 0.1, 0, np.nan))
    assert summary(vision.detect(answering(output), WIDE)) == [(0, 0.8, (0, 0, 20, 20))]


def test_of_too_many_candidates_the_best_30000_are_considered():
    output = np.full((1, 5, 160**2 + 80**2 + 40**2), 0.5, np.float32)
    output[0, :, 0], output[0, :, -1] = (0.1, 0.1, 0.1, 0.1, 0.4), (0.9, 0.9, 0.1, 0.1, 0.9)
    found = vision.detect(answering(output, takes=(1, 1280, 1280, 3)), flat((0, 0, 0)))
    assert [each.score for each in found] == approx([0.9, 0.5])


def test_an_end_to_end_yolo_gives_corners():
    rows = np.zeros((1, 300, 6), np.float32)
    rows[0, 0] = 0.2, 0.375, 0.4, 0.625, 0.9, 17
    assert summary(vision.detect(answering(rows), WIDE)) == [(17, 0.9, (40, 25, 80, 75))]


def test_metadata_vouches_for_a_transposed_yolov8():
    rows = yolo_rows(8, 2, (0.3, 0.5, 0.2, 0.25, 1, 0.72))
    found = vision.detect(answering(rows, files=described(2, task="detect")), WIDE)
    assert summary(found) == [(1, 0.72, (40, 25, 80, 75))]
