"""Shares out an amount of memory, so that large requests cannot use it all or block small ones."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._refusal import busy


class Budget:
    """The first `free` units of each request are not counted."""

    def __init__(self, total: int, free: int, when_spent: str) -> None:
        self._left, self._free, self._when_spent = total, free, when_spent
        self._returned = threading.Condition()

    @contextmanager
    def share(self) -> Iterator[Callable[[int, float], None]]:
        """Gives a function that grows the share to a size, waiting up to some seconds for room."""
        held = 0

        def grow_to(size: int, seconds: float) -> None:
            nonlocal held
            if (more := size - self._free - held) > 0:
                with self._returned:
                    if not self._returned.wait_for(lambda: more <= self._left, seconds):
                        raise busy(self._when_spent)
                    self._left -= more
                    held += more

        try:
            yield grow_to
        finally:
            if held:
                with self._returned:
                    self._left += held
                    self._returned.notify_all()
