"""Replays test vectors into prefilled outputs that have guard areas around them."""

import math
import os
import time
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._arguments import PathLike, integer, not_negative, path_bytes
from .._arrays import Array, check_batch, fits
from .._call import Call, Flags
from .._description import Named, Shape, TensorInfo
from .._dtypes import STRING, name_of
from .._entry_points import EntryPoint
from .._errors import InvalidArgumentError
from .._package import Package
from .._request import Request
from .._runnable import Runnable, as_runnable
from .._saving import holds_other_data, numbered_names, write_file, write_if_free
from ._report import SIGN_BIT, Mismatch, Report, as_bytes, compare
from ._vectors import Vectors, is_ragged, item_of, stack

_GUARD_BYTES = 256

# The archive's comment, which tells a dump from the vectors that a user recorded.
_DUMP_MARK = b"actual outputs, dumped by elkhorn"


class _GuardedOutput:
    def __init__(self, tensor: TensorInfo, shape: Shape, prefill: int) -> None:
        self._prefill = prefill
        size = math.prod(shape) * tensor.dtype.itemsize
        self._memory = np.full(size + 2 * _GUARD_BYTES, prefill, np.uint8)
        inside = self._memory[_GUARD_BYTES:-_GUARD_BYTES]
        self.array = inside.view(tensor.dtype).reshape(shape)

    def overrun(self) -> Array:
        """The offsets, from the output's start, of the guards' changed bytes."""
        before = np.flatnonzero(self._memory[:_GUARD_BYTES] != self._prefill) - _GUARD_BYTES
        after = np.flatnonzero(self._memory[-_GUARD_BYTES:] != self._prefill) + self.array.nbytes
        return np.concatenate([before, after])


@dataclass
class _Run:
    items: range
    guarded: list[_GuardedOutput]
    request: Request


def _kinds(items: Array) -> list[tuple[str, Shape]]:
    """The types and shapes that occur among a tensor's items."""
    if not is_ragged(items):
        return [(name_of(items.dtype), items.shape[1:])]
    return sorted({(name_of(item.dtype), item.shape) for item in items})


def _has_own_shape(shape: Shape, tensor: TensorInfo) -> bool:
    return shape == tensor.shape


def _match(
    side: str,
    stored: Named[Array],
    tensors: Named[TensorInfo],
    allows: Callable[[Shape, TensorInfo], bool],
) -> list[Array]:
    """By name where the names agree, since a compiler may reorder tensors; else by position."""
    by_name = sorted(set(stored.names)) == sorted(tensors.names)
    arrays = [stored[name] for name in tensors.names] if by_name else list(stored)
    if len(arrays) != len(tensors) or not all(
        dtype == tensor._type_name and allows(shape, tensor)
        for array, tensor in zip(arrays, tensors, strict=True)
        for dtype, shape in _kinds(array)
    ):
        have = [kind for array in arrays for kind in _kinds(array)[:4]]
        wanted = [(tensor._type_name, tensor._shown_shape) for tensor in tensors]
        raise InvalidArgumentError(f"the vectors' {side}s are {have}, and the model's are {wanted}")
    return arrays


def _rarest_byte(expected: list[Array]) -> int:
    """The prefill that a part left unwritten is least likely to pass with."""
    arrays = (each for items in expected for each in (items if is_ragged(items) else [items]))
    counts = np.zeros(SIGN_BIT, np.int64)
    for array in arrays:
        if array.dtype != STRING:
            counts += np.bincount(as_bytes(array) & (SIGN_BIT - 1), minlength=SIGN_BIT)
    # Not 0, which is what most faults leave behind.
    return int(np.argmin(counts[1:])) + 1


