"""Joins outputs that each hold some levels or some fields of one grid's table."""

from dataclasses import dataclass

import numpy as np

from ..._arrays import Array, Outputs, dequantize
from ..._description import TensorInfo
from .._signature import Signature
from ._grid import Grid


@dataclass(frozen=True)
class Piece:
    """Some fields of a run of rows, which lie in one output."""

    tensor: TensorInfo
    channels_first: bool
    first_row: int
    first_field: int
    fields: int

    def rows(self, values: Array) -> Array:
        """The output as (rows, all of its fields), with no copy."""
        if self.channels_first:
            return values.reshape(values.shape[1], -1).T
        return values.reshape(-1, values.shape[-1])

    def _own(self, rows: Array) -> Array:
        return rows[:, self.first_field : self.first_field + self.fields]

    def sample(self, model: Signature) -> Array:
        return self._own(self.rows(model.sample(self.tensor)))

    def read(self, outputs: Outputs, rows: Array) -> Array:
        raw = self._own(self.rows(outputs[self.tensor.index])[rows])
        return np.asarray(dequantize(raw, self.tensor), np.float32)


def _runs(model: Signature, grid: Grid, channels_first: bool) -> list[list[Piece]] | None:
    by_extent: dict[tuple[int, ...], list[TensorInfo]] = {}
    for tensor in model.outputs:
        extent = tensor.shape[2:] if channels_first else tensor.shape[1:-1]
        by_extent.setdefault(extent, []).append(tensor)
    flat = [(height * width,) for height, width in grid.levels]
    choices: tuple[list[tuple[int, ...]], ...] = ([(grid.rows,)], [*flat], [*grid.levels])
    extents = next((each for each in choices if sorted(each) == sorted(by_extent)), None)
    if not extents:
        return None
    runs, first_row, axis = [], 0, 1 if channels_first else -1
    for extent in extents:
        tensors = sorted(by_extent[extent], key=lambda tensor: -tensor.shape[axis])
        runs.append([Piece(t, channels_first, first_row, 0, t.shape[axis]) for t in tensors])
        first_row += int(np.prod(extent))
    return runs if len({tuple(piece.fields for piece in run) for run in runs}) == 1 else None


def split_runs(model: Signature) -> tuple[Grid, list[list[Piece]]] | None:
    """The outputs by level, or all as one run. Each run has the same pieces, widest first."""
    if any(len(shape) not in (3, 4) or shape[0] != 1 for shape in model.shapes):
        return None
    for grid in Grid.all(model.size):
        for channels_first in (False, True):
            if runs := _runs(model, grid, channels_first):
                return grid, runs
    return None
