"""Maps of an input's cells: finds them among outputs, and spreads them over the picture."""

import math
from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from .._description import TensorInfo
from ._head import Selection
from ._input import Placement
from ._results import Region, Segmentation, Surface
from ._signature import Signature


@dataclass(frozen=True)
class Map:
    """An output that has the input's proportions, with some channels for each cell."""

    tensor: TensorInfo
    height: int
    width: int
    channels: int
    channels_first: bool

    @classmethod
    def of(cls, model: Signature, tensor: TensorInfo) -> "Map | None":
        match tensor.shape:
            case (1, height, width):
                readings = [cls(tensor, height, width, 1, False)]
            case (1, a, b, c):
                readings = [cls(tensor, a, b, c, False), cls(tensor, b, c, a, True)]
            case _:
                return None
        ratio = model.image.width / model.image.height
        fitting = (
            each
            for each in (readings[::-1] if model.image.channels_first else readings)
            if min(each.height, each.width) > 1 and abs(each.width - each.height * ratio) <= 2
        )
        return next(fitting, None)

    def cells(self, values: Array) -> Array:
        """The output's values as (height, width, channels)."""
        if self.channels_first:
            return np.moveaxis(values, 1, -1).reshape(self.height, self.width, self.channels)
        return values.reshape(self.height, self.width, self.channels)

    def stride(self, model: Signature) -> int:
        """The pixels along a cell's side, to the nearest power of two."""
        return int(2 ** round(math.log2(model.image.width / self.width)))


def surface(
    values: Array, place: Placement, extent: tuple[float, float, float, float] = (0, 0, 1, 1)
) -> Surface:
    """`values` is (height, width), and its cells cover `extent`, in fractions of the input."""
    corners = place.to_pixels(np.reshape(extent, (2, 2))).ravel().tolist()
    return Surface(np.ascontiguousarray(values, np.float32), *corners)


def _nearest(start: float, share: float, cells: int, pixels: int) -> tuple[Array, slice]:
    """Along one axis: the cell under the middle of each pixel that has one, and those pixels."""
    middles = start + (np.arange(pixels) + 0.5) * (share / pixels)
    first, end = np.searchsorted(middles, (0, 1)).tolist()
    return (middles[first:end] * cells).astype(np.intp), slice(first, end)


def segmentation(classes: Array, place: Placement, keep: Selection) -> Segmentation:
    """`classes` covers the input. What a crop has left out is class 0, and in no class's share."""
    classes = classes.clip(0, 0xFFFF).astype(np.int32)
    width, height = place.picture.size
    rows, seen_rows = _nearest(place.top, place.height, classes.shape[0], height)
    columns, seen_columns = _nearest(place.left, place.width, classes.shape[1], width)
    mask = classes.take(columns, axis=1).take(rows, axis=0)
    if mask.shape != (height, width):
        seen, mask = mask, np.zeros((height, width), np.int32)
        mask[seen_rows, seen_columns] = seen
    # Counting the model's cells, each by the pixels under it, is quicker than counting pixels.
    down, across = map(np.bincount, (rows, columns))
    cells = classes[: len(down), : len(across)]
    shares = np.bincount(cells.ravel(), np.outer(down, across).ravel()) / mask.size
    ids = keep.best(np.where(shares > 0, shares, np.nan)).tolist()
    regions = [Region(id, keep.labels.name(id), float(shares[id])) for id in ids]
    return Segmentation(place.picture, regions, mask)
