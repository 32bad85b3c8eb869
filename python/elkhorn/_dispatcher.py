"""The threads that run users' callbacks: one for each device handle, and one for the log.

With a thread of its own, a device is never held up by another's slow callback.
"""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _core, _posix
from ._arguments import integer

# How long a close or an exit waits for users' callbacks that were due before it.
CALLBACK_TIMEOUT = 10.0


class Dispatcher:
    """Calls what is posted to `mailbox`, and passes its events or messages to `handle`."""

    def __init__(self, mailbox: _core.Mailbox, handle: Callable[..., object]) -> None:
        self.mailbox = mailbox
        self._handle = handle
        self._is_started = False
        self._overdue: threading.Lock | None = None  # of a flush that gave up

    def start(self) -> None:
        if not self._is_started:
            threading.Thread(target=self._run, name="elkhorn-dispatcher", daemon=True).start()
            self._is_started = True

    def flush(self, deadline: float) -> None:
        """Waits until what has been posted so far has been handled, or until `deadline` on the
        monotonic clock. It waits only once for a callback that is stuck."""
        is_stuck = self._overdue is not None and self._overdue.locked()
        if not self._is_started or is_stuck or _core.on_dispatcher() or sys.is_finalizing():
            return
        # Ctrl-C could leave the lock inside an Event held.
        unhandled = threading.Lock()
        unhandled.acquire()
        timeout = max(deadline - time.monotonic(), 0)
        if self.mailbox.post(unhandled.release) and not unhandled.acquire(timeout=timeout):
            self._overdue = unhandled

    def _run(self) -> None:
        # In a call of its own, so that no variable keeps a request alive during the wait.
        while self._handle_all(self.mailbox.take()):
            pass

    def _handle_all(self, notices: list[tuple[Any, ...]] | None) -> bool:
        for kind, *details in notices or ():
            try:
                if kind == "call":
                    details[0]()
                else:
                    self._handle(*details)
            except BaseException:
                report_failed_callback()
        return notices is not None


def report_failed_callback() -> None:
    import logging

    logging.getLogger("elkhorn").exception("a callback failed")


def _log(level: int, message: str) -> None:
    import logging

    name = next((name for name, own in _core.log_levels.items() if level <= own), "debug")
    logging.getLogger("elkhorn").log(getattr(logging, name.upper()), "%s", message)


class _LogDispatcher(Dispatcher):
    def __init__(self) -> None:
        super().__init__(_core.log_mailbox, _log)
        self.reset()

    def reset(self) -> None:
        """A forked child has one thread, which is now its main one."""
        self._starting = threading.RLock()
        self._is_started, self._overdue = False, None
        _core.set_main_thread(threading.main_thread().ident or 0)

    def start(self) -> None:
        with self._starting:
            super().start()


log_dispatcher = _LogDispatcher()
_posix.call_in_forked_child(log_dispatcher.reset)


def flush(*dispatchers: Dispatcher) -> None:
    """Waits for what these and the log have been given so far, with one limit for all."""
    deadline = time.monotonic() + CALLBACK_TIMEOUT
    for dispatcher in (*dispatchers, log_dispatcher):
        dispatcher.flush(deadline)


def set_verbosity(verbosity: int) -> None:
    """How much the C library tells the logger "elkhorn": 0 is errors only, and 10 everything."""
    _core.set_verbosity(integer("verbosity", verbosity, 0, 10))
    log_dispatcher.start()
