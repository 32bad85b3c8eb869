"""YOLO's masks, poses and oriented boxes."""

import json

import numpy as np
import pytest
from pytest import approx

import elkhorn
from elkhorn import vision
from support.vision_models import answering
from support.yolo_outputs import (
    BOX,
    as_centers,
    blank,
    cells,
    class_scores,
    corner_boxes,
    described,
    ranked,
    row_of,
    summary,
    table,
    takes,
)

pytestmark = pytest.mark.filterwarnings("error")

SIZE = (128, 96)
GRID = cells(SIZE)
TWICE = blank((256, 192))


def boxes_and_scores(classes):
    return as_centers(corner_boxes(GRID)) / (SIZE * 2), class_scores(GRID, classes, classes - 1)


def load(*outputs, files=None, **options):
    return vision.Model(answering(*outputs, takes=takes(SIZE), files=files), **options)


def decoded_runs(rle):
    values = np.repeat(np.arange(len(rle["counts"])) % 2, rle["counts"])
    return values.reshape(rle["size"], order="F")


@pytest.mark.parametrize("layout", ["grid", "ranked", "anchors"])
@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("files", [None, described(3, task="segment")])
def test_a_mask_is_the_weighted_maps_inside_the_box(layout, channels_first, files):
    maps = np.zeros((1, 24, 32, 8), np.float32)
    maps[..., 2], maps[0, :, :14, 5] = 1, 1  # The first 56 pixels of each row
    weights = np.array([0, 0, -3, 0, 0, 6, 0, 0])
    anchors = cells(SIZE, anchors=3)
    output = {
        "grid": table(*boxes_and_scores(3), np.tile(weights, (len(GRID), 1))),
        "ranked": ranked((*BOX, 0.9, 2, *weights)),
        "anchors": table(
            as_centers(corner_boxes(anchors)),
            class_scores(anchors, 1, 0),
            np.tile((0, 0, 1, *weights), (len(anchors), 1)),
            transposed=False,
        ),
    }[layout]
    model = load(np.moveaxis(maps, -1, 1) if channels_first else maps, output, files=files)
    found = model(TWICE)
    assert (model.task, summary(found)) == ("segment", [(2, 0.9, (48, 80, 176, 144))])
    wanted = np.zeros((192, 256), bool)
    wanted[80:144, 48:112] = True
    assert np.array_equal(found[0].mask, wanted)
    assert np.array_equal(decoded_runs(json.loads(json.dumps(found.to_list()))[0]["mask"]), wanted)
    drawn = np.asarray(found.draw()).any(axis=2)
    assert drawn[100:130, 60:110].all()
    assert not drawn[100:130, 114:170].any()


@pytest.mark.parametrize("weight", [-1, 1])
def test_an_empty_or_a_full_mask_of_a_letterboxed_picture(weight):
    output = ranked((0, 0, 128, 96, 0.9, 0, weight, 0))
    found = load(output, np.ones((1, 24, 32, 2), np.float32), task="detect")(blank((50, 20)))
    assert np.array_equal(found[0].mask, np.full((20, 50), weight > 0))
    assert found.to_list()[0]["mask"]["counts"] == ([0, 1000] if weight > 0 else [1000])


def keypoints(count, fields, in_pixels):
    """Keypoint i of the usual object is at (30 + 3i, 48), with a score of 0.7."""
    points = np.full((len(GRID), count, 3), 0.1)
    points[..., :2] = GRID[:, None, :2] + np.random.default_rng(4).normal(0, 4, (count, 2))
    points[row_of(GRID)] = [(30 + 3 * index, 48, 0.7) for index in range(count)]
    points[..., :2] /= 1 if in_pixels else SIZE
    return points[..., :fields].reshape(len(GRID), -1)


