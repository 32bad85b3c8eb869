"""Decoding, on models whose outputs the tests choose. Their input is 64 x 64."""

import numpy as np
import pytest
from pytest import approx

import elkhorn
from elkhorn import vision
from support.tflite_writer import Model
from support.vision_models import answering, flat

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.
CELLS = 8 * 8 + 4 * 4 + 2 * 2
THREE = [[0.1, 0.2, 0.7]]


def summary(found):
    return [(each.id, round(each.score, 2), tuple(map(round, each.box))) for each in found]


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


def ultralytics(task, count):
    return {"temp_meta.txt": repr({"task": task, "names": {i: f"n{i}" for i in range(count)}})}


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
    found = vision.detect(answering(rows, files=ultralytics("detect", 2)), WIDE)
    assert summary(found) == [(1, 0.72, (40, 25, 80, 75))]


@pytest.mark.parametrize(
    ("shapes", "files", "name"),
    [
        ([(1, 64, 64, 1)], ultralytics("depth", 1), "Ultralytics' 'depth' task"),
        ([(1, 100, CELLS)], ultralytics("detect", 80), "no family that elkhorn knows"),
        ([(1, CELLS, 25)], None, "YOLOX.*head='yolo' or head='yolox'"),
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


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1), (0, 2, 1, 3), (3, 1, 2, 0)])
def test_ssd_takes_its_roles_from_the_graph(order):
    model = Model()
    model.input((1, 64, 64, 3), "uint8")
    codes, scores, anchors = (
        np.zeros((1, 1, 4), np.float32),
        [[[0.0, 0.1, 0.8]]],
        [[0.5, 0.3, 0.5, 0.2]],
    )
    outputs = [model.tensor((), "float32") for _ in range(4)]
    options = dict.fromkeys(("y_scale", "x_scale", "h_scale", "w_scale"), 1.0)
    options |= {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.5}
    inputs = [model.constant(values) for values in (codes, scores, anchors)]
    model.custom("TFLite_Detection_PostProcess", inputs, outputs, options)
    found = vision.detect(model.build([outputs[index] for index in order]), WIDE, threshold=0)
    assert summary(found) == [(1, 0.8, (40, 25, 80, 75))]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_ssd_without_roles_goes_by_shapes_and_heeds_the_count(order):
    outputs = [[[[0.25, 0.2, 0.75, 0.4]] * 2], [[1, 0]], [[0.8, 0.9]], [1]]
    found = vision.detect(answering(*(outputs[index] for index in order)), WIDE)
    assert summary(found) == [(1, 0.8, (40, 25, 80, 75))]


def test_the_captions_of_boxes_that_coincide_do_not_cover_each_other():
    def painted_rows(count):
        outputs = [[[0.3, 0.2, 0.7, 0.8]] * 2], [[0, 1]], [[0.9, 0.8]], [count]
        drawn = np.asarray(vision.detect(answering(*outputs), flat((0, 0, 0), 300, 300)).draw())
        return drawn[:, 70].any(axis=1).sum()

    assert painted_rows(2) > painted_rows(1) + 10


def test_a_score_that_is_not_finite_is_never_reported():
    assert list(vision.classify(answering([[np.inf]]), WIDE)) == []


def test_logits_become_probabilities():
    found = vision.classify(answering([np.log([2, 12, 6]).tolist()]), WIDE, top_k=2)
    assert [(each.id, each.score) for each in found] == [(1, approx(0.6)), (2, approx(0.3))]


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


def test_movenet_multipose_gives_each_person():
    people = np.zeros((1, 6, 56), np.float32)
    people[0, 2, 3:6], people[0, 2, 55], people[0, 4, 55] = (0.375, 0.2, 0.6), 0.5, 0.75
    first, second = vision.pose(answering(people), WIDE)
    assert (first.score, second.score) == (0.75, 0.5)
    assert second.keypoints["left_eye"] == approx((40, 25, 0.6))


def test_posenet_without_a_decoder_gives_the_peaks():
    heat, offsets = np.full((1, 5, 5, 17), -9, np.float32), np.zeros((1, 5, 5, 34), np.float32)
    heat[0, 1, 3], offsets[0, 1, 3, [16, 33]] = 0, (2, -3)
    model = answering(heat, offsets, takes=(1, 65, 65, 3))
    (person,) = vision.pose(model, flat((0, 0, 0), 130, 130))
    assert person.keypoints["right_ankle"] == approx((2 * 45, 2 * 18, 0.5))


@pytest.mark.parametrize("dtype", ["S1", "complex64"])
def test_outputs_that_are_not_real_numbers_are_not_decoded(dtype):
    model = Model()
    model.input((1, 64, 64, 3), "uint8")
    package = elkhorn.load(model.build([model.constant(np.ones((1, 5), dtype))]), "cpu")
    with pytest.raises(elkhorn.UnsupportedError, match="cannot decode strings or complex numbers"):
        vision.Model(package)
