"""Lets Ctrl-C, SIGTERM and SIGHUP end `elkhorn run` between two writes to a video."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Stopped(KeyboardInterrupt):
    """The library cleans up after this as it does after Ctrl-C."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number  # As a shell reports a signal.


class Signals:
    def __init__(self) -> None:
        self._is_deferring = False
        self._pending = 0

    def _handle(self, number: int, _: object) -> None:
        if not self._is_deferring:
            raise Stopped(number)
        self._pending = number

    @contextmanager
    def handled(self) -> Iterator[None]:
        """A signal that is ignored, as under nohup, stays so."""
        with ExitStack() as restoring:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                        usual = signal.signal(number, self._handle)
                        restoring.callback(signal.signal, number, usual)
            yield

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        if self._pending:
            number, self._pending = self._pending, 0
            raise Stopped(number)
