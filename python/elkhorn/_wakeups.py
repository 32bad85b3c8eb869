"""A condition variable and an event that are safe against Ctrl-C.

`threading.Condition` and `threading.Event` take their locks in Python code. A KeyboardInterrupt at
the wrong moment leaves one held, and the thread that would notify then blocks for ever.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue


class Wakeups:
    """A condition variable with no lock: change something, and then call `notify_all`."""

    def __init__(self) -> None:
        self._sleepers: set[SimpleQueue[None]] = set()

    def notify_all(self) -> None:
        for sleeper in self._sleepers.copy():
            sleeper.put(None)

    def wait_for(self, predicate: Callable[[], object], timeout: float | None = None) -> bool:
        """Whether `predicate` came true in time."""
        deadline = None if timeout is None else time.monotonic() + timeout
        sleeper: SimpleQueue[None] = SimpleQueue()
        try:
            self._sleepers.add(sleeper)
            while not predicate():
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    return False
                with suppress(Empty):
                    sleeper.get(timeout=left)
            return True
        finally:
            self._sleepers.discard(sleeper)


class Event(Wakeups):
    """What `concurrent.futures` uses of a `threading.Event`."""

    _is_set = False

    def set(self) -> None:
        self._is_set = True
        self.notify_all()

    def clear(self) -> None:
        self._is_set = False

    def wait(self, timeout: float | None = None) -> bool:
        return self.wait_for(lambda: self._is_set, timeout)
