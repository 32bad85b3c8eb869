"""Matching labels to the ids that a model reports."""

import pytest

from elkhorn.vision import LabelWarning
from elkhorn.vision._labels import ClassCount, Labels, fitted_labels, stated_count
from support.data import shared_file

pytestmark = pytest.mark.filterwarnings("error")

MAP = "item { id: 1 name: 'hen' } item { id: 2 name: 'fox' }"
FROM_0, FROM_1 = {0: "hen", 1: "fox"}, {1: "hen", 2: "fox"}


@pytest.fixture
def source(tmp_path):
    def source(given):
        if not isinstance(given, str):
            return given
        (tmp_path / "labels").write_text(given)
        return tmp_path / "labels"

    return source


@pytest.fixture
def fit(source):
    def fit(given, count, background=None, offset=None, embedded=None):
        embedded = embedded and Labels(dict(enumerate(embedded)), "the model")
        return fitted_labels(source(given), embedded, ClassCount(count, background), offset)

    return fit


@pytest.mark.parametrize(
    ("given", "count", "background", "names"),
    [
        (["hen", "fox"], 2, None, FROM_0),
        (FROM_1, 2, None, FROM_0),
        ("1 hen\n2 fox", 2, False, FROM_0),
        (MAP, 2, False, FROM_0),
        (MAP, None, False, FROM_0),
        (MAP, 3, None, FROM_1),
        (MAP, None, None, FROM_1),
        ("1 hen\n3 fox", 3, False, {0: "hen", 2: "fox"}),
        ("???\nhen\nfox", 2, False, FROM_0),
        ("__background__\nhen\nfox", 2, None, FROM_0),
        ("Background\nhen\nfox", None, False, FROM_0),
        ("???\nhen\nfox\n???", 2, False, FROM_0),
        ("hen\nfox\nn/a\n???", 2, None, FROM_0),
        ("0 hen\n1 fox\n255 void", 2, None, FROM_0),
        ("hen\nfox", 3, True, FROM_1),
        ("0 hen\n1 fox", 3, True, FROM_1),
        ("background\nhen\nfox", 3, True, {0: "background", **FROM_1}),
        ("selfie", 2, True, {1: "selfie"}),
        ({0: "cat"}, 2, None, {0: "cat"}),
        ({0: "person"}, 80, False, {0: "person"}),
        ({14: "bird", 15: "cat"}, 80, False, {14: "bird", 15: "cat"}),
        ({1: "bicycle", 15: "cat"}, None, False, {1: "bicycle", 15: "cat"}),
        ("0 hen\n5 fox", 9, False, {0: "hen", 5: "fox"}),
        ("hen,fox", 2, None, FROM_0),
        ("Our animals\n\nhen\nfox", 2, None, FROM_0),
        ("label\nhen\nfox", 2, False, FROM_0),
        ("label\nbox", 2, False, {0: "label", 1: "box"}),
    ],
)
def test_evidence_settles_the_ids(fit, given, count, background, names):
    assert fit(given, count, background).names == names


@pytest.mark.parametrize(
    ("given", "count", "background", "advice"),
    [
        ("hen\nfox", 3, None, "offset of 1; if the two start alike, of 0"),
        ("0 hen\n1 fox", 3, None, "offset of 1"),
        (FROM_0, 3, None, "offset of 1"),
        ("hen\nfox\nowl", 2, None, "offset of -1"),
        ("background\nhen", 3, True, "offset"),
        ("hen", 2, False, "offset"),
        ("hen\nfox", 80, False, "If they are this model's"),
        ("0 hen\n1 fox", 80, False, "If they are this model's"),
        ({15: "cat", 99: "owl"}, 80, False, "If they are this model's"),
        (MAP, 90, False, "If they count from 1"),
        (MAP, 3, False, "If they count from 1"),
        (FROM_1, 3, False, "If they count from 1"),
    ],
)
def test_a_misfit_is_explained_and_gives_no_name(fit, given, count, background, advice):
    with pytest.warns(LabelWarning, match=f"{count} classes.*{advice}.*label_offset="):
        labels = fit(given, count, background)
    assert [labels.name(id) for id in range(3)] == ["class 0", "class 1", "class 2"]