@pytest.mark.parametrize(("count", "fields"), [(17, 3), (4, 3), (6, 2), (5, 2), (1, 3)])
@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("in_pixels", [False, True])
@pytest.mark.parametrize("stated", ["nothing", "task", "shape"])
def test_keypoints_of_any_shape_are_found(count, fields, classes, in_pixels, stated):
    shape = {"kpt_shape": [count, fields]} if stated == "shape" else {}
    files = None if stated == "nothing" else described(classes, task="pose", **shape)
    output = table(*boxes_and_scores(classes), keypoints(count, fields, in_pixels))
    found = load(output, files=files)(TWICE)
    assert summary(found) == [(classes - 1, 0.9, (48, 80, 176, 144))]
    wanted = [(60 + 6 * index, 96, 0.7 if fields == 3 else 1) for index in range(count)]
    assert np.allclose(list(found[0].keypoints.values()), wanted, atol=1e-3)
    assert np.asarray(found.draw())[96, 60].all()


def test_keypoints_have_cocos_names_or_the_models_own():
    (person,) = load(table(*boxes_and_scores(1), keypoints(17, 3, True)))(TWICE).to_list()
    assert (person["label"], person["box"]["left"]) == ("person", approx(48))
    assert person["keypoints"]["left_eye"] == approx({"x": 66, "y": 96, "score": 0.7})
    files = described(2, task="pose", kpt_shape=[2, 3], kpt_names={1: ["beak", "tail"]})
    (bird,) = load(ranked((*BOX, 0.9, 1, 30, 48, 1, 33, 48, 1)), files=files)(TWICE)
    assert bird.keypoints == {"beak": (60, 96, 1), "tail": (66, 96, 1)}


def test_a_pose_model_with_no_metadata_is_no_detector():
    with pytest.raises(elkhorn.InvalidArgumentError, match="task is 'pose', not 'detect'"):
        load(table(*boxes_and_scores(1), keypoints(17, 3, False)), task="detect")


def test_a_detector_with_as_many_fields_as_a_pose_model_is_a_detector():
    assert summary(load(table(*boxes_and_scores(52)))(blank(SIZE))) == [(51, 0.9, BOX)]


def angles(low=-0.7):
    values = np.random.default_rng(5).uniform(low, 0.9, len(GRID))
    values[row_of(GRID)] = np.arctan2(3, 4)
    return values


@pytest.mark.parametrize("is_ranked", [False, True])
@pytest.mark.parametrize("files", [None, described(2, task="obb")])
def test_an_oriented_box_turns_clockwise_about_its_center(is_ranked, files):
    row = (*as_centers(BOX), 0.9, 1, np.arctan2(3, 4))
    found = load(ranked(row) if is_ranked else table(*boxes_and_scores(2), angles()), files=files)(
        TWICE
    )
    (item,) = found
    # Half of its width is (51.2, 38.4), and half of its height (-19.2, 25.6).
    assert np.allclose(item.corners, [(80, 48), (182.4, 124.8), (144, 176), (41.6, 99.2)])
    assert (item.id, item.box) == (1, approx((41.6, 48, 182.4, 176)))
    (plain,) = json.loads(json.dumps(found.to_list()))
    assert plain["center"] == approx({"x": 112, "y": 112})
    assert plain["size"] == approx({"width": 128, "height": 64})
    assert plain["angle"] == approx(np.arctan2(3, 4))
    assert str(found).endswith("at (112, 112), 128 x 64, turned 37 degrees")
    drawn = np.asarray(found.draw()).any(axis=2)
    assert (drawn[86, 131], drawn[175, 42]) == (True, False)


def test_oriented_boxes_that_cross_are_both_kept():
    boxes, scores, turns = *boxes_and_scores(1), angles()
    boxes[:3] = np.divide((40, 40, 60, 6), SIZE * 2)
    scores[:3, 0], turns[:3] = (0.8, 0.7, 0.6), (0.78, -0.78, 0.79)
    found = load(table(boxes, scores, turns), files=described(1, task="obb"))(TWICE)
    assert [each.score for each in found] == approx([0.9, 0.8, 0.7])


def test_angles_that_could_be_scores_are_settled_by_labels_or_by_name():
    output = table(*boxes_and_scores(2), angles(low=0))
    with pytest.raises(elkhorn.UnsupportedError, match=r"angle.*head='yolo' or head='yolo-obb'"):
        load(output)
    assert load(output, labels=["a", "b"]).head == load(output, head="yolo-obb").head == "yolo-obb"
