"""SSD's outputs and class count."""

import numpy as np
import pytest

import elkhorn
from elkhorn import vision
from support.data import shared_file
from support.tflite_writer import Model
from support.vision_models import answering, flat
from support.yolo_outputs import summary

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.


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


@pytest.mark.parametrize("form", ["as it is", "from 1", "background first", "80 names"])
def test_the_cat_stays_a_cat_with_each_usual_list_of_labels(form):
    whole = shared_file("models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite").read_bytes()
    model = whole[: -len(elkhorn.inspect(whole).attachment)]
    assert [each.class_count for each in elkhorn.inspect(model).outputs] == [0, 90, 0, 0]
    names = shared_file("labels/coco_labels.txt").read_text().splitlines()
    labels = {
        "as it is": names,
        "from 1": dict(enumerate(names, 1)),
        "background first": ["???", *names],
        "80 names": [name for name in names if name != "n/a"],
    }[form]
    assert vision.detect(model, shared_file("images/cat.bmp"), labels=labels)[0].label == "cat"
