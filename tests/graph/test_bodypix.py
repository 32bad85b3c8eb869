"""Coral's BodyPix, plain and compiled, finds the published poses and divides the picture."""

import numpy as np
import pytest
from PIL import Image

import elkhorn
from support.data import shared_file
from support.decoder_cases import pose_masks
from support.model_variants import with_output

MODEL = "bodypix/bodypix_mobilenet_v1_075_512_512_16_quant_decoder"


@pytest.fixture
def pixels():
    with Image.open(shared_file("models/test_image.bmp")) as photo:
        return np.asarray(photo.convert("RGB").resize((512, 512), Image.Resampling.BILINEAR))[None]


@pytest.mark.parametrize("suffix", ["", "_edgetpu"])
def test_poses_are_the_published_ones(pixels, suffix):
    twin = {"twin": shared_file(f"{MODEL}.tflite")} if suffix else {}
    with elkhorn.open("sim" if suffix else "cpu") as device:
        outputs = device.load(shared_file(f"{MODEL}{suffix}.tflite"), **twin).run(pixels)
    keypoints, keypoint_scores, scores, count, masks, *_ = outputs
    table = np.loadtxt(shared_file(f"{MODEL}{suffix}_reference.csv"), delimiter=",", skiprows=1)
    wanted = table.reshape(-1, 17, 6)[:2]
    assert count[0] >= 2 and masks.shape == (1, 20, 33, 33)
    np.testing.assert_allclose(scores[0, :2], wanted[:, 0, 1], atol=0.05)
    confident = keypoint_scores[0, :2] > 0.7
    assert confident.sum() >= 20
    found = keypoints[0, :2, :, ::-1] / 512
    np.testing.assert_allclose(found[confident], wanted[..., 4:][confident], atol=0.02)


def test_masks_follow_the_rule_and_cover_their_own_people(pixels):
    model = with_output(shared_file(f"{MODEL}.tflite").read_bytes(), "float_long_offsets")
    package = elkhorn.load(model, "cpu")
    keypoints, _, _, count, masks, *_, steps = package.run(pixels)
    coding = package.outputs[-1]
    offsets = (steps.astype(float) - coding.zero_point) * coding.scale
    np.testing.assert_array_equal(masks, pose_masks(offsets, keypoints, count, 16))
    for person in range(2):
        y, x = np.round(keypoints[0, person, [5, 6, 11, 12]].mean(0) / 16).astype(int)
        assert masks[0, person, y, x] == 1
