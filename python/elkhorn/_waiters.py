"""Lets `concurrent.futures.wait` and `as_completed` watch a future that has no lock.

They lock each future's `_condition`, read its `_state`, and add a waiter to its `_waiters`. Ctrl-C
can stop them with the locks held, so here nothing is locked. Instead a thread goes on seeing the
state that it found, until it lets go, and its waiter hears of whatever happened in between.
"""

from collections.abc import Callable
from concurrent.futures._base import CANCELLED_AND_NOTIFIED, FINISHED, PENDING, Future
from threading import get_ident
from typing import Any
from weakref import ref

from ._wakeups import Event


def _state_of(future: Future[Any]) -> str:
    if not future.done():
        return PENDING
    return CANCELLED_AND_NOTIFIED if future.cancelled() else FINISHED


class Waiters:
    """Stands in for both the `_condition` and the `_waiters` of one future."""

    def __init__(self, future: Future[Any]) -> None:
        self._future: Callable[[], Any] = ref(future)
        self._found: dict[int, str] = {}  # by thread
        self._untold: dict[Any, bool] = {}  # whoever pops a waiter tells it

    def acquire(self) -> None:
        self._found[get_ident()] = _state_of(self._future())

    def release(self) -> None:
        self._found.pop(get_ident(), None)

    def __enter__(self) -> None:
        """Only `remove` is called inside, which is atomic."""

    def __exit__(self, *exception: object) -> None:
        pass

    @property
    def state(self) -> str:
        return self._found.get(get_ident()) or _state_of(self._future())

    def append(self, waiter: Any) -> None:
        if self.state != PENDING:
            return
        # Nobody waits on it or sets it yet.
        if not isinstance(waiter.event, Event):
            waiter.event = Event()
        self._untold[waiter] = True
        if self._future().done():
            self._tell(waiter)

    def remove(self, waiter: Any) -> None:
        self._untold.pop(waiter, None)

    def tell_all(self) -> None:
        """The future is done."""
        for waiter in self._untold.copy():
            self._tell(waiter)

    def _tell(self, waiter: Any) -> None:
        if not self._untold.pop(waiter, False):
            return
        future = self._future()
        if future.cancelled():
            waiter.add_cancelled(future)
        elif future._has_failed():
            waiter.add_exception(future)
        else:
            waiter.add_result(future)
