"""Published detectors give, by both routes, what LiteRT and the picture say they should."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

from support.data import shared_file
from support.gateway import Frigate, Gateway

SSD = "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
YOLO = "models/yolov8n_full_integer_quant_edgetpu.tflite"


@pytest.fixture(scope="module")
def gateway():
    arguments = ("--model", shared_file(SSD), "--labels", shared_file("labels/coco_labels.txt"))
    twins = {"ELKHORN_TWINS": str(shared_file("models"))}
    with Gateway(*arguments, "--allow-upload", device="sim", env=twins) as gateway:
        yield gateway


def region(name, side):
    picture = Image.open(shared_file(f"images/{name}")).convert("RGB")
    return np.asarray(picture.resize((side, side)))[None]


@pytest.mark.parametrize("name", ["grace_hopper.bmp", "cat.bmp"])
def test_ssd_rows_are_those_of_frigates_own_detector(gateway, name):
    reference = Interpreter(
        str(shared_file(SSD)), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    reference.allocate_tensors()
    reference.set_tensor(reference.get_input_details()[0]["index"], region(name, 300))
    reference.invoke()
    boxes, ids, scores = (
        reference.get_tensor(each["index"])[0] for each in reference.get_output_details()[:3]
    )
    expected = np.column_stack([ids, scores, boxes.clip(0, 1)])[scores >= 0.4]
    with Frigate(gateway.endpoint, shared_file(SSD).read_bytes()) as frigate:
        rows = frigate.detect(region(name, 300))
    assert len(expected) and not rows[len(expected) :].any()
    np.testing.assert_allclose(rows[: len(expected)], expected, atol=1e-5)


def test_an_uploaded_compiled_yolo_finds_the_cat(gateway):
    with Frigate(gateway.endpoint, shared_file(YOLO).read_bytes()) as frigate:
        (id, score, top, left, bottom, right), *_ = frigate.detect(region("cat.bmp", 640))
    assert id == 15 and score > 0.5  # COCO's cat, among 80
    assert top < 0.5 < bottom and left < 0.5 < right


def test_deepstacks_route_uses_cocos_names(gateway):
    reply = gateway.detect(shared_file("images/grace_hopper.bmp").read_bytes(), min_confidence=0.6)
    assert [each["label"] for each in reply.json()["predictions"]] == ["person", "tie"]
