"""The threads that run users' callbacks: one for each device handle, and one for the log.

With a thread of its own, a device is never held up by another's slow callback.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _core
from ._arguments import integer

# How long a close or an exit waits for users' callbacks that were due before it.
CALLBACK_PATIENCE = 10.0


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

    names = (logging.ERROR, logging.WARNING, logging.INFO, logging.INFO, logging.INFO)
    logging.getLogger("elkhorn").log(
        names[level] if level < len(names) else logging.DEBUG, "%s", message
    )


class _LogDispatcher(Dispatcher):
    def __init__(self) -> None:
        super().__init__(_core.log_mailbox, _log)
        self.start_afresh()

    def start_afresh(self) -> None:
        """A forked child has one thread, which is now its main one."""
        self._starting = threading.RLock()
        self._is_started, self._overdue = False, None
        _core.set_main_thread(threading.main_thread().ident or 0)

    def start(self) -> None:
        with self._starting:
            super().start()


log_dispatcher = _LogDispatcher()
os.register_at_fork(after_in_child=log_dispatcher.start_afresh)


def flush(*dispatchers: Dispatcher) -> None:
    """Waits for what these and the log have been given so far, with one limit for all."""
    deadline = time.monotonic() + CALLBACK_PATIENCE
    for dispatcher in (*dispatchers, log_dispatcher):
        dispatcher.flush(deadline)


def set_verbosity(verbosity: int) -> None:
    """How much the C library tells the logger "elkhorn": 0 is errors only, and 10 everything."""
    _core.set_verbosity(integer("verbosity", verbosity, 0, 10))
    log_dispatcher.start()
