"""Runs the pictures of HTTP requests on threads, so that none holds up the other connections."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from starlette.requests import Request

from .._errors import DeadlineExceededError
from ..vision import Result
from ._budget import Budget
from ._metrics import Metrics
from ._models import ServedModel
from ._pictures import PictureReader
from ._refusal import too_many_waiting
from ._settings import Limits

_FREE_PIXELS = 1 << 20
_TOO_LATE = "its time ran out before it reached the device (--max-run-seconds)"


class Times(NamedTuple):
    """In seconds."""

    inference: float
    whole: float


@dataclass
class Job:
    served: ServedModel
    file: bytes
    threshold: float | None
    render: Callable[[Result[Any], Times], bytes]
    is_abandoned: bool = False


class Workers:
    def __init__(self, device_capacity: int, metrics: Metrics, limits: Limits) -> None:
        self._metrics, self._limits = metrics, limits
        self._threads = ThreadPoolExecutor(limits.max_pending, "elkhorn-http")
        self._pending = 0
        # Enough to keep the device busy. The rest wait here, where they delay no frame of Frigate.
        self._turns = threading.Semaphore(device_capacity + 1)
        self._pixels = Budget(
            limits.max_pixels, _FREE_PIXELS, "other large pictures fill the memory (--max-pixels)"
        )
        self._reader = PictureReader(limits.max_pixels)

    async def run(self, request: Request, job: Job) -> bytes:
        if self._pending >= self._limits.max_pending:
            raise too_many_waiting(self._pending)
        self._pending += 1
        job.served.last_used = time.monotonic()
        tracker = self._metrics.start(job.served.name, "http")
        watcher = asyncio.create_task(_notice_disconnect(request, job))
        try:
            reply = await asyncio.get_running_loop().run_in_executor(self._threads, self._work, job)
        except BaseException as error:
            tracker.end(error)
            raise
        finally:
            self._pending -= 1
            watcher.cancel()
        tracker.end(None if reply and not job.is_abandoned else CancelledError())
        return reply

    def _work(self, job: Job) -> bytes:
        """Empty if the client has gone, or the gateway stops."""
        started, model = time.monotonic(), job.served.model

        def seconds_left() -> float:
            if (left := started + self._limits.max_run_seconds - time.monotonic()) <= 0:
                raise DeadlineExceededError(_TOO_LATE)
            return left

        with self._pixels.share() as reserve, suppress(CancelledError):
            reserve(self._reader.count_pixels(job.file), seconds_left())
            if job.is_abandoned:
                return b""
            values, place = model.prepare(self._reader.decode(job.file))
            if not self._turns.acquire(timeout=seconds_left()):
                raise DeadlineExceededError(_TOO_LATE)
            try:
                if job.is_abandoned:
                    return b""
                submitted = time.monotonic()
                request = model.start(values, seconds_left())
                request.exception()
            finally:
                self._turns.release()
            inference = time.monotonic() - submitted
            found = model.finish(request, place, job.threshold)
            return job.render(found, Times(inference, time.monotonic() - started))
        return b""


async def _notice_disconnect(request: Request, job: Job) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    job.is_abandoned = True
