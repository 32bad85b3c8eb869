"""A `vision.Model` whose steps can be taken apart, so that a server need not wait for each."""

import time
from dataclasses import replace
from typing import Any

from .._arrays import Array, Outputs
from .._call import ExactCall, Flags
from .._errors import DeadlineExceededError, UnsupportedError
from .._package import Package
from .._request import Request
from ..vision import Model, Result
from ..vision._input import Placement
from ..vision._normalization import gray_input
from ..vision._pictures import Picture


class StagedModel(Model):
    """No run outlasts `seconds`. It runs once as it is made, so that its parameters are on the
    chip before a client is waiting."""

    def __init__(self, package: Package, seconds: float, options: dict[str, Any]) -> None:
        self._seconds = seconds
        super().__init__(package, **options)
        self.detects = "detect" in self._head.tasks
        self.takes_bgr = self._head.takes_bgr
        self.width, self.height = self._image.width, self._image.height
        self._run_on_gray()

    def _run_on_gray(self) -> Outputs:
        deadline = time.monotonic() + self._seconds
        try:
            return self.start(gray_input(self._image), self._seconds).result()
        except DeadlineExceededError:
            if time.monotonic() < deadline:
                raise  # A watchdog, which is the device's trouble.
            why = f"a run takes more than {self._seconds:g} s (--max-run-seconds)"
            raise UnsupportedError(why) from None

    def prepare(self, picture: Picture) -> tuple[Array, Placement]:
        return self._prepare(picture)

    def start(self, values: Array, seconds: float) -> Request:
        call = ExactCall(self.package.info, timeout=seconds, flags=Flags.FRESH_STATE)
        return self.package._submit(call, self._inputs(values))

    def finish(self, request: Request, place: Placement, threshold: float | None) -> Result[Any]:
        """Waits for the request. A `threshold` replaces the model's own."""
        keep = None if threshold is None else replace(self._keep, threshold=threshold)
        return self._decode(request.result(), place, keep)
