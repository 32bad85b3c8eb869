"""Reads a video on a thread of its own, so that waits are bounded and Ctrl-C ends them.

FFmpeg's own timeouts cover neither name lookups nor Video4Linux, and it ignores signals.
"""

import errno
import queue
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import Any, TypeAlias

from ..._errors import file_error
from .frames import About, Frame, Frames

Reading: TypeAlias = Generator[About | Frame, None, None]
"""Yields the `About`, and then the frames."""
Reader: TypeAlias = Callable[[threading.Event], Reading]
"""Its argument is set once no more frames are wanted."""

# A source that has stalled is left to its daemon thread, which closes it when the read returns.
_STOP_SECONDS = 0.5


def _hand_over(read: Reader, items: queue.Queue[Any], stopped: threading.Event) -> None:
    """The last item is None, or the failure."""
    ending = None
    try:
        with closing(read(stopped)) as reading:
            for item in reading:
                if not stopped.is_set():
                    items.put(item)
                if stopped.is_set():
                    break
    except Exception as error:
        ending = error
    if not stopped.is_set():
        items.put(ending)


def _take_over(read: Reader, name: str, timeout: float | None) -> Generator[Any, None, None]:
    items: queue.Queue[Any] = queue.Queue(maxsize=1)
    stopped = threading.Event()
    thread = threading.Thread(
        target=_hand_over, args=(read, items, stopped), name="elkhorn-video", daemon=True
    )
    thread.start()
    try:
        while item := items.get(timeout=timeout and min(timeout, threading.TIMEOUT_MAX)):
            if isinstance(item, Exception):
                raise item
            yield item
    except queue.Empty:
        raise file_error(f"{name} sent no video for {timeout:g} s", errno.ETIMEDOUT) from None
    finally:
        stopped.set()
        with suppress(queue.Empty):
            items.get_nowait()  # The thread may be waiting for room.
        if thread is not threading.current_thread():
            thread.join(_STOP_SECONDS)


def read_on_thread(read: Reader, name: str, timeout: float | None) -> tuple[About, Frames]:
    items = _take_over(read, name, timeout)
    return next(items), items
