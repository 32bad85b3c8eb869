"""The gateway's log: a line for each event, which neither floods nor ever holds up a request."""

import logging
import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import _terminal

_WINDOW_SECONDS = 10
_MOST_REPEATS = 3
_MOST_OF_A_KIND = 50
_MOST_UNREAD_LINES = 1000
_FLUSH_SECONDS = 1


class _Lines(logging.Handler):
    def __init__(self, lines: queue.Queue[str]) -> None:
        super().__init__()
        self._lines = lines
        self._window_ends = 0.0
        self._counts: Counter[object] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        if (now := time.monotonic()) > self._window_ends:
            self._window_ends = now + _WINDOW_SECONDS
            self._counts.clear()
        line, kind = record.getMessage(), (record.pathname, record.lineno)
        if record.exc_info:
            line += f": {record.exc_info[1]!r}"
        room = min(_MOST_REPEATS - self._counts[line], _MOST_OF_A_KIND - self._counts[kind])
        if not room or self._lines.qsize() >= _MOST_UNREAD_LINES:
            return
        self._counts.update((line, kind))
        if room == 1:
            line += f" (for up to {_WINDOW_SECONDS} s, more such lines are left out)"
        level = "warning: " if record.levelno >= logging.WARNING else ""
        self._lines.put(f"elkhorn: {level}{_terminal.plain(line)}\n")


def _write(lines: queue.Queue[str]) -> None:
    """Not through `sys.stderr`, whose lock a blocked thread would hold as Python exits."""
    while line := lines.get():
        with suppress(OSError):
            os.write(2, line.encode())


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    lines: queue.Queue[str] = queue.Queue()
    writer = threading.Thread(target=_write, args=(lines,), name="elkhorn-log", daemon=True)
    writer.start()
    logging.getLogger().addHandler(handler := _Lines(lines))
    logging.getLogger("elkhorn.gateway").setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # Its errors are refusals.
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        lines.put("")
        writer.join(_FLUSH_SECONDS)
