"""MoveNet, PoseNet and BodyPix."""

import re

import numpy as np
import pytest
from PIL import Image
from pytest import approx

import elkhorn
from elkhorn import vision
from support.data import shared_file
from support.vision_models import answering, flat

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.
BODYPIX = "bodypix/bodypix_mobilenet_v1_075_512_512_16_quant_decoder.tflite"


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


@pytest.fixture(scope="module")
def couple():
    """A picture of the input's size, so that the outputs need no resizing to compare."""
    return np.asarray(Image.open(shared_file("models/test_image.bmp")).resize((512, 512)))


def interpolated(cells):
    """Cell i is centered on pixel 16 i."""
    weights = np.maximum(0, 1 - abs(np.arange(512)[:, None] / 16 - np.arange(33)))
    return weights @ cells @ weights.T


def test_a_bodys_mask_is_the_persons_pixels_that_are_nearest_to_the_pose(couple):
    with elkhorn.load(shared_file(BODYPIX), "cpu") as package:
        outputs, found = package.run(couple, dequantize=True), vision.pose(package, couple)
    anybody = interpolated(outputs["float_segments"][0, ..., 0]) > 0
    assert len(found) == 2
    for body, owned, plain in zip(found, outputs["poses:4"][0], found.to_list(), strict=False):
        wanted = anybody & (interpolated(owned) > 0.5)
        assert (body.mask != wanted).sum() < 0.001 * wanted.sum()
        assert sum(plain["mask"]["counts"][1::2]) == body.mask.sum()
        assert next(iter(plain["parts"])) == "torso_front"
        x, y, _ = body.keypoints["left_hip"]
        assert [each.mask[int(y), int(x) - 5] for each in found] == [each is body for each in found]
    changed = (np.asarray(found.draw()) != couple).any(axis=2)
    assert changed[found[0].mask].all()


def test_body_parts_lie_under_the_keypoints_of_the_same_name(couple):
    with vision.Model(shared_file(BODYPIX), task="segment") as model:
        parts, person = model(couple).mask, vision.pose(model.package, couple)[0]
    for keypoint, part in {
        "left_hip": "torso",
        "left_elbow": "left_.*_arm",
        "right_elbow": "right_.*_arm",
        "left_knee": "left_.*_leg",
        "right_knee": "right_.*_leg",
        "nose": ".*_face",
    }.items():
        x, y, _ = person.keypoints[keypoint]
        assert re.match(part, model.labels[parts[int(y), int(x)]]), keypoint
    assert model.labels[parts[0, 0]] == "background"
