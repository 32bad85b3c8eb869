"""Test vectors, and the .npz files that hold them."""

from __future__ import annotations

import io
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _arrays
from .._arguments import PathLike, instance, iterate
from .._arrays import Array, Inputs
from .._description import Named
from .._errors import InvalidArgumentError, UnsupportedError
from .._files import read_file
from .._package import Package
from .._saving import write_file

_FORMAT_VERSION = 1
_MAX_BYTES = 1 << 32
_SIDES = ("input", "output")


class Vectors:
    """Inputs and their expected outputs. Each array is (items, *the tensor's shape), and each side
    is given as a model's inputs are: one array, a list in order or a dict by name."""

    def __init__(self, inputs: Inputs, outputs: Inputs) -> None:
        self.inputs: Named[Array] = _named(inputs)
        self.outputs: Named[Array] = _named(outputs)
        counts = {array.shape[:1] for array in (*self.inputs, *self.outputs)}
        if len(counts) != 1 or counts & {(), (0,)} or not self.outputs:
            raise InvalidArgumentError("the tensors do not all hold the same number of items")

    def __len__(self) -> int:
        return len(self.outputs[0])

    @classmethod
    def record(cls, package: Package, inputs: Iterable[Inputs]) -> Vectors:
        """Runs each of `inputs`, from the initial state, and keeps what the package gives."""
        model = instance("package", package, Package).info
        frames = [_arrays.prepare_inputs(model, x, copy=True)[0] for x in iterate("inputs", inputs)]
        if not frames:
            raise InvalidArgumentError("there are no inputs to record")
        package.reset_state()
        results = list(package.map(frames, copy=False))
        return cls(_stack(frames, package.inputs), _stack(results, package.outputs))

    def save(self, path: PathLike) -> None:
        """Writes a compressed .npz file, under exactly this name."""
        write_file(path, self._archive().getbuffer())

    def _archive(self) -> io.BytesIO:
        arrays: dict[str, Any] = {"elkhorn_vectors_version": _FORMAT_VERSION}
        for side, tensors in zip(_SIDES, (self.inputs, self.outputs), strict=True):
            arrays[f"{side}_names"] = np.array(tensors.names, str)
            arrays |= {f"{side}_{index}": array for index, array in enumerate(tensors)}
        content = io.BytesIO()
        np.savez_compressed(content, **arrays)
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
        return Named._of(map(np.asarray, given.values()), tuple(map(str, given)))
    arrays = given if isinstance(given, list | tuple) else [given]
    names = given.names if isinstance(given, Named) else tuple(map(str, range(len(arrays))))
    return Named._of(map(np.asarray, arrays), names)


def _stack(frames: Sequence[Sequence[Array]], tensors: Named[Any]) -> Named[Array]:
    """A frame that is a batch counts as its items."""
    stacks = (
        np.concatenate([frame[tensor.index].reshape(-1, *tensor.shape) for frame in frames])
        for tensor in tensors
    )
    return Named._of(stacks, tensors.names)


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
            sides.append(Named._of((stored[f"{side}_{i}"] for i in range(len(names))), names))
    return sides
