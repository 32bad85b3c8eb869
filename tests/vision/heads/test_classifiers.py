"""Scores, and the range and the part of a picture that a classifier takes."""

import warnings

import flatbuffers
import numpy as np
import pytest
from pytest import approx

from elkhorn import vision
from support.data import shared_file
from support.tflite_writer import Model
from support.vision_inputs import fed
from support.vision_models import answering, flat
from support.yolo_outputs import described

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)  # Letterboxed, it fills the input from 0.25 to 0.75 down.


def test_a_score_that_is_not_finite_is_never_reported():
    assert list(vision.classify(answering([[np.inf]]), WIDE)) == []


def test_logits_become_probabilities():
    found = vision.classify(answering([np.log([2, 12, 6]).tolist()]), WIDE, top_k=2)
    assert [(each.id, each.score) for each in found] == [(1, approx(0.6)), (2, approx(0.3))]


def ending_in(operator, values, dtype="float32", **quantization):
    """A classifier whose last operator is given `values`, or gives them if it is linear."""
    model = Model()
    model.input((1, 4, 4, 3), "uint8")
    shape = (1, len(values))
    scores, output = model.tensor(shape, "float32"), model.tensor(shape, dtype, **quantization)
    if operator == "FULLY_CONNECTED":
        inputs = [model.constant([[1.0]]), model.constant([[value] for value in values]), None]
    else:
        inputs = [model.constant([values]), *[model.constant([0.0])] * (operator == "ADD")]
    model.operator(operator, inputs, [scores])
    last = ("QUANTIZE", [scores]) if quantization else ("RESHAPE", [scores, model.constant(shape)])
    model.operator(*last, [output])
    return model.build([output])


def scores(model, **options):
    return {each.id: each.score for each in vision.classify(model, WIDE, **options)}


@pytest.mark.parametrize("operator", ["LOGISTIC", "FULLY_CONNECTED"])
@pytest.mark.parametrize("odds", [1 / 9, 1.5, 19])
def test_one_unit_is_the_second_of_two_classes(operator, odds):
    found = scores(ending_in(operator, [float(np.log(odds))]), labels=["no", "yes"])
    assert found == approx({0: 1 / (1 + odds), 1: odds / (1 + odds)})


@pytest.mark.parametrize("logits", [(0.6, 0.9), (0.35, 0.65)])
@pytest.mark.parametrize("stored", [{}, {"dtype": "uint8", "scale": 1 / 260}])
def test_logits_between_0_and_1_are_still_logits(logits, stored):
    found = scores(ending_in("FULLY_CONNECTED", logits, **stored))
    assert found == approx({0: 0.4256, 1: 0.5744}, abs=1e-4)


def test_independent_sigmoids_are_kept():
    assert scores(ending_in("LOGISTIC", np.log([9, 4]).tolist())) == approx({0: 0.9, 1: 0.8})


def test_where_the_operators_are_hidden_the_quantization_tells():
    assert scores(answering((np.int8([[5]]), 0.1, -3))) == approx({0: 0.31, 1: 0.69}, abs=0.001)
    assert scores(answering((np.int8([[64]]), 1 / 256, -128))) == {0: 0.25, 1: 0.75}


def test_scores_that_nothing_explains_name_the_argument_that_does():
    model = ending_in("ADD", [0.6, 0.9])
    with pytest.warns(UserWarning, match="scores='probabilities' or scores='logits'"):
        scores(model)
    assert scores(model, scores="probabilities") == approx({0: 0.6, 1: 0.9})
    assert scores(model, scores="logits") == approx({0: 0.4256, 1: 0.5744}, abs=1e-4)


def test_an_ultralytics_classifier_sees_the_middle_of_the_picture():
    picture = flat((0, 0, 0), 100, 200)
    picture[:, 50:150] = 255
    files = described(2, task="classify")
    assert (fed(picture, dtype="float32", files=files) == 1).all()


