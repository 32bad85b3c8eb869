"""Every task on real models and photos, wherever the model runs."""

import csv
import io

import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn import vision
from support.data import shared_file
from support.server import Server

pytestmark = pytest.mark.filterwarnings("error")

SSD = "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29"
YOLOV5, YOLOV8 = "yolov5n-int8", "yolov8n_full_integer_quant"
DEEPLAB = "deeplabv3_mnv2_dm05_pascal_quant"
MOVENET = "movenet_single_pose_lightning_ptq"
POSENET = "posenet_mobilenet_v1_075_353_481_16_quant_decoder"
BIRDS = "mobilenet_v2_1.0_224_inat_bird_quant"
SERVED = (
    *(SSD, YOLOV5, YOLOV8, "traffic_model", DEEPLAB, MOVENET, POSENET, BIRDS),
    *("mobilenet_v1_0.5_160_quant", "mobilenet_v2_1.0_224_quant", "tf2_mobilenet_v2_1.0_224_ptq"),
    *("keras_lstm_mnist_ptq", "vww_96_int8"),
)
COUPLE = "../models/test_image.bmp"


def photo(name):
    return shared_file(f"images/{name}")


def plain(name):
    return shared_file(f"models/{name}.tflite")


@pytest.fixture(scope="module", params=["cpu", "served"])
def load(request):
    """Gives the package of a model's name."""
    if request.param == "cpu":
        with elkhorn.open("cpu", threads=1) as device:
            yield lambda name: device.load(plain(name))
        return
    models = (f"--model={name}={plain(name)}" for name in SERVED)
    with Server(*models) as server, elkhorn.open(f"grpc://{server.address}") as device:
        yield lambda name: device.load(name=name)


def overlap(a, b):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = sides.clip(0).prod()
    return shared / (sum(np.subtract(box[2:], box[:2]).prod() for box in (a, b)) - shared)


# The scores are those that libcoral's and pycoral's tests ask for.
@pytest.mark.parametrize(
    ("model", "image", "label", "score"),
    [
        (BIRDS, "parrot.jpg", "Ara macao (Scarlet Macaw)", 0.6),
        (BIRDS, "bird.bmp", "Poecile atricapillus (Black-capped Chickadee)", 0.5),
        ("mobilenet_v1_0.5_160_quant", "cat.bmp", "Egyptian cat", 0.51),
        ("mobilenet_v2_1.0_224_quant", "cat.bmp", "Egyptian cat", 0.7),
        ("tf2_mobilenet_v2_1.0_224_ptq", "cat.bmp", "Egyptian cat", 0.6),
        ("mobilenet_v2_1.0_224_quant", "grace_hopper.bmp", "military uniform", 0.7),
        ("keras_lstm_mnist_ptq", "mnist_nine.bmp", "class 9", 0.7),
        ("vww_96_int8", "grace_hopper.bmp", "class 1", 0.5),
    ],
)
def test_classification(load, model, image, label, score):
    best = vision.classify(load(model), photo(image))[0]
    assert best.label == label
    assert best.score >= score


def test_a_package_shows_its_name(load):
    package = load("vww_96_int8")
    assert "vww_96_int8" in repr(package) and "<b>vww_96_int8" in package._repr_html_()


def test_a_float_classifier_with_its_own_range():
    found = vision.classify(plain("pretrainedResnet"), photo("cat.bmp"), std=1)
    assert found[0].id == 3  # CIFAR-10's cat


def test_a_recurrent_model_judges_each_picture_alone(load):
    model = vision.Model(load("keras_lstm_mnist_ptq"), threshold=0, top_k=10)
    smudge = np.full((28, 28), 40, np.uint8)
    alone = list(model(smudge))
    frames = [photo("mnist_nine.bmp"), smudge] * 2
    assert [list(found) for _, found in model.stream(frames)][1::2] == [alone, alone]


