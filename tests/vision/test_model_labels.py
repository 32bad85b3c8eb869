"""The labels that a model reports: its own, or those that it is given."""

import json

import pytest

import elkhorn
from elkhorn import vision
from support.vision_models import answering, flat

pytestmark = pytest.mark.filterwarnings("error")

WIDE = flat((0, 0, 0), 100, 200)
THREE = [[0.1, 0.2, 0.7]]


@pytest.mark.parametrize(
    "files",
    [
        {"LICENSE.txt": "MIT", "labels.txt": "a\r\nb\r\nc\r\n", "labels_fr.txt": "x\ny\nz"},
        {"metadata.json": json.dumps({"task": "classify", "names": dict(enumerate("abc"))})},
        {"meta.txt": "{'stride': 32, 'names': ['a', 'b', 'c']}"},
    ],
)
def test_labels_inside_the_model_are_used_unless_others_are_given(files):
    model = answering(THREE, files=files)
    assert vision.classify(model, WIDE)[0].label == "c"
    assert vision.classify(model, WIDE, labels=["p", "q", "r"])[0].label == "r"


@pytest.mark.parametrize(
    "text",
    [
        "{'names': {0: str(open(PATH, 'w'))}}",
        "{'names': " + "[" * 100_000,
        "{'names': ['a'], 'notes': '" + "x" * 2**20 + "'}",
        "a\n" * (2**23 + 1),
    ],
    ids=["code", "nesting", "long description", "long list"],
)
def test_metadata_is_never_run_and_is_bounded(text, tmp_path):
    text = text.replace("PATH", repr(str(tmp_path / "made")))
    with pytest.warns(vision.LabelWarning, match="cannot be read"):
        found = vision.classify(answering(THREE, files={"meta.txt": text}), WIDE)
    assert found[0].label == "class 2"
    assert not (tmp_path / "made").exists()


def test_labels_that_do_not_fit_are_pointed_out_with_the_offset_that_would():
    with pytest.warns(vision.LabelWarning, match="2 labels.* 3 classes.*offset of 1"):
        vision.Model(answering(THREE), labels=["b", "c"])
    assert (
        vision.classify(answering(THREE), WIDE, labels=["b", "c"], label_offset=1)[0].label == "c"
    )


def test_a_class_beyond_the_labels_is_pointed_out_where_the_count_is_unknown():
    model = answering([[[0, 0, 1, 1]]], [[5]], [[0.9]], [1])
    with pytest.warns(vision.LabelWarning, match="ends at class 1"):
        assert vision.detect(model, WIDE, labels=["a", "b"])[0].label == "class 5"


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("\na\n\n\nb\nc\n", {0: "a", 1: "b", 2: "c"}),
        ("a\n\nc\n", {0: "a", 2: "c"}),
        ("a\nb\nc\n\nA note.\n", {0: "a", 1: "b", 2: "c"}),
        ("5 cents\n1 euro\n20 pence\n", {0: "5 cents", 1: "1 euro", 2: "20 pence"}),
    ],
)
def test_the_class_count_settles_what_a_label_file_leaves_open(text, labels, tmp_path):
    (tmp_path / "labels.txt").write_text(text)
    assert vision.Model(answering(THREE), labels=tmp_path / "labels.txt").labels == labels


@pytest.mark.parametrize(
    "options", [{"labels": b"a\nb\nc"}, {"labels": {"a", "b", "c"}}, {"label_offset": "1"}]
)
def test_labels_with_no_order_or_of_the_wrong_type_are_refused(options):
    with pytest.raises(elkhorn.InvalidArgumentError, match="label"):
        vision.classify(answering(THREE), WIDE, **options)


def test_a_label_warning_points_at_the_caller():
    with pytest.warns(vision.LabelWarning, match="has 4 labels") as warned:
        vision.classify(answering(THREE), WIDE, labels=list("abcd"))
    assert warned[0].filename == __file__
