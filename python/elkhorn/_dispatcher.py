"""The one thread that completes futures, runs callbacks and passes on the library's log."""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakValueDictionary

from . import _core
from ._arguments import integer
from ._errors import ClosedError

# How long a close or an exit waits for users' callbacks that were due before it.
_CALLBACK_PATIENCE = 10.0


class Listener(Protocol):
    def _handle_event(
        self, kind: int, status: int, message: str, celsius: float, package_id: int
    ) -> None: ...
    def _abort(self) -> None: ...
    def _release(self) -> None: ...


class Dispatcher:
    def __init__(self) -> None:
        self.devices: WeakValueDictionary[int, Listener] = WeakValueDictionary()
        self._start_afresh()

    def _start_afresh(self) -> None:
        """A forked child has one thread, which is now its main one."""
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stopping = False
        _core.set_main_thread(threading.main_thread().ident or 0)

    def start(self) -> None:
        with self._lock:
            if self._thread is None:
                self._stopping = False
                thread = threading.Thread(target=self._run, name="elkhorn-dispatcher", daemon=True)
                thread.start()
                self._thread = thread

    def flush(self) -> None:
        """Waits until what has been posted so far has been handled."""
        if self._thread not in (None, threading.current_thread()) and not sys.is_finalizing():
            handled = threading.Event()
            _core.post(handled.set)
            handled.wait(_CALLBACK_PATIENCE)

    def _run(self) -> None:
        while not self._stopping:
            # In a call of its own, so that no variable keeps a request alive during the wait.
            self._handle_all(_core.next_notices())

    def _handle_all(self, notices: list[tuple[Any, ...]]) -> None:
        handlers: dict[str, Callable[..., object]] = {
            "call": lambda subject: subject(),
            "log": _log,
            "event": self._pass_on_event,
        }
        for kind, *details in notices:
            try:
                handlers[kind](*details)
            except BaseException:
                import logging

                logging.getLogger("elkhorn").exception("a callback failed")

    def _pass_on_event(self, key: int, *event: Any) -> None:
        if device := self.devices.get(key):
            device._handle_event(*event)

    def _shut_down(self) -> None:
        _end_daemons_quietly()
        # Newest first, so that what is built on other devices goes before they do.
        references = reversed(self.devices.valuerefs())
        devices = [device for reference in references if (device := reference())]
        for device in devices:
            device._abort()
        for device in devices:
            device._release()
        if thread := self._thread:
            _core.post(lambda: setattr(self, "_stopping", True))
            thread.join(_CALLBACK_PATIENCE)
            self._thread = None


def _end_daemons_quietly() -> None:
    """The exit takes their work away, and printing that could abort the interpreter: it may stop
    a daemon thread that holds the lock of `sys.stderr`."""
    report = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        from concurrent.futures import CancelledError

        if not isinstance(failure.exc_value, ClosedError | CancelledError):
            report(failure)

    threading.excepthook = hook


def _log(level: int, message: str) -> None:
    import logging

    names = (logging.ERROR, logging.WARNING, logging.INFO, logging.INFO, logging.INFO)
    logging.getLogger("elkhorn").log(
        names[level] if level < len(names) else logging.DEBUG, "%s", message
    )


def set_verbosity(verbosity: int) -> None:
    """How much the C library tells the logger "elkhorn": 0 is errors only, and 10 everything."""
    _core.set_verbosity(integer("verbosity", verbosity, 0, 10))
    dispatcher.start()


dispatcher = Dispatcher()
os.register_at_fork(after_in_child=dispatcher._start_afresh)
atexit.register(dispatcher._shut_down)
