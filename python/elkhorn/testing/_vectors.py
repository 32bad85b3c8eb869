"""Test vectors, and the .npz files that hold them."""

from __future__ import annotations

import io
import itertools
import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _arrays, _dtypes
from .._arguments import PathLike, iterate
from .._arrays import Array, Inputs
from .._description import ModelInfo, Named
from .._entry_points import EntryPoint
from .._errors import InvalidArgumentError, UnsupportedError
from .._files import read_file
from .._package import Package
from .._runnable import as_runnable
from .._saving import write_file

# Vectors are written as the lowest version that has all the suffixes of their keys. Version 2 adds
# items that differ in shape, and version 3 the types that a .npy file cannot hold without pickle.
_FORMAT_VERSION = 3
_VERSION_OF_SUFFIX = {"": 1, "_shapes": 2, "_lengths": 3, "_dtype": 3}
_MAX_BYTES = 1 << 32
_SIDES = ("input", "output")


class Vectors:
    """Inputs and their expected outputs. Each array is (items, *the tensor's shape), and each side
    is given as a model's inputs are: one array, a list in order or a dict by name.

    Where a tensor's items differ in shape, give a list of them. It becomes an array of objects.
    Strings become `bytes`, as in a model's outputs.
    """

    def __init__(self, inputs: Inputs, outputs: Inputs) -> None:
        self.inputs: Named[Array] = _named(inputs)
        self.outputs: Named[Array] = _named(outputs)
        counts = {array.shape[:1] for array in (*self.inputs, *self.outputs)}
        if len(counts) != 1 or counts & {(), (0,)} or not self.outputs:
            raise InvalidArgumentError("the tensors do not all hold the same number of items")

    def __len__(self) -> int:
        return len(self.outputs[0])

    @classmethod
    def record(cls, package: Package | EntryPoint, inputs: Iterable[Inputs]) -> Vectors:
        """Runs each of `inputs`, from the initial state, and keeps what the package gives."""
        model = as_runnable("package", package).info
        frames = [_arrays.prepare_inputs(model, x, copy=True) for x in iterate("inputs", inputs)]
        if not frames:
            raise InvalidArgumentError("there are no inputs to record")
        package._package.reset_state()
        results = package.map(frames, copy=False)
        items = [i for run in zip(frames, results, strict=True) for i in _split_batch(model, *run)]
        tensors = [stack(each) for each in zip(*items, strict=True)]
        return cls(
            Named._of(tensors[: len(model.inputs)], model.inputs.names),
            Named._of(tensors[len(model.inputs) :], model.outputs.names),
        )

    def save(self, path: PathLike) -> None:
        """Writes a compressed .npz file, under exactly this name."""
        write_file(path, self._archive().getbuffer())

    def _archive(self) -> io.BytesIO:
        arrays: dict[str, Any] = {}
        version = 1
        for side, tensors in zip(_SIDES, (self.inputs, self.outputs), strict=True):
            arrays[f"{side}_names"] = np.array(tensors.names, str)
            for index, array in enumerate(tensors):
                for suffix, part in _encode(array).items():
                    arrays[f"{side}_{index}{suffix}"] = part
                    version = max(version, _VERSION_OF_SUFFIX[suffix])
        content = io.BytesIO()
        np.savez_compressed(content, elkhorn_vectors_version=version, **arrays)
        return content

    @classmethod
    def load(cls, path: PathLike) -> Vectors:
        content = read_file("path", path, _MAX_BYTES)
        try:
            return cls(*_read(content))
        except _DAMAGE as error:
            raise InvalidArgumentError(
                f"{os.fspath(path)} is not a whole file of test vectors: {error}"
            ) from None


_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    MemoryError,
    NotImplementedError,
)


def _named(given: Any) -> Named[Array]:
    if isinstance(given, Mapping):
        return Named._of(map(_as_items, given.values()), tuple(map(str, given)))
    arrays = given if isinstance(given, list | tuple) else [given]
    names = given.names if isinstance(given, Named) else tuple(map(str, range(len(arrays))))
    return Named._of(map(_as_items, arrays), names)


def is_ragged(items: Array) -> bool:
    return items.dtype.kind == "O" and items.size > 0 and isinstance(items.flat[0], np.ndarray)


def item_of(items: Array, index: int) -> Array:
    """An array even where it is a single string."""
    item: Array = items[index] if is_ragged(items) else items[index, ...]
    return item


