"""Reads labels from columns, as spreadsheets and data frames save them."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from ..._errors import InvalidArgumentError
from ._names import Ids, Labels, tidy
from ._numbers import Entry, is_number, looks_like_ids, names_by_id

# Without spaces and punctuation, and best first. "Class" and "label" head either kind of column.
_ID_HEADINGS = (
    *("classid", "labelid", "id", "categoryid", "classindex", "labelindex", "index", "idx"),
    *("class", "label", "number", "no", "nr", "#"),
)
_NAME_HEADINGS = (
    *("displayname", "classname", "classnames", "name", "names", "labelname", "categoryname"),
    *("label", "labels", "class", "classes", "category", "description"),
)

# A colour, or a key of Freebase or WordNet, which data sets list beside the name.
_CODE = re.compile(r"#[0-9a-fA-F]{6}|/[mgt]/\w+|n[0-9]{8}")
# What is in the place of an id, and is no heading.
_BROKEN_ID = re.compile(r"(?i)|#?n/?a|nan|-?inf(?:inity)?|#\S+[!?]|\D*\d.*")
_MAX_COLUMNS = 256
_MAX_TITLE_ROWS = 20


class _Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return tidy(self.cells[column]) if column < len(self.cells) else ""


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold()) or text


def is_name_heading(text: str) -> bool:
    return _heading(text) in _NAME_HEADINGS


def _headed(header: _Row | None, headings: tuple[str, ...], columns: list[int]) -> int | None:
    """Which of `columns` has the best of `headings`."""
    found = {_heading(header.cell(column)): column for column in columns[::-1]} if header else {}
    return next((found[heading] for heading in headings if heading in found), None)


def _split(lines: list[str], separator: str) -> list[_Row]:
    """The rows that are not empty, or none if `separator` does not make a table of the lines."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator)
    try:
        rows = [_Row(reader.line_num, cells) for cells in reader if "".join(cells).strip()]
    except csv.Error:
        return []
    rows = [row for row in rows if not _is_comment(row)]
    return rows if 2 * sum(len(row.cells) > 1 for row in rows) > len(rows) else []


def _is_comment(row: _Row) -> bool:
    is_error = len(row.cells) > 1 and re.fullmatch(r"#N/A|#\S+[!?]", row.cell(0))
    return row.cell(0).startswith("#") and not is_error and not _is_header(row)


def _is_header(row: _Row) -> bool:
    cells = [cell for cell in map(tidy, row.cells[:_MAX_COLUMNS]) if cell]
    return len(cells) > 1 and any(map(is_name_heading, cells)) and not any(map(is_number, cells))


def _number_columns(rows: list[_Row]) -> list[int]:
    found = Counter(
        column
        for row in rows
        for column, cell in enumerate(row.cells[:_MAX_COLUMNS])
        if is_number(tidy(cell))
    )
    return sorted(column for column, count in found.items() if 2 * count >= len(rows))


def _ambiguous(source: str, row: _Row, what: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{source}, line {row.line}: it is not clear which of {row.cells!r:.100} is the class's "
        f"{what}. Add a header row that calls the columns 'id' and 'name'."
    )


def _id_column(header: _Row | None, rows: list[_Row], source: str) -> int | None:
    numbers = _number_columns(rows)
    if (column := _headed(header, _ID_HEADINGS, numbers)) is not None:
        return column
    values = {column: [row.cell(column) for row in rows] for column in numbers}
    likely = [column for column in numbers if looks_like_ids(values[column])]
    if header and likely in ([], [0]):  # Other numbers are counts or colours.
        return 0 if likely else None
    if header or (
        len({tuple(values[column]) for column in likely}) > 1 and len(numbers) < len(rows[0].cells)
    ):
        raise _ambiguous(source, rows[0], "id")
    if likely or 0 in numbers:
        return (likely or numbers)[0]
    if numbers:
        raise _ambiguous(source, rows[0], "id")
    return None


def _columns(row: _Row) -> list[int]:
    return list(range(min(len(row.cells), _MAX_COLUMNS)))


def _names(
    header: _Row | None, rows: list[_Row], id_column: int | None, separator: str, source: str
) -> list[str]:
    others = [column for column in _columns(header or rows[0]) if column != id_column]
    # A file that somebody typed has no quotes around a name such as "tench, Tinca tinca".
    is_ragged = any(len(row.cells) != len(others) + 1 for row in rows)
    is_prose = all(
        cell.startswith(" ") and not row.cells[1].startswith(" ")
        for row in rows
        for cell in row.cells[2:]
    )
    if id_column == 0 and (len(others) < 2 or not header) and (is_ragged or is_prose):
        return [tidy(separator.join(row.cells[1:]).strip(separator)) for row in rows]

    column = _headed(header, _NAME_HEADINGS, others)
    if column is None:
        used = sorted({at for row in rows for at in _columns(row) if row.cell(at)} - {id_column})
        numbers = _number_columns(rows)
        worded = [at for at in used if at not in numbers and not _CODE.fullmatch(rows[0].cell(at))]
        if len(worded or used) != 1:
            raise _ambiguous(source, rows[0], "name")
        (column,) = worded or used
    return [row.cell(column) for row in rows]


def _heads_an_index(row: _Row) -> bool:
    """A data frame writes no heading for its index, and 0 for a column that has no name."""
    return is_name_heading(row.cell(1)) or row.cell(1) == "0"


def _without_titles(rows: list[_Row]) -> tuple[_Row | None, list[_Row]]:
    """The header, if there is one, and the rows of classes."""
    start = next((at for at, row in enumerate(rows[:_MAX_TITLE_ROWS]) if _is_header(row)), None)
    if start is not None and (start == 0 or _number_columns(rows[start + 1 :])):
        return rows[start], [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
    # In any language, what comes before the first row with a number is no class.
    if numbers := _number_columns(rows):
        start = next(at for at, row in enumerate(rows) if is_number(row.cell(numbers[0])))
        above = rows[start - 1]
        has_name = any(above.cell(at) for at in _columns(above) if at != numbers[0])
        is_class = has_name and _BROKEN_ID.fullmatch(above.cell(numbers[0]))
        if not is_class or _heads_an_index(above):
            return None, rows[start:]
    return None, rows


def read_table(lines: list[str], source: str) -> Labels | None:
    """None unless the lines are a table with a header, or with a column of numbers."""
    for separator in "\t;,|":
        if not any(separator in line for line in lines):
            continue
        header, rows = _without_titles(_split(lines, separator))
        if not rows:
            continue
        id_column = _id_column(header, rows, source)
        if id_column is None and header is None:
            continue
        others = (row.cell(at) for row in rows for at in _columns(row) if at != id_column)
        if header is None and not any(others):
            continue  # The numbers are the names.
        names = _names(header, rows, id_column, separator, source)
        if id_column is None:
            return Labels({id: name for id, name in enumerate(names) if name}, source)
        entries = [
            Entry(f"line {row.line}", row.cell(id_column), name)
            for row, name in zip(rows, names, strict=True)
        ]
        return Labels(names_by_id(entries, source), source, ids=Ids.WRITTEN)
    return None
