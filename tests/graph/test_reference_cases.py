"""Real models give TensorFlow Lite's recorded outputs, and the results that Coral publishes."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from support.data import shared_file
from support.kernels import KERNEL_LEVELS
from support.oracle import run_elkhorn


@pytest.mark.parametrize("level", KERNEL_LEVELS)
def test_every_recorded_case_passes(level):
    check = subprocess.run(
        [sys.executable, shared_file("cpu/check.py")],
        env=os.environ | {"ELKHORN_KERNELS": level, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert check.returncode == 0, check.stdout + check.stderr
    assert check.stdout.endswith(" passed, 0 failed\n")


def run_on_image(model, image):
    """The outputs for an image, resized as the recorded case has it."""
    with np.load(shared_file(f"cpu/cases/{model}.{image}.npz")) as case:
        inputs = [case[name] for name in sorted(case) if name.startswith("in")]
    return run_elkhorn(shared_file(f"models/{model}.tflite"), inputs)


def published_keypoints(model):
    """Rows of (score, x, y) for each pose, the positions as fractions of the image."""
    table = np.loadtxt(shared_file(f"models/{model}_reference.csv"), delimiter=",", skiprows=1)
    return table[:, 3:].reshape(-1, 17, 3)


@pytest.mark.parametrize(
    ("model", "image", "label", "lowest_score"),
    [
        ("mobilenet_v1_0.25_128_quant", "cat", 283, 0.25),
        ("mobilenet_v1_0.5_160_quant", "cat", 286, 0.51),
        ("mobilenet_v2_1.0_224_quant", "cat", 286, 0.7),
        ("tf2_mobilenet_v2_1.0_224_ptq", "cat", 286, 0.6),
        ("mobilenet_v2_1.0_224_inat_bird_quant", "bird", 659, 0.5),
        ("mobilenet_v2_1.0_224_inat_bird_quant", "parrot", 923, 0.6),
        ("keras_lstm_mnist_ptq", "mnist_nine", 9, 0.7),
    ],
)
def test_classifier_gives_the_published_class(model, image, label, lowest_score):
    (scores,) = run_on_image(model, image)
    assert scores.argmax() == label
    assert scores.max() / 256 >= lowest_score


def test_classifier_gives_the_published_score_after_a_nearest_neighbour_resize():
    with Image.open(shared_file("images/cat.bmp")) as photo:
        pixels = np.asarray(photo.convert("RGB").resize((160, 160), Image.Resampling.NEAREST))
    (scores,) = run_elkhorn(shared_file("models/mobilenet_v1_0.5_160_quant.tflite"), [pixels[None]])
    assert scores.argmax() == 286
    assert scores.max() / 256 > 0.67


def test_deeplab_matches_the_published_mask():
    (labels,) = run_on_image("deeplabv3_mnv2_dm05_pascal_quant", "bird_segmentation")
    with Image.open(shared_file("images/bird_segmentation_mask.bmp")) as mask:
        equal = np.count_nonzero(labels[0] == np.asarray(mask))
    assert equal / (2 * labels.size - equal) > 0.9


def test_movenet_finds_the_published_keypoints():
    model = "movenet_single_pose_lightning_ptq"
    y, x, scores = run_on_image(model, "squat")[0].reshape(17, 3).T
    confident = scores > 0.4
    assert confident.sum() >= 8
    wanted = published_keypoints(model)[0, :, 1:]
    np.testing.assert_allclose(np.stack([x, y], -1)[confident], wanted[confident], atol=0.04)


def test_posenet_finds_the_published_poses():
    model = "posenet_mobilenet_v1_075_353_481_16_quant_decoder"
    keypoints, keypoint_scores, scores, count = run_on_image(model, "test_image")
    assert count.tolist() == [2]
    np.testing.assert_allclose(scores[0, :2], [0.898, 0.861], atol=0.1)
    confident = keypoint_scores[0, :2] > 0.7
    assert confident.any(axis=1).all()
    found, wanted = keypoints[0, :2, :, ::-1] / (481, 353), published_keypoints(model)[..., 1:]
    np.testing.assert_allclose(found[confident], wanted[confident], atol=0.04)


def test_traffic_model_finds_the_published_box():
    boxes, classes, scores, *_ = run_on_image("traffic_model", "traffic_0001")
    best = classes[0].tolist().index(0)
    assert scores[0, best] >= 0.35
    pair = np.array([boxes[0, best], (0.58, 0.19, 0.78, 0.50)])
    shared = np.prod(np.maximum(pair[:, 2:].min(0) - pair[:, :2].max(0), 0))
    assert shared / (np.prod(pair[:, 2:] - pair[:, :2], 1).sum() - shared) >= 0.55
