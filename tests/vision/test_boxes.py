"""The steps that detectors share, against plain statements of what they do."""

from types import SimpleNamespace

import numpy as np
import pytest

from elkhorn.vision._boxes import candidates, corners_of, detections, read_rows, suppress
from elkhorn.vision._input import Placement
from elkhorn.vision._pictures import Picture

pytestmark = pytest.mark.filterwarnings("error")


def selection(threshold=0.0, top_k=300, iou=0.5):
    return SimpleNamespace(
        labels=SimpleNamespace(name=str), threshold=threshold, top_k=top_k, iou=iou
    )


def tensor(dtype, scale=0.0, zero_point=0):
    return SimpleNamespace(dtype=np.dtype(dtype), scale=scale, zero_point=zero_point)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "info",
    [
        tensor("uint8", 1 / 64, 200),
        tensor("int8", 1 / 32, -3),
        tensor("int8"),
        tensor("int16", 1 / 4096, 7),
        tensor("int32", 2**-29),
        tensor("float16"),
        tensor("float32"),
    ],
    ids=lambda info: info.dtype.name,
)
def test_the_rows_that_reach_the_threshold_are_found_and_read(info, order):
    # Random bits include NaNs of both signs.
    bits = np.random.default_rng(0).bytes(517 * 45 * info.dtype.itemsize)
    raw = np.frombuffer(bits, info.dtype).reshape((517, 45), order=order)
    with np.errstate(invalid="ignore"):
        real = (raw.astype(np.float64) - info.zero_point) * (info.scale or 1)
    for first, count in ((4, 1), (0, 2), (5, 40)):
        for threshold in (-np.inf, -1.5, 0.0, 0.25, 0.84375, 3.875, 60000.0, np.inf):
            wanted = np.flatnonzero((real[:, first : first + count] >= threshold).any(axis=1))
            assert np.array_equal(candidates(raw, info, first, count, threshold), wanted)
        rows = np.arange(1, 517, 2)
        fields, best, classes = read_rows(raw, info, rows, first, count)
        np.testing.assert_array_equal(fields, real[rows].astype(np.float32))
        np.testing.assert_array_equal(best, fields[:, first : first + count].max(axis=1))
        assert np.array_equal(classes, fields[:, first : first + count].argmax(axis=1))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_both_zeros_reach_a_threshold_of_zero(dtype):
    raw = np.array([[-0.0], [0.0], [-1e-7], [np.nan], [-np.nan], [np.inf]], dtype)
    assert candidates(raw, tensor(dtype), 0, 1, 0.0).tolist() == [0, 1, 5]


def test_of_too_many_candidates_the_best_are_kept_in_order():
    raw = np.random.default_rng(0).permutation(31_000).astype(np.float32)[:, None]
    assert np.array_equal(candidates(raw, tensor("float32"), 0, 1, 0), np.flatnonzero(raw >= 1000))


def test_a_center_and_a_size_become_corners():
    boxes = np.array([(10.0, 20, 4, 8), (0, 0, 2, 2)])
    assert corners_of(boxes, (0.5, 2)).tolist() == [[4, 32, 6, 48], [-0.5, -2, 0.5, 2]]
    assert boxes[0, 0] == 10


def overlap(a, b):
    """By counting the cells of a grid."""
    a, b = ({(x, y) for x in range(*box[::2]) for y in range(*box[1::2])} for box in (a, b))
    return len(a & b) / len(a | b)


@pytest.mark.parametrize(("iou", "top_k"), [(0, 300), (0.25, 300), (0.5, 7), (1, 300)])
def test_a_box_goes_if_it_overlaps_a_better_one_of_its_class_that_stayed(iou, top_k):
    random = np.random.default_rng(1)
    corners = random.integers(0, 8, (80, 2))
    boxes = np.hstack((corners, corners + random.integers(1, 7, (80, 2))))
    scores, classes = random.integers(0, 20, 80) / 20, random.integers(0, 3, 80)
    wanted = []
    for row in sorted(range(80), key=lambda row: -scores[row]):
        rivals = (other for other in wanted if classes[other] == classes[row])
        if all(overlap(boxes[row], boxes[other]) <= iou for other in rivals):
            wanted.append(row)
    keep = selection(iou=iou, top_k=top_k)
    assert suppress(np.asfortranarray(boxes, np.float32), scores, classes, keep) == wanted[:top_k]
    assert suppress(boxes[:0], scores[:0], classes[:0], keep) == []


def test_detections_are_clipped_sorted_and_never_made_of_nonsense():
    place = Placement(Picture(np.zeros((100, 200, 3), np.uint8)), 0, 0.25, 1, 0.5)
    rows = np.array(
        [
            (0.25, 0.5, 0.5, 0.625, 0.7, 1),
            (-1, 0, 2, 1, 0.75, 2),
            (0, 0, 1, 0.25, 0.9, 0),  # in the padding
            (0, 0, 1, 1, 0.6, 0),
            (0, np.nan, 1, 1, 0.9, 0),
            (0, 0, 1, 1, np.inf, 0),
            (0, 0, 1, 1, 0.9, np.nan),
        ],
        np.float32,
    )
    found = detections(rows[:, :4], rows[:, 4], rows[:, 5], place, selection(threshold=0.7))
    assert [(each.id, each.box) for each in found] == [
        (2, (0, 0, 200, 100)),
        (1, (50, 50, 100, 75)),
    ]
