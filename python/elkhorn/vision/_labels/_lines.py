"""Reads labels that are listed one on each line, with or without ids."""

import csv
import re
from dataclasses import replace

from ..._errors import InvalidArgumentError
from ._names import Ids, Labels, tidy
from ._numbers import Entry, class_ids, looks_like_ids, names_by_id
from ._table import is_name_heading, read_table

_ID = r"[0-9]{1,9}(?:[.,]0+|(?:,[0-9]{3})+|(?:\.[0-9]+)?[eE]\+[0-9]{2})?"
_ID_FIRST = re.compile(rf"(?P<id>{_ID})(?:(?: ?[:=,;] ?| - |[.)]? )(?P<name>.*))?")
_ID_LAST = re.compile(rf"(?P<name>.*?[^ :=])(?: ?[:=] ?| )(?P<id>{_ID})")
_COMMENT = re.compile(r"#[ #]*[^\W\d]|# [0-9]|// ")
_HEADER = re.compile(r"(?i)(?:class.?|label.?)?(?:id|index|no|number)\W+\w.*")
# Headings that are also things that a model may be trained to find.
_THINGS = ("label", "class", "category", "description")


def _unquoted(lines: list[str]) -> list[str]:
    """If a spreadsheet can have saved the lines, drops the quotes and empty cells that it adds."""
    separator = ";" if all(line.endswith(";") for line in lines if line) else ","
    try:
        table = list(map(separator.join, csv.reader(lines, delimiter=separator, strict=True)))
    except csv.Error:
        return lines
    if len(table) != len(lines):
        return lines
    is_padded = all(row.endswith(separator) for row in table if row)
    return [row.rstrip(separator) or ("" if is_padded else row) for row in table]


def _entries(rows: dict[int, str], pattern: re.Pattern[str]) -> dict[int, Entry]:
    matches = ((line, pattern.fullmatch(row)) for line, row in rows.items())
    return {
        line: Entry(f"line {line}", match["id"], _without_quotes(match["name"] or ""))
        for line, match in matches
        if match
    }


