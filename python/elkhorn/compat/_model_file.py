"""What an `Interpreter` shows of a .tflite file and the runtime has no use for.

That is the inner tensors, free dimensions and signatures. The runtime has accepted the file before
it gets here, but has not looked at all of these, so every read is checked. Field ids are those of
schema/tflite.fbs.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import elkhorn
from elkhorn._arrays import Array

_MODEL_SUBGRAPHS, _MODEL_BUFFERS, _MODEL_SIGNATURES = 2, 4, 7
_SUBGRAPH_TENSORS, _SUBGRAPH_INPUTS, _SUBGRAPH_OUTPUTS, _SUBGRAPH_OPERATORS = range(4)
_TENSOR_SHAPE, _TENSOR_TYPE, _TENSOR_BUFFER, _TENSOR_NAME, _TENSOR_QUANTIZATION = range(5)
_TENSOR_SHAPE_SIGNATURE = 7
_QUANTIZATION_SCALE, _QUANTIZATION_ZERO_POINT, _QUANTIZATION_DIMENSION = 2, 3, 6
_BUFFER_DATA, _BUFFER_OFFSET, _BUFFER_SIZE = range(3)
_OPERATOR_OUTPUTS = 2
_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS, _SIGNATURE_KEY, _SIGNATURE_SUBGRAPH = 0, 1, 2, 4
_ALIAS_NAME, _ALIAS_TENSOR = range(2)

# By the schema's TensorType. What NumPy lacks is `object`.
_TYPE_CODES = "f4 f2 i4 u1 i8 S ? i2 c8 i1 f8 c16 u8 O O u4 u2 i1"
_TYPES = dict(enumerate(np.dtype(code).type for code in _TYPE_CODES.split()))

# Many references can share one object, so a small file could otherwise ask for any amount.
_READ_FACTOR, _READ_ALLOWANCE = 4, 1 << 20


class Signature(NamedTuple):
    subgraph: int
    inputs: dict[str, int]
    """Tensor indices, by the signature's own names."""
    outputs: dict[str, int]


def _damaged(how: str) -> elkhorn.InvalidModelError:
    return elkhorn.InvalidModelError(
        f"the model file is damaged: {how}. Download or convert it again"
    )


class _Reader:
    """Reads for one question about the file, within a budget."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._budget = _READ_FACTOR * len(data) + _READ_ALLOWANCE

    def array(self, position: int, dtype: str, count: int) -> Array:
        size = count * np.dtype(dtype).itemsize
        if not 0 <= position <= len(self._data) - size:
            raise _damaged("it refers to data beyond its end")
        self._budget -= size
        if self._budget < 0:
            raise _damaged("it refers to the same data too many times")
        return np.frombuffer(self._data, dtype, count, position)

    def number(self, position: int, dtype: str) -> int:
        return int(self.array(position, dtype, 1)[0])

    def follow(self, position: int) -> int:
        return position + self.number(position, "<u4")


class _Table(NamedTuple):
    reader: _Reader
    position: int

    def find(self, field: int) -> int:
        """Where the field is, or 0 if it is absent."""
        vtable = self.position - self.reader.number(self.position, "<i4")
        slot = 4 + 2 * field
        is_listed = slot < self.reader.number(vtable, "<u2")
        offset = self.reader.number(vtable + slot, "<u2") if is_listed else 0
        return offset and self.position + offset

    def number(self, field: int, dtype: str) -> int:
        position = self.find(field)
        return position and self.reader.number(position, dtype)

    def child(self, field: int) -> _Table | None:
        position = self.find(field)
        return _Table(self.reader, self.reader.follow(position)) if position else None

    def elements(self, field: int) -> tuple[int, int]:
        """Where a vector's first element is, and how many it has."""
        vector = self.child(field)
        if not vector:
            return 0, 0
        return vector.position + 4, self.reader.number(vector.position, "<u4")

    def array(self, field: int, dtype: str) -> Array:
        start, count = self.elements(field)
        return self.reader.array(start, dtype, count)

    def text(self, field: int) -> str:
        return self.array(field, "u1").tobytes().decode(errors="replace")

    def length(self, field: int) -> int:
        return self.elements(field)[1]

    def table(self, field: int, index: int) -> _Table:
        start, count = self.elements(field)
        if not 0 <= index < count:
            raise _damaged(f"it refers to entry {index} of a list of {count}")
        return _Table(self.reader, self.reader.follow(start + 4 * index))

    def tables(self, field: int) -> list[_Table]:
        return [self.table(field, index) for index in range(self.length(field))]


