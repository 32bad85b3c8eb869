"""Joining the segments of a model into one package."""

from collections.abc import Iterable

from . import _core
from ._device import Device
from ._errors import InvalidArgumentError
from ._package import Package


def pipeline(segments: Iterable[Package]) -> Package:
    """Joins the segments of a model compiled with `--num_segments`, in order, into one package.

    Each may be loaded on any device. Tensors pass by name, and may skip segments. Closing the
    pipeline leaves the segments open.
    """
    parts = list(segments) if isinstance(segments, Iterable) else None
    if parts is None or not all(isinstance(part, Package) for part in parts):
        raise InvalidArgumentError(
            f"a pipeline takes a list of loaded packages, not {parts or segments!r:.200}"
        )
    native = _core.pipeline(tuple(part._native for part in parts))
    package = Device(native.device())._adopt(native, None)
    package._segments, package._owns_device = parts, True
    return package
