"""`Binding`: runs a package in stages, on fixed input and output arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from ._arguments import nanoseconds
from ._arrays import Array
from ._description import Named, TensorInfo
from ._errors import InvalidArgumentError, not_picklable

if TYPE_CHECKING:
    from ._package import Package


def _shaped(views: list[Array], tensors: Named[TensorInfo], raw: bool) -> Named[Array]:
    if not raw:
        views = [v.view(t.dtype).reshape(t.shape) for v, t in zip(views, tensors, strict=True)]
    return Named._of(views, tensors.names)


class Binding:
    """From `Package.bind`: fill `inputs`, upload, execute, download and read `outputs`."""

    def __init__(self, package: Package, raw: bool) -> None:
        if package.info.needs_shapes:
            raise InvalidArgumentError(
                "a binding has fixed arrays, and this model's shapes are only placeholders: load "
                "it with shapes="
            )
        self._package = package  # which its device lists for as long as somebody holds it
        self._native = package._native.bind(raw)
        self.inputs: Named[Array] = _shaped(self._native.inputs(), package.inputs, raw)
        self.outputs: Named[Array] = _shaped(self._native.outputs(), package.outputs, raw)

    def upload(self) -> None:
        """Takes `inputs` for the runs that follow, after which they may be refilled."""
        self._native.upload()

    def start(self) -> None:
        """Starts a run on what was last uploaded."""
        self._native.start()

    def wait(self, timeout: float | None = None) -> None:
        """Raises if the run failed. After `timeout` it raises too, but the run goes on."""
        self._native.wait(nanoseconds("timeout", timeout))

    def execute(self) -> None:
        """Starts and waits. Ctrl-C gives the run up."""
        earlier = self._native.latest()
        try:
            self._native.start()
            self._native.wait(0)
        except BaseException:
            self._native.retract_after(earlier)
            raise

    def download(self) -> Named[Array]:
        """Brings the last run's results into `outputs`, which nothing else changes."""
        self._native.download()
        return self.outputs

    def __reduce__(self) -> NoReturn:
        raise not_picklable(self, "bind the package again")


Binding.__module__ = "elkhorn"