def tflite_metadata(mean, std):
    """A model with a subgraph with an input with a process unit with NormalizationOptions."""
    builder = flatbuffers.Builder()

    def holding(*offsets, kind=0):
        builder.StartObject(len(offsets))
        builder.PrependUint8Slot(0, kind, 0)
        for field, offset in enumerate(offsets):
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        return builder.EndObject()

    inner = holding(
        0, holding(*(builder.CreateNumpyVector(np.float32(v)) for v in (mean, std))), kind=1
    )
    for field in (4, 2, 3):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        inner = holding(*[0] * field, builder.EndVector())
    builder.Finish(inner, file_identifier=b"M001")
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("mean", "std", "tensor", "options", "wanted"),
    [
        ([1, 2, 5], [1, 7, 10], ("float32", None, 0), {}, (-1, 7, 25)),
        ([0], [255], ("float32", None, 0), {}, (0, 0.2, 1)),
        ([0], [255], ("float32", None, 0), {"std": 1}, (0, 51, 255)),
        ([100, 51, 155], [50], ("int8", 0.05, 0), {}, (-40, 0, 40)),
        ([127.5], [127.5], ("uint8", 1 / 128, 128), {}, (0, 51, 255)),
        ([0], [1], ("uint8", 1 / 128, 128), {}, (0, 51, 255)),
        ([127.5], [127.5], ("uint8", None, 0), {}, (0, 51, 255)),
    ],
)
def test_mean_and_deviation_come_from_the_models_metadata(mean, std, tensor, options, wanted):
    tensor = dict(zip(("dtype", "scale", "zero_point"), tensor, strict=True))
    metadata = tflite_metadata(mean, std)
    assert np.allclose(
        fed(flat((0, 51, 255)), options=options, metadata=metadata, **tensor), wanted
    )


def test_damaged_metadata_never_stops_a_model():
    whole, random = tflite_metadata([0], [255]), np.random.default_rng(0)
    with pytest.warns(UserWarning, match="TFLITE_METADATA cannot be read"):
        assert scores(answering([[0.25, 0.75]], metadata=whole[:40])) == {0: 0.25, 1: 0.75}
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        with warnings.catch_warnings(action="ignore"):
            assert scores(answering([[0.25, 0.75]], metadata=bytes(damaged)))[1] == 0.75


def test_mediapipes_segmenter_gets_the_range_that_its_metadata_states():
    model = shared_file("zoo/models/mediapipe_selfie_segmentation.tflite")
    picture = shared_file("images/grace_hopper.bmp")
    found = vision.segment(model, picture)
    assert np.array_equal(found.mask, vision.segment(model, picture, std=255).mask)
    assert not np.array_equal(
        found.mask, vision.segment(model, picture, mean=127.5, std=127.5).mask
    )
    assert {each.id: each.label for each in found}[found.mask[200, 260]] == "selfie"


def test_one_name_is_the_second_class_only_of_a_model_with_one_score():
    assert vision.Model(ending_in("LOGISTIC", [2.0]), labels=["cat"]).labels == {1: "cat"}
    with pytest.warns(vision.LabelWarning, match="1 labels.* 2 classes"):
        assert vision.Model(answering([[0.25, 0.75]]), labels=["cat"]).labels == {}


def test_an_offset_that_moves_labels_past_the_last_class_is_pointed_out():
    with pytest.warns(vision.LabelWarning, match="ends at class 2, but the model has 2 classes"):
        vision.Model(answering([[0.25, 0.75]]), labels=["dog", "cat"], label_offset=1)


def test_a_bias_that_is_added_apart_leaves_logits():
    model = Model()
    model.input((1, 4, 4, 3), "uint8")
    product, output = (model.tensor((1, 2), "float32") for _ in range(2))
    model.operator(
        "BATCH_MATMUL", [model.constant([[1.0]]), model.constant([[0.1, 0.4]])], [product]
    )
    model.operator("ADD", [product, model.constant([0.25, 0.25])], [output])
    assert scores(model.build([output])) == approx({0: 0.4256, 1: 0.5744}, abs=1e-4)
