"""Replays test vectors into prefilled outputs that have guard areas around them."""

import math
import os
import time
import zipfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._arguments import PathLike, instance, integer, not_negative, path_bytes
from .._arrays import Array, batch_shape, check_batch
from .._call import Call, Flags
from .._description import Named, TensorInfo
from .._errors import InvalidArgumentError
from .._package import Package
from .._request import Request
from .._saving import holds_other_data, numbered_names, write_file, write_if_free
from ._report import SIGN_BIT, Mismatch, Report, as_bytes, compare
from ._vectors import Vectors

_GUARD_BYTES = 256

# The archive's comment, which tells a dump from the vectors that a user recorded.
_DUMP_MARK = b"actual outputs, dumped by elkhorn"


class _GuardedOutput:
    def __init__(self, tensor: TensorInfo, items: int, prefill: int) -> None:
        self._prefill = prefill
        self._memory = np.full(items * tensor.nbytes + 2 * _GUARD_BYTES, prefill, np.uint8)
        inside = self._memory[_GUARD_BYTES:-_GUARD_BYTES]
        self.array = inside.view(tensor.dtype).reshape(batch_shape(tensor, items))

    def overrun(self) -> Array:
        """The offsets, from the output's start, of the guards' changed bytes."""
        before = np.flatnonzero(self._memory[:_GUARD_BYTES] != self._prefill) - _GUARD_BYTES
        after = np.flatnonzero(self._memory[-_GUARD_BYTES:] != self._prefill) + self.array.nbytes
        return np.concatenate([before, after])


@dataclass
class _Run:
    items: range
    outputs: list[_GuardedOutput]
    request: Request


def _match(side: str, stored: Named[Array], tensors: Named[TensorInfo]) -> list[Array]:
    """By name where the names agree, since a compiler may reorder tensors; else by position."""
    by_name = sorted(set(stored.names)) == sorted(tensors.names)
    arrays = [stored[name] for name in tensors.names] if by_name else list(stored)
    have = [(str(array.dtype), array.shape[1:]) for array in arrays]
    wanted = [(str(tensor.dtype), tensor.shape) for tensor in tensors]
    if have != wanted:
        raise InvalidArgumentError(f"the vectors' {side}s are {have}, and the model's are {wanted}")
    return arrays


def _rarest_byte(expected: list[Array]) -> int:
    """The prefill that a part left unwritten is least likely to pass with."""
    counts = sum(np.bincount(as_bytes(array) & (SIGN_BIT - 1), minlength=128) for array in expected)
    # Not 0, which is what most faults leave behind.
    return int(np.argmin(np.asarray(counts)[1:])) + 1


class _Replay:
    def __init__(self, package: Package, vectors: Vectors, tolerance: float) -> None:
        self.package, self.tolerance = package, tolerance
        self.inputs = _match("input", vectors.inputs, package.inputs)
        self.expected = _match("output", vectors.outputs, package.outputs)
        self.actual = [np.zeros_like(array) for array in self.expected]
        self.prefill = _rarest_byte(self.expected)
        guard = Flags.GUARD if "guard" in package.device.capabilities else Flags.NONE
        self.call = Call(package.info, flags=Flags.WAIT_FOR_ROOM | guard, prefill=self.prefill)
        self.mismatches: list[Mismatch] = []
        self.round_trips: list[float] = []
        self.verification = 0.0

    def start(self, items: range) -> _Run:
        outputs = [_GuardedOutput(t, len(items), self.prefill) for t in self.package.outputs]
        inputs = [
            array[items.start]
            if len(items) == 1
            else np.concatenate(array[items.start : items.stop])
            for array in self.inputs
        ]
        return _Run(
            items, outputs, self.package._submit(self.call, inputs, [o.array for o in outputs])
        )

    def finish(self, run: _Run) -> None:
        run.request.result()
        timing = run.request.timing
        self.round_trips.append((timing.completed or math.nan) - timing.submitted)
        start = time.perf_counter()
        for tensor, output in zip(self.package.outputs, run.outputs, strict=True):
            self.mismatches += self._check(tensor, output, run.items)
        self.verification += time.perf_counter() - start

    def _check(
        self, tensor: TensorInfo, output: _GuardedOutput, items: range
    ) -> Iterator[Mismatch]:
        actual, expected = self.actual[tensor.index], self.expected[tensor.index]
        actual[items.start : items.stop] = output.array.reshape(len(items), *tensor.shape)
        for item in items:
            found = compare(
                tensor.name, item, actual[item], expected[item], self.tolerance, self.prefill
            )
            if found:
                yield found
        if (offsets := output.overrun()).size:
            yield Mismatch("overrun", tensor.name, items.start, int(offsets[0]), offsets.size)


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
    package: Package,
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
    check_batch(instance("package", package, Package).info, min(batch, len(vectors)))
    dump_path = None if dump is None else _local_path("dump", dump)
    replay = _Replay(package, vectors, not_negative("tolerance", tolerance))
    package.reset_state()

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
        path = _dump(Vectors(inputs, Named._of(replay.actual, package.outputs.names)), path, source)
    round_trip = float(np.mean(replay.round_trips))
    return Report(count, tuple(replay.mismatches), round_trip, replay.verification, rate, path)