def stack(items: Sequence[Array]) -> Array:
    """One array with the items along its first axis, as objects if their shapes differ."""
    if len({item.shape for item in items}) == 1:
        return np.stack(items)
    ragged = np.empty(len(items), object)
    for index, item in enumerate(items):
        ragged[index] = item
    return ragged


def _as_array(given: Any) -> Array:
    array = np.asarray(given)
    try:
        return _dtypes.to_strings(given) if _dtypes.is_text(array.dtype) else array
    except ValueError as error:
        raise InvalidArgumentError(f"vectors hold numbers or strings, but {error}") from None


def _as_items(given: Any) -> Array:
    is_list = isinstance(given, list | tuple) and len(given) > 0
    if is_list or ((given := np.asarray(given)).dtype.kind == "O" and given.ndim and given.size):
        return stack([_as_array(item) for item in given])
    return _as_array(given)


def _split_batch(
    model: ModelInfo, inputs: Sequence[Array], outputs: Sequence[Array]
) -> list[list[Array]]:
    """Each item's inputs and then its outputs. A run that is a batch counts as its items."""
    arrays = [*inputs, *outputs]
    tensors = (*model.inputs, *model.outputs)
    [count, *others] = {
        _arrays.stacked_items(array.shape, tensor)
        for array, tensor in zip(arrays, tensors, strict=True)
    }
    runs_whole = model.has_dynamic_outputs or all(t.shape_signature == (-1,) for t in model.inputs)
    if others or not count or count == 1 or model.stateful or runs_whole:
        return [arrays]
    return [[array[item : item + 1] for array in arrays] for item in range(count)]


def _flatten(items: Array) -> tuple[Array, Array]:
    """All the elements end to end, and a row for each item's shape, padded with -1."""
    rank = max(item.ndim for item in items)
    shapes = [(*item.shape, *[-1] * (rank - item.ndim)) for item in items]
    return np.concatenate([item.ravel() for item in items]), np.array(shapes, np.int64)


def _encode(items: Array) -> dict[str, Array]:
    """The arrays that store a tensor, by the suffixes of their keys."""
    parts = {}
    if is_ragged(items):
        items, parts["_shapes"] = _flatten(items)
    if items.dtype == _dtypes.STRING:
        parts["_lengths"] = np.array([len(s) for s in items.flat], np.int64).reshape(items.shape)
        items = np.frombuffer(b"".join(items.flat), np.uint8)
    elif _dtypes.is_small_float(items.dtype):
        parts["_dtype"] = np.array(items.dtype.name)
        items = items.view(f"u{items.itemsize}")
    return {"": items, **parts}


def _read_elements(stored: Mapping[str, Array], key: str) -> Array:
    elements = stored[key]
    if f"{key}_dtype" in stored:
        return elements.view(_dtypes.from_name(str(stored[f"{key}_dtype"])))
    if f"{key}_lengths" not in stored:
        return elements
    lengths, data = stored[f"{key}_lengths"], elements.tobytes()
    bounds = list(itertools.accumulate(lengths.ravel().tolist(), initial=0))
    if np.any(lengths < 0) or bounds[-1] != len(data):
        raise ValueError(f"the lengths of {key} do not account for its {len(data)} bytes")
    strings = [data[start:end] for start, end in itertools.pairwise(bounds)]
    return np.array(strings, _dtypes.STRING).reshape(lengths.shape)


def _read_tensor(stored: Mapping[str, Array], key: str) -> Array:
    elements = _read_elements(stored, key)
    if f"{key}_shapes" not in stored:
        return elements
    items, start = [], 0
    for row in stored[f"{key}_shapes"].tolist():
        shape = [size for size in row if size >= 0]
        items.append(elements[start : (start := start + math.prod(shape))].reshape(shape))
    if start != elements.size:
        raise ValueError(f"the shapes of {key} do not account for its {elements.size} elements")
    return stack(items)


def _read(content: bytes) -> list[Named[Array]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise ValueError(f"it unpacks to more than {_MAX_BYTES} bytes")
    with np.load(io.BytesIO(content)) as stored:
        version = int(stored["elkhorn_vectors_version"])
        if version > _FORMAT_VERSION:
            raise UnsupportedError(f"these test vectors have version {version}: upgrade elkhorn")
        sides: list[Named[Array]] = []
        for side in _SIDES:
            names = tuple(stored[f"{side}_names"].tolist())
            sides.append(
                Named._of((_read_tensor(stored, f"{side}_{i}") for i in range(len(names))), names)
            )
    return sides
