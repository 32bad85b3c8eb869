"""The masks of single objects. They keep the model's coarse maps until pixels are asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..._arrays import Array


@dataclass(frozen=True, eq=False)
class Surface:
    """A float32 for each cell of a map, and the rectangle of pixels that the map covers."""

    values: Array
    left: float
    top: float
    right: float
    bottom: float

    def at(self, left: int, top: int, right: int, bottom: int) -> Array:
        """Interpolated at each pixel of a rectangle. It is 0 beyond the map."""
        down, across = self.values.shape
        x, y = across / (self.right - self.left), down / (self.bottom - self.top)
        to_cells = (x, 0, (left - self.left) * x, 0, y, (top - self.top) * y)
        size, kind = (right - left, bottom - top), Image.Transform.AFFINE
        image = Image.fromarray(self.values)
        return np.asarray(image.transform(size, kind, to_cells, Image.Resampling.BILINEAR))


@dataclass(frozen=True, eq=False)
class Outline:
    """The pixels inside a box, in a picture of `size`, where all the surfaces are above 0."""

    size: tuple[int, int]
    box: Sequence[float]
    surfaces: Sequence[Surface]

    def patch(self) -> tuple[int, int, Array]:
        """The left, the top and the booleans of the box's part of the mask."""
        left, top, right, bottom = (math.ceil(side - 0.5) for side in self.box)
        inside = np.ones((bottom - top, right - left), bool)
        for surface in self.surfaces if inside.size else ():
            inside &= surface.at(left, top, right, bottom) > 0
        return left, top, inside

    def mask(self) -> Array:
        left, top, inside = self.patch()
        mask = np.zeros(self.size[::-1], bool)
        mask[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
        return mask

    def run_lengths(self) -> dict[str, Any]:
        """COCO's uncompressed RLE: down each column in turn, runs of 0 and 1, starting with 0."""
        (width, height), (left, top, inside) = self.size, self.patch()
        columns = np.zeros((inside.shape[1], height), bool)
        columns[:, top : top + inside.shape[0]] = inside.T
        changes = np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False))
        counts = np.diff(changes + left * height, prepend=0, append=width * height).tolist()
        return {"size": [height, width], "counts": counts if counts[-1] else counts[:-1]}
