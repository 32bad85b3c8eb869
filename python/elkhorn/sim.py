"""Controls for the simulated Edge TPU: its timing, its temperature and its faults."""

import itertools
import math
import numbers
from types import TracebackType
from typing import Any, Literal, Self

from . import _arguments, _core, _opening, _stats
from ._arguments import ModelSource
from ._device import Device
from ._errors import InvalidArgumentError
from ._package import Package

__all__ = ["Fault", "Simulator"]

Fault = Literal[
    "hang",
    "spin",
    "stall",
    "short",
    "fatal",
    "thermal_shutdown",
    "unplug",
    "dead",
    "corrupt",
    "thermal_warning",
    "stuck_register",
]

# Far from the numbers that people type, and never used twice.
_fresh_numbers = itertools.count(1_000_000)


class Simulator:
    """A fresh simulated device, or the controls of `device`, which is an open one.

    The keywords set the attributes of the same names. A `with` block closes the device.
    """

    __slots__ = ("device", "uri")

    def __init__(
        self,
        device: Device | None = None,
        *,
        compute: float | None = None,
        turnaround: float | None = None,
        bandwidth: float | None = None,
        pattern_outputs: bool | None = None,
    ) -> None:
        if device is not None and not isinstance(device, Device):
            raise InvalidArgumentError(f"{device!r} is not a device: pass elkhorn.open('sim')")
        self.device: Device = device or _opening.open(f"sim:{next(_fresh_numbers)}")
        self.uri: str = self.device.uri
        """What `elkhorn.open` takes to share this device."""
        self._settings()  # refuses any other kind of device
        if compute is not None:
            self.compute = compute
        if turnaround is not None:
            self.turnaround = turnaround
        if bandwidth is not None:
            self.bandwidth = bandwidth
        if pattern_outputs is not None:
            self.pattern_outputs = pattern_outputs

    def load(self, model: ModelSource, **options: Any) -> Package:
        """The same as `device.load`."""
        return self.device.load(model, **options)

    def inject(self, fault: Fault, *, after: int = 0, output: int = 0, offset: int = 0) -> None:
        """Makes `fault` strike once: in the next inference, or after `after` more.

        "corrupt" inverts byte `offset` of output `output`. "thermal_warning" and "stuck_register"
        need no inference.
        """
        _core.sim_inject(
            self.device._native,
            _arguments.to_number("fault", fault, _core.sim_faults),
            _arguments.integer("after", after, 0),
            _arguments.integer("output", output, 0),
            _arguments.integer("offset", offset, 0),
        )

    def replug(self) -> None:
        """Pulls the device out, if it is in, and plugs it back. Ends "unplug" and "dead"."""
        _core.sim_replug(self.device._native)

    def _settings(self) -> dict[str, Any]:
        return _core.sim_settings(self.device._native)

    def _update(self, **changes: Any) -> None:
        _core.sim_configure(self.device._native, **self._settings() | changes)

    @property
    def compute(self) -> float:
        """Seconds from an inference's inputs to its first output."""
        return float(self._settings()["compute"] / 1e9)

    @compute.setter
    def compute(self, seconds: float) -> None:
        self._update(compute=_arguments.nanoseconds("compute", seconds or None))

    @property
    def turnaround(self) -> float:
        """Seconds that one transfer takes, beyond its bytes."""
        return float(self._settings()["turnaround"] / 1e9)

    @turnaround.setter
    def turnaround(self, seconds: float) -> None:
        self._update(turnaround=_arguments.nanoseconds("turnaround", seconds or None))

    @property
    def bandwidth(self) -> float | None:
        """Of the link, in bytes a second. None is no limit."""
        return self._settings()["bandwidth"] or None

    @bandwidth.setter
    def bandwidth(self, rate: float | None) -> None:
        self._update(bandwidth=0 if rate is None else _arguments.positive("bandwidth", rate))

    @property
    def pattern_outputs(self) -> bool:
        """Whether models that are loaded from now on with no twin get meaningless outputs."""
        return bool(self._settings()["pattern_outputs"])

    @pattern_outputs.setter
    def pattern_outputs(self, enabled: bool) -> None:
        self._update(pattern_outputs=enabled)

    @property
    def temperature(self) -> float | None:
        """What the sensor reads, in degrees Celsius. None is no reading."""
        return _stats.temperature(self._settings()["temperature"])

    @temperature.setter
    def temperature(self, celsius: float | None) -> None:
        if celsius is not None and not isinstance(celsius, float | numbers.Real):
            raise InvalidArgumentError(f"temperature is {celsius!r}, and must be a number or None")
        self._update(temperature=math.nan if celsius is None else celsius)

    def close(self) -> None:
        """Closes the device, cancelling what is queued."""
        self.device.close(cancel=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<elkhorn.sim.Simulator {self.uri}>"
