"""A package's entry points, which TensorFlow Lite calls signatures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from ._arrays import Inputs, Outputs
from ._errors import InvalidArgumentError, not_picklable
from ._runnable import Runnable

if TYPE_CHECKING:
    from ._package import Package
    from ._request import Request


class EntryPoint(Runnable):
    """From `Package.entry_points`. It runs like a package, with its signature's names for the
    inputs and outputs, and keeps its package open."""

    def __init__(self, package: Package, name: str) -> None:
        native, model = package._native_entry_points[name], package.info.entry_points[name]
        super().__init__(package.device, native, model)
        self.package: Package = package
        self.name: str = name

    @property
    def _package(self) -> Package:
        return self.package

    def _split(self, inputs: Inputs | None, keywords: dict[str, Any], method: Any) -> Inputs:
        """Takes the inputs out of `keywords`, and leaves the options of `method`."""
        names = self.inputs.names
        taken = [key for key in keywords if key not in method.__kwdefaults__]
        if inputs is not None and not taken:
            return inputs
        named = {key: keywords.pop(key) for key in (*taken, *names) if key in keywords}
        if inputs is None:
            return named
        if "inputs" in names:  # a common name, which Python has bound to the parameter
            return {"inputs": inputs, **named}
        raise InvalidArgumentError(
            f"{taken[0]!r} is no option. Pass the inputs either all as keywords, or all together"
        )

    def run(self, inputs: Inputs | None = None, **keywords: Any) -> Outputs:
        """As `Package.run`. The inputs may also be keywords: `run(x=array, timeout=1)`."""
        return super().run(self._split(inputs, keywords, Runnable.run), **keywords)

    def submit(self, inputs: Inputs | None = None, **keywords: Any) -> Request:
        """As `Package.submit`. The inputs may also be keywords."""
        return super().submit(self._split(inputs, keywords, Runnable.submit), **keywords)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EntryPoint) and other._native is self._native

    def __hash__(self) -> int:
        return hash(self._native)

    def __reduce__(self) -> NoReturn:
        raise not_picklable(self, "open the device and load the model in each process")

    def __repr__(self) -> str:
        place = f"on {self.device.uri}" if self.package.is_open else "closed"
        return f"<elkhorn.EntryPoint {self.name!r} {place}: {self._tensors_in_brief()}>"

    def _repr_html_(self) -> str:
        from . import _views

        return _views.model(self.info, self.name, "entry point")


class EntryPoints(Mapping[str, EntryPoint]):
    """Makes each entry point on demand. If a package held them, that cycle would keep it open
    after its last user had dropped it."""

    def __init__(self, package: Package) -> None:
        self._package = package

    def __getitem__(self, name: str) -> EntryPoint:
        if name not in self._package._native_entry_points:
            raise KeyError(f"no entry point is named {name!r}: there are {list(self)}")
        return EntryPoint(self._package, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._package._native_entry_points)

    def __len__(self) -> int:
        return len(self._package._native_entry_points)

    def __repr__(self) -> str:
        return repr(dict(self))
