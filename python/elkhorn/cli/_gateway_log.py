"""The gateway's log: one line for each event, with no flood when an event repeats."""

import logging
import sys
import time
from collections import Counter

from . import _terminal

_WINDOW_SECONDS = 10
_MOST_REPEATS = 20


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._window_ends = 0.0
        self._repeats: Counter[tuple[str, int]] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        if (now := time.monotonic()) > self._window_ends:
            self._window_ends = now + _WINDOW_SECONDS
            self._repeats.clear()
        self._repeats[kind := (record.pathname, record.lineno)] += 1
        if self._repeats[kind] > _MOST_REPEATS:
            return
        line = record.getMessage()
        if record.exc_info:
            line += f": {record.exc_info[1]!r}"
        if self._repeats[kind] == _MOST_REPEATS:
            line += f" (for up to {_WINDOW_SECONDS} s, more such lines are left out)"
        level = "warning: " if record.levelno >= logging.WARNING else ""
        try:
            sys.stderr.write(f"elkhorn: {level}{_terminal.plain(line)}\n")
        except OSError:
            self.handleError(record)  # A full disk or a closed pipe must not fail a request.


def start_logging() -> None:
    logging.getLogger().addHandler(_Lines())
    logging.getLogger("elkhorn.gateway").setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # Its errors are refusals.