class Tensor:
    """A tensor as the file declares it. `number` is its index."""

    def __init__(self, table: _Table, number: int) -> None:
        self.number = number
        self.name = table.text(_TENSOR_NAME)
        self.type = _TYPES.get(table.number(_TENSOR_TYPE, "u1"), np.object_)
        self.buffer = table.number(_TENSOR_BUFFER, "<u4")
        self.shape: list[int] = table.array(_TENSOR_SHAPE, "<i4").tolist()
        self._free_shape: list[int] = table.array(_TENSOR_SHAPE_SIGNATURE, "<i4").tolist()
        self._scales, self._zero_points = np.zeros(0, np.float32), np.zeros(0, np.int32)
        self._dimension, self._pair = 0, (0.0, 0)
        quantization = table.child(_TENSOR_QUANTIZATION)
        if quantization and quantization.length(_QUANTIZATION_SCALE):
            self._scales = quantization.array(_QUANTIZATION_SCALE, "<f4")
            stored = quantization.array(_QUANTIZATION_ZERO_POINT, "<i8").astype(np.int32)
            self._zero_points = np.resize(stored, len(self._scales))
            self._dimension = quantization.number(_QUANTIZATION_DIMENSION, "<i4")
        if len(self._scales) == 1:
            self._pair = (float(self._scales[0]), int(self._zero_points[0]))

    def details(self, current_shape: Sequence[int] | None = None) -> dict[str, Any]:
        """A new dict, which shares nothing with any other."""
        shape = self.shape if current_shape is None else current_shape
        return {
            "name": self.name,
            "index": self.number,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(self._free_shape or shape, np.int32),
            "dtype": self.type,
            "quantization": self._pair,
            "quantization_parameters": {
                "scales": self._scales.copy(),
                "zero_points": self._zero_points.copy(),
                "quantized_dimension": self._dimension,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }


def _aliases(signature: _Table, field: int) -> dict[str, int]:
    pairs = ((t.text(_ALIAS_NAME), t.number(_ALIAS_TENSOR, "<u4")) for t in signature.tables(field))
    return dict(sorted(pairs))


def _replace_list(data: bytearray, table: _Table, field: int, values: Sequence[int]) -> None:
    """References point forward, so a list of any length can go at the file's end."""
    position = table.find(field)
    if not position:
        raise elkhorn.UnsupportedError("a tensor that has no shape in the file cannot be resized")
    data.extend(bytes(-len(data) % 4))
    struct.pack_into("<I", data, position, len(data) - position)
    data.extend(struct.pack(f"<I{len(values)}i", len(values), *values))


class ModelFile:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._tensors: dict[object, list[Tensor]] = {}
        main = self._subgraph(0)
        self.subgraph_count = self._root().length(_MODEL_SUBGRAPHS)
        self.tensor_count = main.length(_SUBGRAPH_TENSORS)
        self.inputs: list[int] = main.array(_SUBGRAPH_INPUTS, "<i4").tolist()
        self.outputs: list[int] = main.array(_SUBGRAPH_OUTPUTS, "<i4").tolist()
        self.signatures = {
            table.text(_SIGNATURE_KEY): Signature(
                table.number(_SIGNATURE_SUBGRAPH, "<u4"),
                _aliases(table, _SIGNATURE_INPUTS),
                _aliases(table, _SIGNATURE_OUTPUTS),
            )
            for table in self._root().tables(_MODEL_SIGNATURES)
        }

    def _root(self) -> _Table:
        reader = _Reader(self._data)
        return _Table(reader, reader.follow(0))

    def _subgraph(self, index: int) -> _Table:
        return self._root().table(_MODEL_SUBGRAPHS, index)

    def _read_tensors(self, indices: Sequence[int] | None, subgraph: int) -> list[Tensor]:
        graph = self._subgraph(subgraph)
        chosen = range(graph.length(_SUBGRAPH_TENSORS)) if indices is None else indices
        return [Tensor(graph.table(_SUBGRAPH_TENSORS, index), int(index)) for index in chosen]

    def tensors(self, indices: Sequence[int] | None, subgraph: int = 0) -> list[Tensor]:
        """Some, or all. Programs ask for the inputs and outputs on every frame, so it remembers."""
        key = (subgraph, None if indices is None else tuple(indices))
        if key not in self._tensors:
            self._tensors[key] = self._read_tensors(indices, subgraph)
        return self._tensors[key]

    def constant(self, index: int, subgraph: int) -> Array | None:
        """A read-only view of the tensor's data, if the file holds it."""
        [tensor] = self.tensors([index], subgraph)
        if not tensor.buffer:
            return None
        buffer = self._root().table(_MODEL_BUFFERS, tensor.buffer)
        stored = buffer.array(_BUFFER_DATA, "u1")
        if (offset := buffer.number(_BUFFER_OFFSET, "<u8")) > 1:
            stored = buffer.reader.array(offset, "u1", buffer.number(_BUFFER_SIZE, "<u8"))
        return stored.view(tensor.type).reshape(tensor.shape) if stored.size else None

    def edited(self, shapes: Mapping[int, Sequence[int]], expose_all: bool) -> bytes:
        """The file with new shapes for some inputs and, perhaps, each result as an output."""
        data, main = bytearray(self._data), self._subgraph(0)
        for index, shape in shapes.items():
            _replace_list(data, main.table(_SUBGRAPH_TENSORS, index), _TENSOR_SHAPE, shape)
        if expose_all:
            outputs = list(self.outputs)
            for operator in main.tables(_SUBGRAPH_OPERATORS):
                outputs += operator.array(_OPERATOR_OUTPUTS, "<i4").tolist()
            _replace_list(data, main, _SUBGRAPH_OUTPUTS, list(dict.fromkeys(outputs)))
        return bytes(data)

    def starting_at(self, subgraph: int) -> bytes:
        """The file with another subgraph as its first, which is the one that runs."""
        data, (first, _) = bytearray(self._data), self._root().elements(_MODEL_SUBGRAPHS)
        struct.pack_into("<I", data, first, self._subgraph(subgraph).position - first)
        return bytes(data)