def _without_quotes(name: str) -> str:
    return found[2] if (found := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1,?""", name)) else name


def _ids_first(rows: dict[int, str], source: str) -> dict[int, str] | None:
    """The names by id, or None if the numbers that rows start with are part of the labels."""
    entries = _entries(rows, _ID_FIRST)
    named = [entry for entry in entries.values() if entry.name]
    if not named:
        return None
    ids = set(class_ids([entry.id for entry in named]))
    start = min(entries)
    above = rows.get(start - 1)
    if above is None or _HEADER.fullmatch(above) or ids >= {0, 1}:
        titles = {line for line in rows if line < start}
        if len(titles) <= len(named):
            rows = {line: row for line, row in rows.items() if line not in titles}
    if 2 * len(named) <= len(rows):
        return None

    # As in "30 km/h", "50 km/h", or "10 cents", "10 euros", "20 euros".
    units = len({entry.name for entry in named})
    both_repeat = max(units, len(ids)) < len({entry[1:] for entry in named}) and 1 not in ids
    if 0 not in ids and (2 * units <= len(ids) or both_repeat):
        return None
    if stray := next((line for line in rows if line not in entries), None):
        if ids >= {0, 1} or ids >= {0, 2} or ids >= {1, 2, 3}:
            raise InvalidArgumentError(
                f"{source} numbers its labels, but line {stray}, {rows[stray]!r:.60}, has no "
                "id: give it one, or remove it. If the numbers are part of the labels, put an id "
                "before every label."
            )
        return None
    return names_by_id(list(entries.values()), source)


def _ids_last(rows: dict[int, str], source: str) -> dict[int, str] | None:
    """Reads "cat 0" and "dog: 1", but leaves "Class 1" and "Class 2" to be names."""
    found = _entries(rows, _ID_LAST)
    strays = [row for line, row in rows.items() if line not in found]
    if strays and (strays != [rows[min(rows)]] or not is_name_heading(strays[0].split()[0])):
        return None
    entries = list(found.values())
    are_distinct = 1 < len(entries) == len({entry.name for entry in entries})
    is_numbered = are_distinct and looks_like_ids([entry.id for entry in entries])
    return names_by_id(entries, source) if is_numbered else None


def _in_order(rows: list[str], source: str) -> Labels:
    return Labels({id: row for id, row in enumerate(rows) if row}, source)


def _around_blanks(rows: list[str], first_line: int, source: str) -> Labels:
    """A blank row may be a class with no name, nothing, the end of a title or a note's start."""
    spaced, filled = _in_order(rows, source), _in_order(list(filter(None, rows)), source)
    if all(rows):
        return filled
    if not any(rows[1::2]):
        return replace(filled, other_readings=(spaced,))
    blank = rows.index("")
    longer = max(rows[:blank], list(filter(None, rows[blank:])), key=len)
    doubt = (
        f"line {first_line + blank} of {source} is blank, and is taken for class {blank}, with no "
        "name. If it is no class, remove it; if it is one, name it or number the labels."
    )
    others = (filled, _in_order(longer, source))
    return replace(spaced, doubt=doubt, doubtful_from=blank, other_readings=others)


def _plain(rows: list[str], source: str) -> Labels:
    """Names in the order of their classes."""
    literal = _around_blanks(rows, 1, source)
    if len(rows) == 1 and len(cells := re.split(" ?[,;] ?", rows[0])) > 1:
        doubt = f"{source} has one line, which is taken for one label: put each on its own line"
        return replace(literal, doubt=doubt, other_readings=(_in_order(cells, source),))

    body = [row for row in rows if not _COMMENT.match(row)]
    heading = next((at for at, row in enumerate(body[:4]) if row and is_name_heading(row)), None)
    if heading is not None and heading > 0 and body[heading - 1]:
        heading = None
    start = 0 if heading is None else heading + 1
    if len(body) == len(rows) and not start:
        return literal
    start = next((at for at in range(start, len(body)) if body[at]), len(body))
    if start == len(body):
        return literal
    cleaned = _around_blanks(body[start:], rows.index(body[start]) + 1, source)
    if heading is not None and body[heading] in _THINGS:
        doubt = (
            f"{source} starts with {body[heading]!r}, which is taken for a header. "
            "If it is one, remove it; if it is a class, number the labels."
        )
        cleaned = replace(cleaned, doubt=doubt, doubtful_from=0)
    return replace(cleaned, other_readings=(*cleaned.other_readings, literal))


def _with_tabs(lines: list[str]) -> list[str]:
    """Separates columns that are lined up with spaces, under a header such as "id name count"."""
    headings = lines[0].split()
    is_header = _HEADER.fullmatch(tidy(lines[0])) and any(map(is_name_heading, headings))
    is_table = is_header and len(headings) > 2 and not re.search("[\t;,|]", lines[0])
    if is_table and all(len(line.split()) in (0, len(headings)) for line in lines):
        return ["\t".join(line.split()) for line in lines]
    return lines


def read_lines(text: str, source: str) -> Labels:
    lines = text.rstrip().split("\n")
    if table := read_table(_with_tabs(lines), source):
        return table
    rows = list(map(tidy, _unquoted(lines)))
    while rows and not rows[-1]:
        rows.pop()
    filled = {line: row for line, row in enumerate(rows, 1) if row and not _COMMENT.match(row)}
    names = _ids_first(filled, source) or _ids_last(filled, source)
    if not names:
        return _plain(rows, source)
    # Numbers that are far apart may belong to the names, as in "5 cents" and "20 pence".
    is_sparse = min(names) > 0 and max(names) > 2 * len(names)
    others = (_plain(rows, source),) if is_sparse else ()
    return Labels(names, source, ids=Ids.WRITTEN, other_readings=others)
