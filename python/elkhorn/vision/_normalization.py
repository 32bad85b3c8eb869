"""Chooses what a model's input holds for each value of a pixel."""

import numpy as np

from .._arrays import Array
from .._errors import InvalidArgumentError, warn
from ._head import Head
from ._input import ImageTensor, PerChannel, value_table
from ._signature import Signature

_GRAY = 114
# No calibration leaves a picture fewer of an 8-bit input's levels than this.
_FEWEST_LEVELS = 32


def gray_input(image: ImageTensor) -> Array:
    """A plain picture in whichever range the model takes: gray for most, and black for some."""
    info = image.info
    if info.dtype.kind == "f":
        level = _GRAY / 255
    elif image.has_unknown_range:
        level = (info.zero_point + np.iinfo(info.dtype).max) // 2
    else:
        level = value_table(image, None, None)[0, _GRAY]
    return np.full(info.shape, level, info.dtype)


def _unless_flattened(image: ImageTensor, mean: PerChannel, std: PerChannel) -> Array | None:
    """None if the input's quantization shows that it takes a far wider range."""
    table = value_table(image, mean, std)
    is_flattened = table.dtype.kind != "f" and np.ptp(table.astype(np.int64)) < _FEWEST_LEVELS
    return None if is_flattened else table


def _by_metadata(model: Signature) -> Array | None:
    image = model.image
    if not (stated := model.metadata.normalization.get(image.info.index)):
        return None
    try:
        table = _unless_flattened(image, *stated)
    except InvalidArgumentError:
        return None  # People write the metadata, while the quantization was measured.
    if table is None or table.itemsize > 1:
        return table
    # The usual case: quantizing undoes the normalization, but for rounding.
    plain = value_table(image, None, None)
    return plain if abs(table.astype(np.int64) - plain).max() <= 2 else table


def input_table(
    model: Signature, head: Head, mean: PerChannel | None, std: PerChannel | None
) -> Array:
    """By the user's word, the file's, the family's or the input's type, in that order."""
    image = model.image
    if mean is not None or std is not None:
        return value_table(image, mean, std)
    table = _by_metadata(model)
    if table is None and (usual := 255 if model.metadata.is_ultralytics else head.std):
        table = _unless_flattened(image, 0, usual)
    if table is not None:
        return table
    if image.has_unknown_range and "classify" in head.tasks:
        warn(
            "classifiers differ in the range that they take, and this one is given -1 to 1. "
            "Say which is right: mean 127.5 and std 127.5 for that, std 255 for 0 to 1, or "
            "std 1 for 0 to 255."
        )
    return value_table(image, None, None)
