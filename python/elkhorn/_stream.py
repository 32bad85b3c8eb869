"""`Package.map`: runs frames in order, with a bounded number in flight."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _core
from ._arrays import Inputs, Outputs
from ._call import Call

if TYPE_CHECKING:
    from ._runnable import Runnable

_DONE = _core.request_states["done"]


def stream(package: "Runnable", call: Call, frames: Iterator[Inputs]) -> Iterator[Outputs]:
    return (_one_by_one if package.stateful else _reading_ahead)(package, call, frames)


def _one_by_one(package: "Runnable", call: Call, frames: Iterator[Inputs]) -> Iterator[Outputs]:
    """A frame that ran ahead would change the state, though the caller may never ask for it."""
    for frame in frames:
        yield package._run(call, frame)


def _reading_ahead(package: "Runnable", call: Call, frames: Iterator[Inputs]) -> Iterator[Outputs]:
    # What the device holds, as much again behind it, and the one that the caller is looking at.
    window = 2 * package.device._native.capacity() + 1
    pending: deque[_core.Request] = deque()

    def take_oldest() -> Outputs:
        arrays = pending[0].result()
        pending.popleft()
        return call.outputs(arrays)

    failure = None
    try:
        while True:
            try:
                request = package._native.prepare(*call.arguments(next(frames)))
                request.submit()
            except StopIteration:
                break
            except Exception as error:
                # The frames before a bad one still get their results.
                failure = error
                break
            pending.append(request)
            while pending and (len(pending) >= window or pending[0].state() == _DONE):
                yield take_oldest()
        while pending:
            yield take_oldest()
        if failure:
            raise failure
    finally:
        failure = None  # whose traceback holds this frame, and so the package
        for request in reversed(pending):
            request.abort()
