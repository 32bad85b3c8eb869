"""TFLite_Detection_PostProcess, PosenetDecoderOp and NON_MAX_SUPPRESSION."""

import numpy as np
import pytest

import elkhorn
from support.arithmetic import generators, pick
from support.decoder_cases import detection, pose_masks, posenet, random_pose_maps, suppression
from support.oracle import assert_operator, run_elkhorn, run_reference


def assert_same_detections(model, inputs, rows_per_detection=1):
    """The reference leaves unused rows unwritten, and ours are 0."""
    *tables, count = run_reference(model, inputs)
    for table in tables:
        table[:, int(count[0]) * rows_per_detection :] = 0
    assert_operator(model, inputs, [*tables, count], rtol=1e-6, atol=1e-7)
    return count[0]


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize("background", [0, 1])
def test_detection_matches_the_reference(dtype, is_regular, background):
    counts = [
        assert_same_detections(
            *detection(seed, dtype, background=background, use_regular_nms=is_regular)
        )
        for seed in range(20)
    ]
    assert sum(counts) > 100


@pytest.mark.parametrize("seed", range(5))
def test_detection_reports_several_classes_of_a_box(seed):
    model, inputs = detection(seed, distinct=True, max_classes_per_detection=3)
    assert assert_same_detections(model, inputs, rows_per_detection=3) > 0


def test_detection_may_ask_for_no_results():
    assert assert_same_detections(*detection(0, max_detections=0)) == 0


def test_detection_ignores_spare_anchors():
    model, inputs = detection(0, spare_anchors=3)
    assert assert_same_detections(model, inputs) > 0


def test_detection_that_finds_nothing_gives_zeros():
    outputs = run_elkhorn(*detection(0, nms_score_threshold=2.0, max_detections=3))
    assert [x.shape for x in outputs] == [(1, 3, 4), (1, 3), (1, 3), (1,)]
    assert not any(x.any() for x in outputs)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_decoders_give_the_same_for_quantized_inputs(dtype):
    assert_operator(*detection(1, dtype), run_elkhorn(*detection(1)))
    maps = random_pose_maps(0)
    assert_operator(*posenet(maps, dtype), run_elkhorn(*posenet(maps)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": None}, "'num_classes' is missing"),
        ({"num_classes": 1}, "for 1 classes"),
        ({"max_detections": -1}, "'max_detections' is -1"),
        ({"max_detections": 70_000}, "limits are 65536 results"),
        ({"y_scale": float("inf")}, "'y_scale' is missing or not a finite number"),
        ({"y_scale": "ten"}, "options are missing or damaged"),
    ],
)
def test_bad_detection_options_are_refused_at_load(options, message):
    with pytest.raises(elkhorn.Error, match=message):
        run_elkhorn(*detection(0, **options))


def test_posenet_finds_people_where_the_heat_is():
    heat, short, mid = (np.zeros((1, 6, 7, channels)) for channels in (17, 34, 64))
    heat[...] = -10
    heat[0, 1, 5], heat[0, 4, 2] = 1, 3
    keypoints, keypoint_scores, scores, count = run_elkhorn(*posenet([heat, short, mid]))
    sigmoids = 1 / (1 + np.exp([-3.0, -1.0]))
    assert count.tolist() == [2]
    np.testing.assert_allclose(scores, [[*sigmoids, 0, 0, 0]], rtol=1e-6)
    np.testing.assert_allclose(keypoint_scores[0, :2].T, [sigmoids] * 17, rtol=1e-6)
    np.testing.assert_array_equal(keypoints[0, :2], [[(64, 32)] * 17, [(16, 80)] * 17])
    assert not keypoints[0, 2:].any()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_posenet_keeps_keypoints_on_the_grid_whatever_the_offsets(value):
    model, inputs = posenet(random_pose_maps(1), score_threshold=0.01)
    inputs[1][...] = inputs[2][...] = value
    keypoints, _, _, count = run_elkhorn(model, inputs)
    assert count[0] > 0
    assert ((keypoints >= 0) & (keypoints <= (64, 80))).all()


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_bodypix_gives_each_cell_to_the_nearest_pose(dtype):
    owners = 0
    for rng in generators(8):
        maps = random_pose_maps(rng, masks=True, grid=rng.integers(1, 12, 2))
        poses = run_elkhorn(*posenet(maps[:3], dtype))
        masks = pose_masks(posenet(maps)[1][3], poses[0], poses[3], 16)
        assert_operator(*posenet(maps, dtype), [*poses, masks])
        owners += masks.any((2, 3)).sum()
    assert owners > 20


def test_bodypix_gives_every_cell_to_the_first_mask_if_it_finds_nobody():
    *_, count, masks = run_elkhorn(*posenet(random_pose_maps(0, masks=True), score_threshold=0.999))
    assert count.tolist() == [0]
    assert masks[0, 0].all() and not masks[0, 1:].any()


def test_bodypix_gives_each_cell_one_owner_whatever_the_offsets():
    model, inputs = posenet(random_pose_maps(1, masks=True))
    inputs[3].flat = [np.nan, np.inf, -np.inf]
    *_, count, masks = run_elkhorn(model, inputs)
    assert count[0] > 1 and (masks.sum(1) == 1).all()


def test_bodypix_needs_long_offsets_on_the_same_grid():
    with pytest.raises(elkhorn.InvalidModelError, match=r"must be \(1, 5, 6, 34\)"):
        run_elkhorn(*posenet([*random_pose_maps(0), np.zeros((1, 6, 5, 34))]))


@pytest.mark.parametrize("sigma", [[], [0.0], [0.4]], ids=["V4", "V5", "soft V5"])
def test_suppression_matches_the_reference(sigma):
    for rng in generators():
        count, limit = int(rng.integers(1, 200)), pick(rng, [1, 10, 300])
        model = suppression(count, limit, *rng.uniform(0.1, 0.9, 2).tolist(), *sigma)
        assert_operator(model, [rng.random(s, "float32") for s in [(count, 4), count]])


def test_suppression_takes_equal_scores_in_order_and_each_box_once():
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 2, 2], [3, 3, 4, 4]])
    expected = [np.int32([0, 2, 3, 0, 0]), np.array(3, "int32")]
    assert_operator(suppression(4, 5, 0.5, 0.0), [boxes, np.ones(4, "float32")], expected)


def test_suppression_refuses_too_many_results():
    with pytest.raises(elkhorn.UnsupportedError, match="the limits are 65536 results"):
        run_elkhorn(suppression(4, 65537, 0.5, 0.0), [])
