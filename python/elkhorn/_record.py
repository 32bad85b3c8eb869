"""Immutable values: a frozen dataclass that is quick to define, and a frozen dict."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeVar, dataclass_transform

_Value = TypeVar("_Value")


class FrozenMapping(Mapping[str, _Value]):
    """Unlike `MappingProxyType`, it can be pickled and hashed, as a field of a `Record` must."""

    def __init__(self, items: dict[str, _Value]) -> None:
        self._items = items

    def __getitem__(self, key: str) -> _Value:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass_transform(frozen_default=True)
class Record:
    """For the classes that every program imports: `dataclass` compiles code for each one, which
    together takes as long as loading a model. `repr` leaves out the `hidden` fields."""

    __match_args__: ClassVar[tuple[str, ...]]
    _shown: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, hidden: tuple[str, ...] = ()) -> None:
        cls.__match_args__ = tuple(cls.__annotations__)  # type: ignore[misc]
        cls._shown = tuple(field for field in cls.__annotations__ if field not in hidden)

    def __init__(self, *values: Any, **named: Any) -> None:
        fields = self.__match_args__
        named.update(zip(fields, values, strict=False))
        if named.keys() != set(fields):
            raise TypeError(f"{type(self).__name__} takes exactly: {', '.join(fields)}")
        vars(self).update({field: named[field] for field in fields})

    def __setattr__(self, name: str, value: Any = None) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        shown = (f"{field}={getattr(self, field)!r}" for field in self._shown)
        return f"{type(self).__name__}({', '.join(shown)})"