class _Replay:
    def __init__(self, package: Runnable, vectors: Vectors, tolerance: float) -> None:
        self.package, self.tolerance = package, tolerance
        self.inputs = _match("input", vectors.inputs, package.inputs, fits)
        self.has_own_shapes = not package.info.has_dynamic_outputs and all(
            _has_own_shape(shape, tensor)
            for array, tensor in zip(self.inputs, package.inputs, strict=True)
            for _, shape in _kinds(array)
        )
        allows = _has_own_shape if self.has_own_shapes else lambda shape, tensor: True
        self.expected = _match("output", vectors.outputs, package.outputs, allows)
        self.actual: list[list[Array]] = [[] for _ in self.expected]
        self.prefill = _rarest_byte(self.expected)
        guard = Flags.GUARD if "guard" in package.device.capabilities else Flags.NONE
        self.call = Call(package.info, flags=Flags.WAIT_FOR_ROOM | guard, prefill=self.prefill)
        self.mismatches: list[Mismatch] = []
        self.round_trips: list[float] = []
        self.verification = 0.0

    def start(self, items: range) -> _Run:
        inputs = [_batch_of(array, items) for array in self.inputs]
        model = self.package.info
        if model.has_dynamic_outputs or any(tensor.dtype == STRING for tensor in model.outputs):
            # The library must size strings, and results for which another shape is a finding.
            return _Run(items, [], self.package._submit(self.call, inputs))
        guarded = [
            _GuardedOutput(tensor, _batch_of(expected, items).shape, self.prefill)
            for tensor, expected in zip(self.package.outputs, self.expected, strict=True)
        ]
        out = [output.array for output in guarded]
        return _Run(items, guarded, self.package._submit(self.call, inputs, out))

    def finish(self, run: _Run) -> None:
        outputs = run.request.result()
        timing = run.request.timing
        self.round_trips.append((timing.completed or math.nan) - timing.submitted)
        start = time.perf_counter()
        for tensor, output in zip(self.package.outputs, outputs, strict=True):
            self.mismatches += self._check(tensor, output, run)
        self.verification += time.perf_counter() - start

    def _check(self, tensor: TensorInfo, output: Array, run: _Run) -> Iterator[Mismatch]:
        actual, expected = self.actual[tensor.index], self.expected[tensor.index]
        actual += np.split(output, len(run.items)) if len(run.items) > 1 else [output]
        for item in run.items:
            wanted = item_of(expected, item)
            found = compare(tensor.name, item, actual[item], wanted, self.tolerance, self.prefill)
            if found:
                yield found
        if run.guarded and (offsets := run.guarded[tensor.index].overrun()).size:
            yield Mismatch("overrun", tensor.name, run.items.start, int(offsets[0]), offsets.size)


def _batch_of(array: Array, items: range) -> Array:
    if len(items) == 1:
        return item_of(array, items.start)
    return np.asarray(np.concatenate(array[items.start : items.stop]))


def _local_path(name: str, path: PathLike) -> Path:
    return Path(os.fsdecode(path_bytes(name, path)))


def _dump(actual: Vectors, path: Path, source: Path | None) -> Path:
    """Replaces an earlier dump, unless that is the `source` of the vectors, and nothing else."""
    archive = actual._archive()
    with zipfile.ZipFile(archive, "a") as members:
        members.comment = _DUMP_MARK
    content = archive.getbuffer()
    is_source = source and path.exists() and path.samefile(source)
    if is_source or holds_other_data(path, b".*" + _DUMP_MARK):
        return Path(next(n for n in numbered_names(str(path)) if write_if_free(n, content)))
    write_file(path, content)
    return path


def verify(
    package: Package | EntryPoint,
    vectors: Vectors | PathLike,
    *,
    batch: int = 1,
    max_pending: int = 4,
    tolerance: float = 0,
    dump: PathLike | None = None,
) -> Report:
    """Runs `vectors` on `package`, from its initial state, and compares the results.

    An element may be off by `tolerance`, in the tensor's own units. If anything differs, the actual
    outputs are written to `dump` as test vectors, or beside it if a file other than an earlier dump
    is there.
    """
    source = None
    if not isinstance(vectors, Vectors):
        source = _local_path("vectors", vectors)
        vectors = Vectors.load(vectors)
    batch, max_pending = integer("batch", batch, 1), integer("max_pending", max_pending, 1)
    check_batch(as_runnable("package", package).info, min(batch, len(vectors)))
    dump_path = None if dump is None else _local_path("dump", dump)
    replay = _Replay(package, vectors, not_negative("tolerance", tolerance))
    if min(batch, len(vectors)) > 1 and not replay.has_own_shapes:
        raise InvalidArgumentError(
            "a batch needs vectors in the package's own shapes, and outputs that never change "
            "theirs: leave out batch=, or load the model with shapes="
        )
    package._package.reset_state()

    start, count = time.perf_counter(), len(vectors)
    pending: deque[_Run] = deque()
    for first in range(0, count, batch):
        if len(pending) == max_pending:
            replay.finish(pending.popleft())
        pending.append(replay.start(range(first, min(first + batch, count))))
    while pending:
        replay.finish(pending.popleft())
    rate = count / (time.perf_counter() - start)

    path = dump_path if replay.mismatches else None
    if path:
        inputs: Named[Array] = Named._of(replay.inputs, package.inputs.names)
        path = _dump(
            Vectors(inputs, Named._of(map(stack, replay.actual), package.outputs.names)),
            path,
            source,
        )
    round_trip = float(np.mean(replay.round_trips))
    return Report(count, tuple(replay.mismatches), round_trip, replay.verification, rate, path)
