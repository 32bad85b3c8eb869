"""Reads the inputs' mean and deviation from TFLITE_METADATA, by TFLite Support's schema."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from flatbuffers import number_types
from flatbuffers.table import Table

from .._errors import warn

# The numbers of fields, each in the table that its name starts with.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUTS = 2
_TENSOR_PROCESS_UNITS = 4
_UNIT_KIND, _UNIT_OPTIONS = 0, 1
_OPTIONS_MEAN, _OPTIONS_STD = 0, 1

_NORMALIZATION_KIND = 1
_MOST_ENTRIES = 64


class Normalization(NamedTuple):
    mean: list[float]
    std: list[float]


def _slot(field: int) -> int:
    return 4 + 2 * field


def _elements(table: Table, field: int) -> range:
    """The positions in a vector of floats or of tables, both of which take four bytes."""
    if not (offset := table.Offset(_slot(field))):
        return range(0)
    start = table.Vector(offset)
    return range(start, start + 4 * min(table.VectorLen(offset), _MOST_ENTRIES), 4)


def _pointed_at(table: Table, position: int) -> Table:
    return Table(table.Bytes, table.Indirect(position))


def _tables(table: Table, field: int) -> Iterator[Table]:
    return (_pointed_at(table, position) for position in _elements(table, field))


def _floats(table: Table, field: int) -> list[float]:
    return [table.Get(number_types.Float32Flags, at) for at in _elements(table, field)]


def _normalizations(data: bytes) -> Iterator[tuple[int, Normalization]]:
    for graph in islice(_tables(_pointed_at(Table(data, 0), 0), _MODEL_SUBGRAPHS), 1):
        for index, tensor in enumerate(_tables(graph, _SUBGRAPH_INPUTS)):
            for unit in _tables(tensor, _TENSOR_PROCESS_UNITS):
                kind = unit.GetSlot(_slot(_UNIT_KIND), 0, number_types.Uint8Flags)
                if kind == _NORMALIZATION_KIND and (offset := unit.Offset(_slot(_UNIT_OPTIONS))):
                    options = _pointed_at(unit, unit.Pos + offset)
                    mean, std = _floats(options, _OPTIONS_MEAN), _floats(options, _OPTIONS_STD)
                    yield index, Normalization(mean or [0], std or [1])


def normalizations(data: bytes) -> dict[int, Normalization]:
    """By the index of the input. Damage is a warning, since the model runs without it."""
    try:
        return dict(_normalizations(data)) if data else {}
    except (struct.error, TypeError) as error:
        warn(f"the model's TFLITE_METADATA cannot be read: {error!s:.200}")
        return {}
