"""A submitted request, as a future."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from . import _core
from ._arrays import Outputs
from ._errors import ClosedError, not_picklable
from ._timing import Timing, read_timing

if TYPE_CHECKING:
    from ._package import Package


class Request(Future[Outputs]):
    """One submission, from `Package.submit`. It can also be awaited."""

    def __init__(
        self, package: Package, native: _core.Request, present: Callable[[], Outputs], tag: Any
    ) -> None:
        super().__init__()
        self.package: Package = package
        self.tag: Any = tag
        """What `submit` was given."""
        self._native = native
        self._present = present
        self._process = os.getpid()
        self._cancelling = threading.RLock()
        self._waiters_told = False
        native.submit(self._complete)

    def _complete(self) -> None:
        self._native.drop_inputs()
        try:
            self._native.result()
            outputs = self._present()
        except CancelledError:
            self._mark_cancelled()
        except Exception as error:
            # Its traceback would tie this request, and so its device, into a cycle.
            self.set_exception(error.with_traceback(None))
        else:
            self.set_result(outputs)

    def _mark_cancelled(self) -> None:
        super().cancel()
        # Without this, `wait` and `as_completed` never see the cancellation. It must happen once,
        # and before `cancel` returns, though the dispatcher comes here too.
        with self._cancelling:
            if not self._waiters_told:
                self._waiters_told = True
                self.set_running_or_notify_cancel()

    def _check_may_wait(self, timeout: float | None) -> None:
        if self.done():
            return
        if self._process != os.getpid():
            raise ClosedError("the request was submitted before this process was forked")
        if timeout != 0:
            _core.refuse_if_nested()

    def result(self, timeout: float | None = None) -> Outputs:
        """The outputs. `timeout` only stops the waiting: the request goes on."""
        self._check_may_wait(timeout)
        try:
            return super().result(timeout)
        finally:
            del self  # an error's traceback holds this frame, and the request holds the error

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._check_may_wait(timeout)
        return super().exception(timeout)

    def cancel(self) -> bool:
        """Succeeds only while the request is queued."""
        cancelled = self._native.cancel()
        if cancelled:
            self._mark_cancelled()
        return cancelled

    def running(self) -> bool:
        return self.state == "active"

    @property
    def state(self) -> Literal["queued", "active", "done"]:
        if self.done():
            return "done"
        return "active" if self._native.state() else "queued"

    @property
    def id(self) -> int:
        """Unique in the process."""
        return self._native.id()

    @property
    def timing(self) -> Timing:
        return read_timing(self._native, self.package.plan)

    def __await__(self) -> Generator[Any, None, Outputs]:
        import asyncio

        self._check_may_wait(timeout=0)
        return asyncio.wrap_future(self).__await__()

    def __reduce__(self) -> NoReturn:
        raise not_picklable(self, "send its result instead")

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else self.state
        return f"<elkhorn.Request {self.id} on {self.package.device.uri}: {state}>"


Request.__module__ = "elkhorn"
