"""Compares a result of elkhorn.vision with the arrays of Ultralytics' result."""

import numpy as np

PIXELS = 0.05  # single precision, on a picture of some hundred pixels
# A letterbox's sides are rounded, so its two scales differ. Ultralytics applies them to an oriented
# box's width and height whichever way it is turned.
TURNED_PIXELS = 2
# Ultralytics enlarges a mask in two steps, which wears away specks and thin lines. So the IoU is of
# all the masks together, and each alone may differ in a share of its box.
MASK_IOU, SHARE_OF_BOX = 0.97, 0.05


def assert_same_input(fed, theirs):
    """Resizing filters differ a little. Another placement or range of values differs a lot."""
    assert (fed.shape, fed.dtype) == (theirs.shape, theirs.dtype)
    levels = np.abs(fed.astype(float) - theirs) * (255 if fed.dtype.kind == "f" else 1)
    assert levels.mean() < 1.5


def assert_same_objects(found, expected, padded=False):
    """`padded` is for NMS inside a model, which fills its list with copies of the best row."""
    scores = [item.score for item in found]
    assert scores == sorted(scores, reverse=True)
    pairs, extra = _pair(found, expected, padded)
    if hasattr(expected, "masks"):
        # Ultralytics drops an instance whose mask is empty.
        masks = [(item, expected.masks[index]) for item, index in pairs]
        _assert_same_masks(masks + [(item, np.zeros_like(item.mask)) for item in extra])
    else:
        assert not extra, f"only elkhorn has {extra}"
    for item, index in pairs:
        assert item.label == expected.names[item.id]
        if hasattr(expected, "keypoints"):
            _assert_same_keypoints(item, expected.keypoints[index], found.size)
        if hasattr(expected, "corners"):
            _assert_same_corners(item, expected.corners[index])


def _pair(found, expected, padded):
    """Items with the index of their like in class, score and box, and the items that have none."""
    boxes = expected.boxes.clip(0, np.tile(found.size, 2))
    rows = np.column_stack([np.rint(expected.ids), expected.scores, boxes])  # ids may be quantized
    # A box in a letterbox's bars has no area, and elkhorn leaves it out.
    is_wanted = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert is_wanted.any(), "Ultralytics found nothing, so nothing would be compared"
    if padded:
        is_wanted[1:] &= (rows[1:] != rows[0]).any(axis=1)
    slack = TURNED_PIXELS if hasattr(expected, "corners") else PIXELS
    pairs, extra = [], []
    for item in found:
        is_like = np.abs(rows - (item.id, item.score, *item.box)) <= (0, 1e-5, *[slack] * 4)
        if indices := np.flatnonzero(is_wanted & is_like.all(axis=1)).tolist():
            pairs.append((item, indices[0]))
            is_wanted[indices[0]] = False
        else:
            extra.append(item)
    assert not is_wanted.any(), f"only Ultralytics has {rows[is_wanted]}"
    return pairs, extra


def _assert_same_masks(masks):
    shared = either = shaped = 0
    for item, theirs in masks:
        assert (item.mask.shape, item.mask.dtype) == (theirs.shape, bool)
        # On a box's edge, elkhorn goes by a pixel's middle and Ultralytics by its corner.
        counted = np.ones_like(theirs)
        left, top, right, bottom = map(int, item.box)
        counted[top : top + 1] = counted[bottom : bottom + 1] = False
        counted[:, left : left + 1] = counted[:, right : right + 1] = False
        area = (right - left + 1) * (bottom - top + 1)
        assert (item.mask ^ theirs)[counted].sum() <= SHARE_OF_BOX * area, item
        shared += (item.mask & theirs)[counted].sum()
        either += (item.mask | theirs)[counted].sum()
        shaped += 0.2 < theirs.sum() / area < 0.8
    assert shaped, "every mask is empty or fills its box"
    assert shared / either >= MASK_IOU


def _assert_same_keypoints(item, theirs, size):
    ours = np.array([(point.x, point.y, point.score) for point in item.keypoints.values()])
    np.testing.assert_allclose(ours[:, :2].clip(0, size), theirs[:, :2], atol=PIXELS)
    if theirs.shape[1] == 3:
        np.testing.assert_allclose(ours[:, 2], theirs[:, 2], atol=1e-5)


def _assert_same_corners(item, theirs):
    """Both as corners and as a turned rectangle. Either side may start at any corner."""
    cos, sin = np.cos(item.angle), np.sin(item.angle)
    upright = np.multiply([(-1, -1), (1, -1), (1, 1), (-1, 1)], item.size) / 2
    for ours in (np.array(item.corners), upright @ [(cos, sin), (-sin, cos)] + item.center):
        distances = np.linalg.norm(ours[:, None] - theirs, axis=2)
        nearest = np.append(distances.min(axis=0), distances.min(axis=1))
        assert nearest.max() <= TURNED_PIXELS, (ours, theirs)
