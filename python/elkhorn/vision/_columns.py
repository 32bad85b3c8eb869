"""The Arrow types of a model's rows. They follow from its family, whatever it goes on to find."""

import pyarrow as pa

from ._model import Model


def _reals(*names: str) -> pa.DataType:
    return pa.struct({name: pa.float64() for name in names})


_CLASS = {"id": pa.int64(), "label": pa.string()}
_CATEGORY = _CLASS | {"score": pa.float64()}
_OBJECT = _CATEGORY | {"box": _reals("left", "top", "right", "bottom")}
_MASK = {"mask": pa.struct({"size": pa.list_(pa.int64()), "counts": pa.list_(pa.int64())})}
_POSE = {"score": pa.float64(), "keypoints": pa.map_(pa.string(), _reals("x", "y", "score"))}
_TURN = {
    "center": _reals("x", "y"),
    "size": _reals("width", "height"),
    "angle": pa.float64(),
    "corners": pa.list_(_reals("x", "y")),
}

# The keys of `to_list()`. Some families report more than is usual for their task.
_BY_TASK = {
    "classify": _CATEGORY,
    "detect": _OBJECT,
    "segment": _CLASS | {"share": pa.float64()},
    "pose": _POSE,
}
_BY_HEAD = {
    "yolo-masks": _OBJECT | _MASK,
    "yolo-obb": _OBJECT | _TURN,
    "yolo-pose": _OBJECT | _POSE,
    "bodypix": _POSE | {"parts": pa.map_(pa.string(), pa.float64())} | _MASK,
}


def schema_of(model: Model) -> pa.Schema:
    finding = pa.struct(_BY_HEAD.get(model.head, _BY_TASK[model.task]))
    return pa.schema(
        {
            "path": pa.string(),
            "width": pa.int32(),
            "height": pa.int32(),
            "findings": pa.list_(finding),
            "error": pa.string(),
            "raw_path": pa.binary(),
        }
    )