def test_an_offset_switches_fitting_off(fit):
    assert fit(MAP, 2, False, offset=0).names == FROM_1
    assert fit(MAP, 90, False, offset=-1).names == FROM_0


def test_labels_inside_the_model_tell_its_count_and_its_background(fit):
    assert fit(FROM_1, None, embedded=["a", "b"]).names == FROM_0
    assert fit("hen\nfox", 3, embedded=["background", "a", "b"]).names == FROM_1
    assert fit(None, 2, False, embedded=["???", "hen", "fox"]).names == FROM_0
    assert fit(None, None, False, embedded=["background", "hen"]).name(1) == "hen"


def test_names_after_a_blank_row_are_withheld_where_no_count_settles_it(fit):
    labels = fit("hen\nfox\n\nowl", None)
    assert labels.name(1) == "fox"
    with pytest.warns(LabelWarning, match="line 3 .* is blank"):
        assert labels.name(3) == "class 3"


@pytest.mark.parametrize(
    ("given", "count"),
    [(None, None), (MAP, 2), ("a\nb\nc", 3), ("1 a\n5 b", 5), ({0: "a", 9: "b"}, None)],
)
def test_the_count_that_labels_state(source, given, count):
    assert stated_count(source(given)) == count


def test_imagenet_fits_with_and_without_its_background(fit):
    names = shared_file("labels/imagenet_labels.txt").read_text().splitlines()
    assert fit(names[1:], 1001).name(1) == fit(names, 1000).name(0) == "tench, Tinca tinca"


@pytest.fixture
def coco():
    return shared_file("labels/coco_labels.txt").read_text().splitlines()


def used(names, start=0):
    return {id: name for id, name in enumerate(names, start) if name != "n/a"}


def numbered(names):
    return "\n".join(f"{id}  {name}" for id, name in names.items())


COCO_FILES = {
    "90 rows": "\n".join,
    "blank gaps": lambda names: "\n".join(names).replace("n/a", ""),
    "a background first": lambda names: ["???", *names],
    "gaps named, and one more": lambda names: [*(n.replace("n/a", "hat") for n in names), "brush"],
    "ids from 0": lambda names: numbered(used(names)),
    "ids from 1": lambda names: numbered(used(names, 1)),
    "a dict from 1": lambda names: used(names, 1),
    "80 rows": lambda names: list(used(names).values()),
    "80 ids": lambda names: numbered(dict(enumerate(used(names).values()))),
    "81 rows": lambda names: ["__background__", *used(names).values()],
}


@pytest.mark.parametrize("form", COCO_FILES)
def test_every_coco_list_fits_every_coco_model(fit, coco, form):
    given, in_a_row = COCO_FILES[form](coco), list(used(coco).values())
    assert fit(given, 80, False).names == dict(enumerate(in_a_row))
    assert fit(given, 90, False).names.items() >= used(coco).items()
    assert fit(given, 91, False).names.items() >= used(coco).items()
    assert fit(given, 91, True).names.items() >= used(coco, 1).items()


def test_coco_in_another_language_is_known_by_its_gaps(fit, coco):
    translated = [name if name == "n/a" else name[::-1] for name in coco]
    assert fit(translated, 80, False).name(15) == "tac"
    with pytest.warns(LabelWarning, match="80 labels"):
        assert not fit(list(used(translated).values()), 90, False).names


def test_a_coco_list_that_lost_a_row_is_not_trusted_for_its_length(fit, coco):
    with pytest.warns(LabelWarning, match="is a row missing"):
        assert not fit([*coco[:7], *coco[8:], "hair brush"], 90, False).names


def test_a_retrained_ssd_keeps_its_own_few_labels():
    embedded = Labels({0: "hen", 1: "fox"}, "the model's")
    assert fitted_labels(None, embedded, ClassCount(90, False), None).names == embedded.names
