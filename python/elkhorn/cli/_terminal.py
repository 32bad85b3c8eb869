"""Prints text, tables and JSON, with control characters from files escaped."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any


def plain(text: object) -> str:
    """One line, with whatever is not printable written as in a Python string."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _plain_lines(text: object) -> str:
    return "\n".join(map(plain, str(text).split("\n")))


def say(text: object = "") -> None:
    """Prints a result. Line breaks pass, so put a name from outside through `plain` first."""
    print(_plain_lines(text), flush=True)


def complain(message: object) -> None:
    """Lines after the first are indented, so that none can pass for a message of its own."""
    print("elkhorn:", _plain_lines(message).replace("\n", "\n  "), file=sys.stderr)


def warn(message: object) -> None:
    complain(f"warning: {plain(' '.join(str(message).split()))}")


def say_json(document: Any) -> None:
    import json

    print(json.dumps(document, indent=2))


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = (), indent: str = "") -> str:
    """Aligned columns. Those numbered in `right` hold numbers."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [str.rjust if column in right else str.ljust for column in range(len(widths))]
    lines = (
        "  ".join(align(cell, n) for align, cell, n in zip(aligners, row, widths, strict=True))
        for row in cells
    )
    return "\n".join(indent + line.rstrip() for line in lines)
