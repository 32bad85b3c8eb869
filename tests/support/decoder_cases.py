"""Random models of the two custom decoders, and inputs for them. Needs no elkhorn."""

import numpy as np

from support.tflite_writer import Model


def _decoder(name, model, inputs, options):
    outputs = [model.tensor((), "float32") for _ in range(len(inputs) + 1)]
    model.custom(name, inputs, outputs, {k: v for k, v in options.items() if v is not None})
    return model.build(outputs)


def _input(model, arrays, reals, dtype, scale, zero_point):
    """Reals that all three types hold exactly."""
    steps = np.clip(np.round(reals / scale), -zero_point, 255 - zero_point)
    if dtype == "float32":
        arrays.append((steps * scale).astype(dtype))
        return model.input(reals.shape, dtype)
    zero_point += np.iinfo(dtype).min
    arrays.append((steps + zero_point).astype(dtype))
    return model.input(reals.shape, dtype, scale, zero_point)


def detection(seed, dtype="float32", *, background=1, distinct=False, spare_anchors=0, **options):
    """With `distinct`, no two float32 scores are equal."""
    rng, model, arrays = np.random.default_rng(seed), Model(), []
    anchors, classes = int(rng.integers(20, 120)), int(rng.integers(3, 40))
    sizes = np.concatenate([rng.random((anchors, 2)), rng.uniform(0.2, 0.6, (anchors, 2))], 1)
    scores = rng.random((1, anchors, classes + background)) ** 4
    inputs = [
        _input(model, arrays, rng.normal(size=(1, anchors, 4 + seed % 2)), dtype, 1 / 32, 128),
        _input(model, arrays, scores, dtype, 1 / 256, 0),
        _input(model, arrays, np.pad(sizes, [(0, spare_anchors), (0, 0)]), dtype, 1 / 256, 0),
    ]
    if distinct:
        arrays[1] = scores.astype(np.float32)
    defaults = {
        "max_detections": int(rng.integers(1, 60)),
        "max_classes_per_detection": 1,
        "detections_per_class": int(rng.integers(1, 8)),
        "nms_score_threshold": float(rng.uniform(0, 1)),
        "nms_iou_threshold": float(rng.uniform(0.1, 0.7)),
        "num_classes": classes,
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
    }
    return _decoder("TFLite_Detection_PostProcess", model, inputs, defaults | options), arrays


def posenet(maps, dtype="float32", **options):
    """`maps` are the heat map's logits and the short, mid and any long offsets, in pixels."""
    model, arrays = Model(), []
    inputs = [
        _input(model, arrays, reals, dtype, scale, 128)
        for reals, scale in zip(maps, (1 / 8, 1 / 2, 1, 1), strict=False)
    ]
    defaults = {"max_detections": 5, "score_threshold": 0.2, "stride": 16, "nms_radius": 10.0}
    return _decoder("PosenetDecoderOp", model, inputs, defaults | options), arrays


def random_pose_maps(seed, *, masks=False, grid=(5, 6)):
    rng = np.random.default_rng(seed)
    kinds = [(3, 17), (8, 34), (30, 64), *[(20, 34)] * masks]
    return [rng.normal(0, spread, (1, *grid, n)) for spread, n in kinds]


def pose_masks(long_offsets, keypoints, count, stride):
    """libcoral's rule for BodyPix's masks, from the offsets in pixels and the decoded poses."""
    grid = np.array(long_offsets.shape[1:3])
    offsets = long_offsets.reshape(*grid, 2, 17).swapaxes(2, 3) / stride
    votes = np.moveaxis(np.indices(grid, float), 0, -1)[:, :, None].repeat(17, 2)
    for _ in range(3):
        low, fraction = votes.astype(int), votes % 1
        for corner in np.ndindex(2, 2):
            y, x = np.moveaxis(np.minimum(low + corner, grid - 1), -1, 0)
            weights = np.where(corner, fraction, 1 - fraction).prod(-1, keepdims=True)
            votes = votes + weights * offsets[y, x, np.arange(17)]
        votes = votes.clip(0, grid - 1)
    poses = keypoints[0, : max(int(count[0]), 1), None, None]
    owners = ((votes * stride - poses) ** 2).sum((3, 4)).argmin(0)
    return np.float32([[owners == row for row in range(keypoints.shape[1])]])


def suppression(boxes, limit, *reals):
    """A model for so many boxes. `reals` are the two thresholds, and for V5 the sigma."""
    model, is_soft = Model(), len(reals) == 3
    inputs = [model.input((boxes, 4), "float32"), model.input((boxes,), "float32")]
    inputs += [model.constant(value) for value in (limit, *reals)]
    outputs = [model.tensor((), t) for t in ["int32", *["float32"] * is_soft, "int32"]]
    model.operator(f"NON_MAX_SUPPRESSION_V{4 + is_soft}", inputs, outputs)
    return model.build(outputs)
