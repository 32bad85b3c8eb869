"""A submitted request, as a future."""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from . import _core
from ._arrays import Arrays, Outputs
from ._description import PlanEntry
from ._dispatcher import report_failed_callback
from ._errors import CANCELLED, Error, not_picklable
from ._timing import Timing, read_timing
from ._waiters import Waiters

if TYPE_CHECKING:
    from ._package import Package

_FOREVER_NS = 2**63 - 1


def _nanoseconds(timeout: float) -> int:
    return int(min(max(timeout * 1e9, 0), _FOREVER_NS))


class Request(Future[Outputs]):
    """One submission, from `Package.submit`. It can also be awaited."""

    # The C library knows how it stands, so it has none of a Future's own state, and no lock that
    # Ctrl-C could leave held. Where threads race, one atomic operation on a dict picks the winner.

    def __init__(
        self,
        package: Package,
        plan: tuple[PlanEntry, ...],
        native: _core.Request,
        convert: Callable[[Arrays], Outputs],
        tag: Any,
    ) -> None:
        self.package: Package = package
        self.tag: Any = tag
        """What `submit` was given."""
        self._native = native
        self._plan = plan
        self._convert = convert
        self._seen_done = False
        self._callbacks: dict[object, Callable[[Request], object]] = {}
        self._made: dict[str, Any] = {}  # the "outcome" and the "waiters", once asked for

    def _submit(self) -> None:
        self._native.submit(self.package._dispatcher.mailbox, self._complete)

    def _complete(self) -> None:
        """On the dispatcher."""
        self._seen_done = True
        self._native.drop_inputs()
        if waiters := self._made.get("waiters"):
            waiters.tell_all()
        for key in self._callbacks.copy():
            self._call_back(key)

    def _call_back(self, key: object) -> None:
        if (callback := self._callbacks.pop(key, None)) is not None:
            try:
                callback(self)
            except Exception:
                report_failed_callback()

    def add_done_callback(self, fn: Callable[[Request], object]) -> None:
        key = object()
        self._callbacks[key] = fn
        if self.done():
            self._call_back(key)

    def _outcome(self, timeout: float | None) -> Outputs | Exception:
        if not self._seen_done and timeout != 0:
            # Even if it has just completed, so that this mistake does not fail only now and then.
            _core.refuse_if_nested()
        if not self._native.wait(_FOREVER_NS if timeout is None else _nanoseconds(timeout)):
            raise TimeoutError
        if self.cancelled():
            raise CancelledError
        outcome: Outputs | Exception | None = self._made.get("outcome")
        if outcome is None:
            try:
                outcome = self._convert(self._native.result())
            except (Error, MemoryError) as error:
                # Its traceback would tie this request, and so its device, into a cycle.
                outcome = error.with_traceback(None)
            outcome = self._made.setdefault("outcome", outcome)
        return outcome

    def result(self, timeout: float | None = None) -> Outputs:
        """The outputs. `timeout` only stops the waiting: the request goes on."""
        outcome = self._outcome(timeout)
        if not isinstance(outcome, Exception):
            return outcome
        try:
            raise outcome
        finally:
            del self, outcome  # the traceback holds this frame, and the request holds the error

    def exception(self, timeout: float | None = None) -> BaseException | None:
        outcome = self._outcome(timeout)
        return outcome if isinstance(outcome, Exception) else None

    def cancel(self) -> bool:
        """Succeeds only while the request is queued."""
        return self._native.cancel() and self.done()

    def cancelled(self) -> bool:
        return self.done() and self._native.outcome() == CANCELLED

    def done(self) -> bool:
        if self._native.outcome() is not None:
            self._seen_done = True
        return self._seen_done

    def _has_failed(self) -> bool:
        """Unlike `exception`, it does not make the outputs, which is for the caller's thread."""
        return bool(self._native.outcome())

    def running(self) -> bool:
        return self.state == "active"

    @property
    def state(self) -> Literal["queued", "active", "done"]:
        if self.done():
            return "done"
        return "queued" if self._native.state() == _core.request_states["queued"] else "active"

    @property
    def _waiters(self) -> Any:  # type: ignore[override]
        return self._made.get("waiters") or self._made.setdefault("waiters", Waiters(self))

    _condition = _waiters

    @property
    def _state(self) -> Any:  # type: ignore[override]
        return self._waiters.state

    # From Python 3.15, asyncio reads these two of a finished future, and calls no method.

    @property
    def _result(self) -> Any:  # type: ignore[override]
        return None if self.exception(0) else self.result(0)

    @property
    def _exception(self) -> Any:  # type: ignore[override]
        return self.exception(0)

    @property
    def id(self) -> int:
        """Unique in the process."""
        return self._native.id()

    @property
    def timing(self) -> Timing:
        return read_timing(self._native, self._plan)

    def __await__(self) -> Generator[Any, None, Outputs]:
        import asyncio

        self._native.wait(0)  # which raises in a forked child
        try:
            return (yield from asyncio.wrap_future(self).__await__())
        except asyncio.CancelledError:
            if self.package.stateful:
                self._native.retract()
            raise
        finally:
            del self  # as in `result`

    def __reduce__(self) -> NoReturn:
        raise not_picklable(self, "send its result instead")

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else self.state
        return f"<elkhorn.Request {self.id} on {self.package.device.uri}: {state}>"


Request.__module__ = "elkhorn"
