"""Turns class ids, as people and spreadsheets write them, into integers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._arguments import INT32_MAX
from ..._errors import InvalidArgumentError

_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,.' \u2019][0-9]{3}){1,3}")
_DECIMAL = re.compile(r"[-+]?[0-9]{1,12}(?:[.,][0-9]{0,20})?(?:[eE][-+]?[0-9]{1,2})?")
_THREE_DECIMALS = re.compile(r"[0-9]+[.,]000")


class Entry(NamedTuple):
    """A class as a file lists it."""

    place: str
    """Where, for messages: "line 3"."""
    id: str
    name: str


def is_number(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text) or _GROUPED.fullmatch(text))


def class_ids(texts: Sequence[str]) -> list[int | None]:
    """The ids in a column, with None for whatever is not a whole number from 0 up."""
    # "1.000" is a thousand among "998" and "999", and one among "0.000" and "2.000".
    has_decimals = all(map(_THREE_DECIMALS.fullmatch, texts))

    def class_id(text: str) -> int | None:
        if not has_decimals and _GROUPED.fullmatch(text):
            text = re.sub("[^0-9]", "", text)
        value = float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else -1.0
        return int(value) if value.is_integer() and 0 <= value <= INT32_MAX else None

    return list(map(class_id, texts))


def looks_like_ids(texts: Sequence[str]) -> bool:
    """Whether numbers with no heading start at 0 or 1 and stay close, as counts seldom do."""
    ids = {id for id in class_ids(texts) if id is not None}
    return 2 * len(ids) > len(texts) and min(ids) <= 1 and sorted(ids)[len(ids) // 2] <= len(ids)


def names_by_id(entries: Sequence[Entry], source: str) -> dict[int, str]:
    """Refuses an id that is none, or that has two names. An entry with no name is left out."""
    named: dict[int, Entry] = {}
    for entry, id in zip(entries, class_ids([each.id for each in entries]), strict=True):
        if id is None:
            raise InvalidArgumentError(
                f"{source}, {entry.place}: {entry.name!r:.60} has "
                + (f"the id {entry.id!r:.60}" if entry.id else "no id")
                + ". Give it a whole number from 0 up, or remove it."
            )
        if entry.name and (earlier := named.setdefault(id, entry)).name != entry.name:
            raise InvalidArgumentError(
                f"{source} repeats the id {id}, for {earlier.name!r:.60} ({earlier.place}) and "
                f"{entry.name!r:.60} ({entry.place}): give each class an id of its own"
            )
    return {id: named[id].name for id in sorted(named)}
