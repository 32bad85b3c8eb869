"""Compares actual with expected outputs, and reports the mismatches."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from .._arrays import Array
from .._dtypes import STRING

# An Edge TPU's signed outputs have their top bit flipped on the way, the prefill's included.
SIGN_BIT = 0x80

_LISTED = 10
_HINTS = {
    "different": "",
    "permuted": ": the same bytes in another order, so suspect the layout",
    "unwritten": ": they were never written",
}


@dataclass(frozen=True)
class Mismatch:
    """Wrong elements in one item of one output or, for an overrun, changed bytes around it.

    An output whose shape depends on the inputs' values can also be "reshaped" as a whole.
    """

    kind: Literal["different", "permuted", "unwritten", "overrun", "reshaped"]
    tensor: str
    item: int
    offset: int
    """The first one's flat index. For an overrun, bytes from the start of the output."""
    count: int

    def __str__(self) -> str:
        where = f"output {self.tensor!r}, item {self.item}: {self.count}"
        if self.kind == "reshaped":
            return f"{where} element(s), in another shape than was expected"
        if self.kind == "overrun":
            return f"{where} byte(s) written outside it, the first at offset {self.offset}"
        return f"{where} element(s) differ, the first at offset {self.offset}{_HINTS[self.kind]}"


@dataclass(frozen=True)
class Report:
    """True if everything matched, so `assert report, report` says what did not."""

    items: int
    mismatches: tuple[Mismatch, ...]
    round_trip: float
    """The mean seconds from a request's submission to its completion."""
    verification: float
    """The seconds spent comparing."""
    rate: float
    """Items a second."""
    dump: Path | None
    """Where the actual outputs were written."""

    def __bool__(self) -> bool:
        return not self.mismatches

    def __str__(self) -> str:
        wrong = len({mismatch.item for mismatch in self.mismatches})
        lines = [
            f"{self.items - wrong} of {self.items} items match; {self.rate:.1f} a second, "
            f"{self.round_trip * 1e3:.3f} ms a round trip, "
            f"{self.verification * 1e3:.3f} ms comparing",
            *map(str, self.mismatches[:_LISTED]),
        ]
        if len(self.mismatches) > _LISTED:
            lines.append(f"and {len(self.mismatches) - _LISTED} more")
        if self.dump:
            lines.append(f"the actual outputs are in {self.dump}")
        return "\n".join(lines)


def as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def compare(
    tensor: str, item: int, actual: Array, expected: Array, tolerance: float, prefill: int
) -> Mismatch | None:
    if actual.shape != expected.shape:
        return Mismatch("reshaped", tensor, item, 0, actual.size)
    actual, expected = actual.ravel(), expected.ravel()
    wrong = np.flatnonzero(actual != expected)
    if actual.dtype == STRING:
        return (
            Mismatch("different", tensor, item, int(wrong[0]), wrong.size) if wrong.size else None
        )
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    got, wanted = actual[wrong].astype(wide), expected[wrong].astype(wide)
    excused = np.isnan(got) & np.isnan(wanted)
    if tolerance:
        excused |= np.abs(got - wanted) <= tolerance
    wrong = wrong[~excused]
    if not wrong.size:
        return None
    kind: Literal["different", "permuted", "unwritten"] = "different"
    if np.all(as_bytes(actual[wrong]) | SIGN_BIT == prefill | SIGN_BIT):
        kind = "unwritten"
    elif np.array_equal(np.sort(as_bytes(actual)), np.sort(as_bytes(expected))):
        kind = "permuted"
    return Mismatch(kind, tensor, item, int(wrong[0]), wrong.size)
