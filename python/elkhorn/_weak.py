"""A table of objects that does not keep them alive."""

from functools import partial
from typing import Generic, TypeVar
from weakref import ref

_Value = TypeVar("_Value")


class WeakTable(Generic[_Value]):
    """`WeakValueDictionary` runs Python code when a value goes, and a Ctrl-C there is ignored."""

    def __init__(self) -> None:
        self._references: dict[int, ref[_Value]] = {}

    def add(self, key: int, value: _Value) -> None:
        self._references[key] = ref(value, partial(self._references.pop, key))

    def get(self, key: int) -> _Value | None:
        reference = self._references.get(key)
        return reference() if reference else None

    def values(self) -> list[_Value]:
        """Oldest first."""
        return [value for each in self._references.copy().values() if (value := each())]
