"""The base class of `Device` and `Package`: closing, `with` blocks, and no pickling."""

from types import TracebackType
from typing import NoReturn, Self

from . import _core
from ._dispatcher import Dispatcher, flush
from ._errors import not_picklable

# After Ctrl-C, how long a close gets before it is left to finish in the background.
_INTERRUPTED_CLOSE_NS = 200_000_000


class Handle:
    _native: _core.Device | _core.Package
    _dispatcher: Dispatcher

    @property
    def is_open(self) -> bool:
        return self._native.is_open()

    def close(self, cancel: bool = False) -> None:
        """Waits for the pending requests or, with `cancel`, only for the active ones. Then it
        unloads the package, or all of a device handle's; the last handle releases the hardware."""
        try:
            self._close(cancel, 0)
        except BaseException:
            self._abandon()
            raise
        flush(self._dispatcher)

    def _close(self, cancel: bool, timeout_ns: int) -> None:
        self._native.close(cancel, timeout_ns)

    def _abandon(self) -> None:
        """Gives up on every pending request, and closes without waiting for long."""
        self._native.abort()
        self._close(True, _INTERRUPTED_CLOSE_NS)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._abandon()
        else:
            self.close()

    def __reduce__(self) -> NoReturn:
        raise not_picklable(self, "open the device and load the model in each process")
