"""What devices and packages share: they are open until closed, and belong to one process."""

from types import TracebackType
from typing import NoReturn, Self

from . import _core
from ._dispatcher import dispatcher
from ._errors import not_picklable

# elk_stop_mode.
_DRAIN, _CANCEL, _ABORT = range(3)

# How long a signal may have to wait for its handler.
_WAIT_SLICE_NS = 50_000_000


class Handle:
    _native: _core.Device | _core.Package

    @property
    def is_open(self) -> bool:
        return self._native.is_open()

    def close(self, cancel: bool = False) -> None:
        """Waits for the pending requests or, with `cancel`, only for the active ones. Then it
        unloads the package, or all of a device handle's; the last handle releases the hardware."""
        try:
            while not self._native.stop(_CANCEL if cancel else _DRAIN, _WAIT_SLICE_NS):
                pass
        except BaseException:
            self._abort()
            raise
        finally:
            self._release()
            dispatcher.flush()

    def _abort(self) -> None:
        """Gives up on every pending request, so that a close has little to wait for."""
        self._native.stop(_ABORT, 0)

    def _release(self) -> None:
        self._native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._abort()
        self.close()

    def __reduce__(self) -> NoReturn:
        raise not_picklable(self, "open the device and load the model in each process")