# The boxes were read off the photos.
@pytest.mark.parametrize("model", [SSD, YOLOV5, YOLOV8])
@pytest.mark.parametrize(
    ("image", "label", "boxes"),
    [
        ("cat.bmp", "cat", [(55, 35, 360, 341)]),
        ("bird.bmp", "bird", [(38, 78, 485, 335)]),
        ("grace_hopper.bmp", "person", [(0, 25, 512, 600)]),
        (COUPLE, "person", [(208, 95, 312, 402), (315, 112, 425, 402)]),
    ],
)
def test_detection(load, model, image, label, boxes):
    labels = {0: "person", 14: "bird", 15: "cat", 79: "toothbrush"} if model == YOLOV5 else None
    found = vision.detect(load(model), photo(image), labels=labels)
    best = sorted([each.box for each in found if each.label == label][: len(boxes)])
    # This model takes in more or less of the bird's tail when a few pixels change by one level.
    least = 0.55 if (model, label) == (YOLOV5, "bird") else 0.65
    assert min(overlap(a, b) for a, b in zip(best, boxes, strict=True)) > least


def test_a_detector_with_state_inputs_finds_the_published_car(load):
    found = vision.detect(load("traffic_model"), photo("traffic_0001.bmp"), threshold=0.35)
    car = next(each for each in found if each.id == 0)
    assert overlap(np.divide(car.box, 256), (0.19, 0.58, 0.50, 0.78)) >= 0.55


def test_segmentation_agrees_with_the_published_mask(load):
    labels = shared_file("labels/pascal_voc_segmentation_labels.txt")
    found = vision.segment(load(DEEPLAB), photo("bird_segmentation.bmp"), labels=labels)
    wanted = np.asarray(Image.open(photo("bird_segmentation_mask.bmp")).convert("L"))
    equal = (found.mask == np.where(wanted == 255, 0, wanted)).sum()
    assert equal / (2 * wanted.size - equal) > 0.9
    assert [region.label for region in found[:2]] == ["background", "bird"]


@pytest.mark.parametrize(
    ("model", "image", "people", "sure"),
    [(MOVENET, "squat.bmp", 1, 0.5), (POSENET, COUPLE, 2, 0.7)],
)
# The published keypoints, and their tolerance of 0.04, are for a stretched picture.
@pytest.mark.parametrize(("resize", "tolerance"), [("stretch", 0.04), (None, 0.05)])
def test_pose_agrees_with_the_published_keypoints(
    load, model, image, people, sure, resize, tolerance
):
    found = vision.pose(load(model), photo(image), resize=resize)
    assert len(found) == people
    with shared_file(f"models/{model}_reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if float(row["keypoint_score"]) > sure]
    assert len(rows) > 8
    for row in rows:
        point = list(found[int(row["pose_id"])].keypoints.values())[int(row["keypoint_id"])]
        wanted = float(row["keypoint_x"]), float(row["keypoint_y"])
        assert np.divide(point[:2], found.size) == pytest.approx(wanted, abs=tolerance)


@pytest.mark.parametrize("model", ["mobilenet_v1_0.25_128_quant", YOLOV8, DEEPLAB, POSENET])
def test_a_compiled_model_on_sim_answers_as_its_twin(model):
    with elkhorn.open("sim") as device:
        compiled = vision.Model(device.load(plain(f"{model}_edgetpu"), twin=plain(model)))
        found = list(compiled(photo(COUPLE)))
    assert found
    assert found == list(vision.Model(plain(model), device="cpu")(photo(COUPLE)))


@pytest.mark.parametrize("model", [BIRDS, SSD, DEEPLAB, MOVENET])
def test_a_result_draws_itself_and_leaves_the_picture_alone(model, tmp_path):
    original = np.asarray(Image.open(photo("squat.bmp")))
    found = vision.Model(plain(model), device="cpu")(original[..., ::-1], color="bgr")
    found.save(tmp_path / "drawn.png")
    saved = np.asarray(Image.open(tmp_path / "drawn.png"))
    assert 0.002 < (saved != original).any(axis=2).mean() < 0.4
    assert np.array_equal(Image.open(io.BytesIO(found._repr_png_())), saved)
    assert np.array_equal(found.image, original)
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"in \.png or \.jpg"):
        found.save(tmp_path / "drawn.txt")
