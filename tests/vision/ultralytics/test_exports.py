"""Real files from Ultralytics' exporter: elkhorn.vision finds in them what Ultralytics finds."""

import zipfile

import ai_edge_litert.interpreter as litert
import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn import vision
from support.data import ROOT, shared_file

from .catalogue import EXPORTS
from .comparison import assert_same_input, assert_same_objects
from .scenes import scene

pytestmark = pytest.mark.slow

FILES = [file for export in EXPORTS.values() for file in export.files]
CLASSIFIERS, SEGMENTERS, DEPTHS = (
    [file for file in FILES if task in file] for task in ("-cls", "-sem", "-depth")
)
FINDERS = [file for file in FILES if file not in CLASSIFIERS + SEGMENTERS + DEPTHS]

# Neither has the proportions of any model's input.
PICTURES = {"wide": scene(1, 501, 233), "tall": scene(2, 350, 397)}
each_picture = pytest.mark.parametrize("picture", PICTURES.values(), ids=PICTURES)


def exported(file):
    if not (ROOT / "build/exports.stamp").exists():
        pytest.skip("needs `make build/exports.stamp`")
    return ROOT / "build/exports" / file


@each_picture
@pytest.mark.parametrize("file", FINDERS)
def test_boxes_masks_and_keypoints_are_those_of_ultralytics(both, file, picture):
    found, fed, expected = both(exported(file), picture)
    assert_same_input(fed, expected.fed)
    assert_same_objects(found, expected, padded="_nms_" in file)


@pytest.mark.parametrize("photo", ["cat.bmp", "grace_hopper.bmp", "parrot.jpg"])
def test_a_trained_detector_finds_what_it_finds_in_ultralytics(both, photo):
    picture = np.array(Image.open(shared_file(f"images/{photo}")).convert("RGB"))
    found, _, expected = both(shared_file("models/yolov8n_full_integer_quant.tflite"), picture)
    assert_same_objects(found, expected)


# Ultralytics crops at whole pixels of the shrunken picture. These sizes need no rounding for that.
@pytest.mark.parametrize("size", [(512, 256), (256, 384)], ids=["wide", "tall"])
@pytest.mark.parametrize("file", CLASSIFIERS)
def test_a_classifier_has_the_crop_and_the_scores_of_ultralytics(both, file, size):
    found, fed, expected = both(exported(file), scene(3, *size))
    assert_same_input(fed, expected.fed)
    best = [score for score in sorted(expected.scores, reverse=True)[:5] if score >= 0.25]
    assert best and [item.score for item in found] == pytest.approx(best)
    for item in found:
        assert item.score == pytest.approx(expected.scores[item.id])
        assert item.label == expected.names[item.id]


@each_picture
@pytest.mark.parametrize("file", SEGMENTERS)
def test_a_map_of_classes_is_that_of_ultralytics(both, file, picture):
    found, fed, expected = both(exported(file), picture)
    assert_same_input(fed, expected.fed)
    assert len(np.unique(expected.class_map)) > 1
    assert (found.mask == expected.class_map).mean() > 0.9


def without_metadata(path):
    with zipfile.ZipFile(path) as archive:
        return path.read_bytes()[: archive.infolist()[0].header_offset]


@pytest.mark.parametrize("file", DEPTHS)
@pytest.mark.parametrize("read", [str, without_metadata])
def test_a_map_of_depths_is_refused(file, read):
    with pytest.raises(elkhorn.UnsupportedError):
        vision.Model(read(exported(file)), device="cpu")(PICTURES["wide"])


def numbers(value):
    """All the numbers in what `to_list` gives, which leaves out the names."""
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [number for part in parts for number in numbers(part)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.parametrize("file", FINDERS)
def test_without_metadata_the_answer_is_the_same_or_a_refusal(file):
    path, picture = exported(file), PICTURES["wide"]
    with vision.Model(path, device="cpu") as model:
        expected = model(picture)
    assert len(expected) > 0
    try:
        with vision.Model(without_metadata(path), device="cpu") as model:
            found = model(picture)
    except (elkhorn.UnsupportedError, elkhorn.InvalidArgumentError):
        return
    assert type(found) is type(expected)
    assert numbers(found.to_list()) == pytest.approx(numbers(expected.to_list()))


@pytest.mark.parametrize("file", FILES)
def test_the_raw_outputs_are_those_of_litert(file):
    path = exported(file)
    kernels = litert.OpResolverType.BUILTIN_REF
    interpreter = litert.Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    (details,) = interpreter.get_input_details()
    pixels = np.random.default_rng(0).integers(0, 256, details["shape"])
    dtype = details["dtype"]
    values = (pixels - 128 if dtype == np.int8 else pixels / 255).astype(dtype)
    interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    with elkhorn.load(path, "cpu") as package:
        outputs = package.run([values])
    is_ranked = any(trait in file for trait in ("end2end", "_nms_", "rtdetr"))
    for ours, output in zip(outputs, interpreter.get_output_details(), strict=True):
        theirs = interpreter.get_tensor(output["index"])
        if is_ranked and theirs.ndim == 3:  # rounding may swap rows whose scores are close
            ours, theirs = ours[:, 0], theirs[:, 0]
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-2 if is_ranked else 1e-3)
