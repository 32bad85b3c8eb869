"""Validates users' arguments, and converts them to what the extension takes."""

import itertools
import math
import numbers
import operator
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from . import _core
from ._errors import InvalidArgumentError

PathLike: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = PathLike | bytes | bytearray | memoryview

_Item = TypeVar("_Item")

INT32_MAX = 2**31 - 1
_LONGEST_NS = 2**62

# None stands for an option that was left out.
PERFORMANCE_LEVELS = {
    None if name == "default" else name: level for name, level in _core.performance_levels.items()
}


def integer(name: str, value: object, lowest: int, highest: int = INT32_MAX) -> int:
    if isinstance(value, int | numbers.Integral) and lowest <= int(value) <= highest:
        return int(value)
    raise InvalidArgumentError(
        f"{name} is {value!r}, and must be a whole number from {lowest} to {highest}"
    )


def _real(value: object) -> float:
    """NaN, which fails every comparison, for what is no number that a float can hold."""
    if isinstance(value, float | int | numbers.Real):
        with suppress(OverflowError):
            return float(value)
    return math.nan


def positive(name: str, value: object) -> float:
    if 0 < (number := _real(value)) < math.inf:
        return number
    raise InvalidArgumentError(f"{name} is {value!r:.80}, and must be a number above 0")


def not_negative(name: str, value: object, unit: str = "") -> float:
    if (number := _real(value)) >= 0:
        return number
    raise InvalidArgumentError(f"{name} is {value!r:.80}, and must be 0 or more{unit}")


def instance(name: str, value: object, kind: type[_Item]) -> _Item:
    if isinstance(value, kind):
        return value
    raise InvalidArgumentError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def iterate(name: str, items: Iterable[_Item]) -> Iterator[_Item]:
    try:
        return iter(items)
    except TypeError as error:
        raise InvalidArgumentError(f"{name} must be a list or another iterable: {error}") from None


def choice(name: str, value: object, choices: Collection[str | None]) -> str | None:
    if (value is None or isinstance(value, str)) and value in choices:
        return value
    listed = ", ".join(repr(option) for option in choices if option is not None)
    raise InvalidArgumentError(f"{name} is {value!r}, and must be one of {listed}")


def to_number(name: str, value: object, enumeration: Mapping[Any, int]) -> int:
    """The number that one of the binding's enumerations has for a user's choice."""
    return enumeration[choice(name, value, enumeration)]


def to_name(number: int, enumeration: Mapping[Any, int]) -> Any:
    """The reverse of `to_number`."""
    for name, value in enumeration.items():
        if value == number:
            return name
    raise KeyError(number)


def text(name: str, value: object) -> str:
    """The value is not quoted, since it may be a secret."""
    if isinstance(value, str) and not any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        return value
    raise InvalidArgumentError(f"{name} must be a str of valid characters, with no NUL")


def nanoseconds(name: str, seconds: object) -> int:
    """0 for None, which the library reads as no limit; so no time at all becomes 1 ns."""
    if seconds is None:
        return 0
    return max(1, round(min(not_negative(name, seconds, " seconds, or None") * 1e9, _LONGEST_NS)))


def seconds(nanoseconds: int) -> float | None:
    return nanoseconds / 1e9 if nanoseconds else None


def shape(name: str, value: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, itertools.islice(value, _core.max_rank + 1)))
        if len(sizes) <= _core.max_rank and all(0 <= size <= INT32_MAX for size in sizes):
            return sizes
    except TypeError:
        pass
    raise InvalidArgumentError(
        f"{name} is {value!r:.80}, and must be a list of up to {_core.max_rank} sizes, "
        f"each from 0 to {INT32_MAX}"
    )


def input_shapes(shapes: object) -> list[tuple[str | int, tuple[int, ...]]]:
    if shapes is None:
        return []
    if not isinstance(shapes, Mapping):
        raise InvalidArgumentError(
            f"shapes is {shapes!r:.80}, and must be a dict such as {{'audio': (1, 1280)}}"
        )
    return [
        (
            text("an input's name", key) if isinstance(key, str) else integer("an index", key, 0),
            shape(f"the shape of {key!r}", value),
        )
        for key, value in shapes.items()
    ]


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def path_bytes(name: str, path: PathLike) -> bytes:
    with suppress(UnicodeEncodeError):
        if is_path(path) and b"\0" not in (encoded := os.fsencode(path)):
            return os.path.expanduser(encoded)
    raise InvalidArgumentError(f"{name} is {path!r:.80}, which is not a path")


def source_options(name: str, source: ModelSource | None) -> dict[str, bytes]:
    """The binding takes a model as NAME, its bytes, or as NAME_path."""
    if isinstance(source, bytes | bytearray | memoryview):
        return {name: bytes(source)}
    if source is None or not is_path(source):
        raise InvalidArgumentError(
            f"{name} must be a path or a file's bytes, not {type(source).__name__}"
        )
    return {f"{name}_path": path_bytes(name, source)}
