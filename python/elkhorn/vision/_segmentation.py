"""Decodes a class, or a score for each class, at each pixel."""

from typing import Self

import numpy as np

from .._arrays import Array, Outputs
from .._description import TensorInfo
from ._head import Head, Selection, Signature, real_values
from ._input import Placement
from ._results import Region, Segmentation


def _nearest(start: float, share: float, cells: int, pixels: int) -> Array:
    """Along one axis, the cell of the model's map under the middle of each pixel."""
    middles = start + (np.arange(pixels) + 0.5) * (share / pixels)
    return np.minimum((middles * cells).astype(np.intp), cells - 1)


class Mask(Head):
    task = "segment"

    def __init__(self, tensor: TensorInfo, class_axis: int | None) -> None:
        self._tensor, self._class_axis = tensor, class_axis
        if class_axis is not None:
            self.class_count = tensor.shape[class_axis]

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        """The map must be the input's shape, or that shape scaled down."""
        image, tensor = model.image, model.outputs[0]
        match model.shapes:
            case [(1, height, width) | (1, height, width, 1) | (1, 1, height, width)] if height > 1:
                axis = None
            case [(1, _, height, width)] if image.channels_first and height > 1:
                axis = 1
            case [(1, height, width, _)]:
                axis = 3
            case _:
                return None
        is_in_proportion = abs(width - height * image.width / image.height) <= 2
        return cls(tensor, axis) if is_in_proportion and min(height, width) > 1 else None

    def _classes(self, outputs: Outputs) -> Array:
        if self._class_axis is not None:
            return np.asarray(outputs[0].argmax(self._class_axis)[0])
        if self._tensor.dtype.kind != "f" and self._tensor.scale in (0, 1):
            return outputs[0].squeeze().astype(np.int64) - self._tensor.zero_point
        values = np.nan_to_num(real_values(outputs, self._tensor).squeeze())
        if values.min() >= 0 and np.array_equal(values, np.rint(values)):
            return values
        # The foreground's probability, or its logit.
        return np.asarray(values > (0.5 if values.min() >= 0 and values.max() < 1.01 else 0))

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Segmentation:
        classes = self._classes(outputs).clip(0, 0xFFFF).astype(np.int32)
        width, height = place.picture.size
        rows = _nearest(place.top, place.height, classes.shape[0], height)
        columns = _nearest(place.left, place.width, classes.shape[1], width)
        mask = classes.take(columns, axis=1).take(rows, axis=0)
        # Counting the model's cells, each by the pixels under it, is quicker than counting pixels.
        down, across = map(np.bincount, (rows, columns))
        cells = classes[: len(down), : len(across)]
        shares = np.bincount(cells.ravel(), np.outer(down, across).ravel()) / mask.size
        ids = keep.best(np.where(shares > 0, shares, np.nan)).tolist()
        regions = [Region(id, keep.labels.name(id), float(shares[id])) for id in ids]
        return Segmentation(place.picture, regions, mask)
