"""Reads label files as people save them."""

import csv
import os
import re
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import TypeAlias

from ..._arguments import INT32_MAX, PathLike, integer
from ..._errors import InvalidArgumentError, warn
from ..._files import read_file
from ._names import Ids, Labels, LabelWarning

LabelSource: TypeAlias = PathLike | Sequence[str] | Mapping[int, str]

MAX_LABEL_BYTES = 16 << 20

_NUMBERED = re.compile(r"([0-9]{1,9})(?:(?:\s*:\s*|(?:\.0)?\s*[,;]\s*|\.?\s+)(.*))?")
_FIRST_SEPARATOR = re.compile(r'\s*"?[0-9.]+"?([;\t])')
_STRUCTURED = re.compile(r"""\A(\{|\[ *["'\r\n]|item *\{)|^names:""", re.MULTILINE)


def _unquoted(rows: list[str], separator: str) -> list[str]:
    """If a spreadsheet can have saved the rows, drops the quotes and empty cells that it adds."""
    try:
        table = list(map(separator.join, csv.reader(rows, delimiter=separator, strict=True)))
    except csv.Error:
        return rows
    return [row.rstrip(separator) for row in table] if len(table) == len(rows) else rows


def _rows(data: bytes, source: str) -> list[str]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidArgumentError(
            f"{source} is not UTF-8 text (see byte {error.start}): save it as UTF-8"
        ) from None
    if "\0" in text:
        raise InvalidArgumentError(f"{source} is not UTF-8 text (it has NULs): save it as UTF-8")
    if not text.strip():
        raise InvalidArgumentError(f"{source} holds no labels")
    if _STRUCTURED.search(text.lstrip()):
        raise InvalidArgumentError(
            f"{source} looks like JSON, YAML or a protobuf label map: "
            "save it with one label on each line, as 'name' or as 'id name'"
        )
    separator = found[1] if (found := _FIRST_SEPARATOR.match(text)) else ","
    rows = _unquoted(re.split(r"\r{0,2}\n|\r", text.rstrip()), separator)
    return [" ".join(row.split()) for row in rows]


def _numbered(rows: list[str], source: str) -> dict[int, str] | None:
    """The names by id, or None if the numbers that rows start with are part of the labels."""
    matches = {line: _NUMBERED.fullmatch(row) for line, row in enumerate(rows, 1) if row}
    pairs = [(int(match[1]), match[2]) for match in matches.values() if match and match[2]]
    names = dict(pairs)
    if 2 * len(pairs) <= len(matches):
        return None

    stray = next((line for line, match in matches.items() if not match), None)
    if stray:
        if any({first, first + 1, first + 2} <= names.keys() for first in (0, 1)):
            raise InvalidArgumentError(
                f"{source} numbers its labels, but line {stray}, {rows[stray - 1]!r:.60}, has no "
                "id: give it one, or remove it. If the numbers are part of the labels, put an id "
                "before every label."
            )
        return None

    # Every row starts with a number, as they also do in "30 km/h", "50 km/h", "80 km/h".
    repeats = len(names) < len(pairs) or 2 * len(set(names.values())) <= len(names)
    return None if repeats and 0 not in names else names


def _plain(rows: list[str], source: str) -> Labels:
    """A blank row may stand for a class with no name, for nothing, or for the start of a note."""
    filled = Labels(dict(enumerate(filter(None, rows))), source)
    if all(rows):
        return filled
    blank = rows.index("")
    spaced = {id: row for id, row in enumerate(rows) if row}
    before_note = Labels(dict(enumerate(rows[:blank])), source)
    if not any(rows[1::2]):
        return Labels(filled.names, source, other_readings=(Labels(spaced, source),))
    doubt = (
        f"line {blank + 1} of {source} is blank, and is taken for class {blank}, with no name. "
        "If it is no class, remove it; if it is one, name it or number the labels."
    )
    return Labels(spaced, source, doubt, blank, other_readings=(filled, before_note))


def parse_labels(data: bytes, source: str, count: int | None = None) -> Labels:
    rows = _rows(data, source)
    plain = _plain(rows, source)
    if (names := _numbered(rows, source)) is None:
        return plain
    others = (plain,) if max(names) > len(names) + 1 and min(names) > 0 else ()
    return Labels(names, source, ids=Ids.WRITTEN, other_readings=others)


def given_labels(labels: LabelSource, count: int | None = None) -> Labels:
    if isinstance(labels, str | os.PathLike):
        data = read_file("labels", labels, MAX_LABEL_BYTES)
        return parse_labels(data, os.fspath(labels), count)
    if not isinstance(labels, bytes | bytearray | Set):
        with suppress(TypeError, ValueError):
            pairs = labels.items() if isinstance(labels, Mapping) else enumerate(labels)
            names = {int(id): str(name) for id, name in pairs}
            ids = Ids.CHOSEN if isinstance(labels, Mapping) else Ids.POSITIONS
            return Labels(names, "the list of labels", ids=ids)
    raise InvalidArgumentError(
        f"labels is {labels!r:.60}, and must be a path, a list of names or a dict by class id"
    )


def checked_offset(offset: int) -> int:
    return integer("the label offset", offset, -INT32_MAX)


def read_labels(path: PathLike, *, offset: int = 0) -> dict[int, str]:
    """Names by class id, from a UTF-8 file whose rows are all `name`, `id name` or `id: name`.

    `offset` is added to every id.
    """
    labels = given_labels(path, None).shifted(checked_offset(offset))
    if labels.doubt:
        warn(labels.doubt, LabelWarning)
    return labels.names
