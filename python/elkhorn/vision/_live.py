"""Keeps up with a camera, by working only on its newest frames."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from .._wakeups import Wakeups

_Item = TypeVar("_Item")
_Context = TypeVar("_Context")

# A camera that has stalled cannot be interrupted, and is then left to its daemon thread.
_STOP_SECONDS = 2.0
_STOP_SECONDS_AFTER_CTRL_C = 0.25


class _Newest(Generic[_Item]):
    """Reads an iterable on a thread of its own, and holds only the last item for one taker."""

    def __init__(self, items: Iterable[_Item]) -> None:
        self._changed = Wakeups()
        self._slot: deque[_Item] = deque(maxlen=1)
        self._ended = False
        self.stopped = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(
            target=self._read, args=(iter(items),), name="elkhorn-vision", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def _read(self, items: Iterator[_Item]) -> None:
        try:
            for item in items:
                if self.stopped:
                    break
                self._slot.append(item)
                self.wake()
        except BaseException as error:
            self._failure = error
        self._ended = True
        self.wake()

    def take(self, unless: Callable[[], bool] = bool) -> list[_Item]:
        """Waits for an item. Gives none at the end, or once `wake` finds `unless` true."""
        self.wait_for(lambda: self._slot or self._ended or unless())
        return [self._slot.pop()] if self._slot and not self.stopped else []

    def wait_for(self, predicate: Callable[[], object]) -> None:
        """Waits until `wake` finds `predicate` true, or until `stop`."""
        self._changed.wait_for(lambda: self.stopped or predicate())

    def wake(self, _: object = None) -> None:
        self._changed.notify_all()

    def raise_failure(self) -> None:
        if self._failure and not self.stopped:
            raise self._failure

    def stop(self) -> None:
        self.stopped = True
        self.wake()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(seconds)


def _completed(
    frames: _Newest[_Item], submit: Callable[[_Item], tuple[Future[Any], _Context]], window: int
) -> Iterator[tuple[Any, _Context]]:
    pending: deque[tuple[Future[Any], _Context]] = deque()

    def oldest_is_done() -> bool:
        return bool(pending) and pending[0][0].done()

    try:
        while True:
            taken = frames.take(unless=oldest_is_done) if len(pending) < window else []
            if taken:
                pending.append(submit(taken[0]))
                pending[-1][0].add_done_callback(frames.wake)
            if not pending:
                break
            if not taken or oldest_is_done():
                frames.wait_for(oldest_is_done)
                if frames.stopped:
                    break
                request, context = pending.popleft()
                yield request.result(), context
        frames.raise_failure()
    finally:
        for request, _ in pending:
            request.cancel()


def newest_outputs(
    frames: Iterable[_Item], submit: Callable[[_Item], tuple[Future[Any], _Context]], window: int
) -> Generator[tuple[Any, _Context], None, None]:
    """Yields what requests give, in order, with at most `window` of them under way.

    One thread drains the camera and another feeds the device, so that a slow device skips frames
    and a slow caller skips outputs. Neither ever works through a backlog.
    """
    camera = _Newest(frames)
    outputs = _Newest(_completed(camera, submit, window))
    patience = _STOP_SECONDS
    try:
        camera.start()
        outputs.start()
        while taken := outputs.take():
            yield taken[0]
        outputs.raise_failure()
    except KeyboardInterrupt:
        patience = _STOP_SECONDS_AFTER_CTRL_C
        raise
    finally:
        outputs.stop()
        camera.stop()
        outputs.join(patience)
        # The caller may release the camera next, which must not happen in the middle of a read.
        camera.join(patience)
