"""Chooses which samples of a picture with more than 8 bits are black and which are white."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._arrays import Array

# What cameras and programs write, often in a wider sample and without saying so.
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16, 24, 31, 32))
_FLOAT_WHITES = (1, 255)
# Maps and depth cameras mark a missing value with one near the limits of a float.
_MISSING = 1e30
# The share at each end that stretching clips.
_OUTLIERS = 0.001
# The share at each end that may be dead or hot pixels. Any more may be a small object.
_DEAD = 2e-5
# A grey picture that uses less of its range than this is stretched.
_NARROW = 1 / 8


@dataclass(frozen=True)
class Survey:
    """What values a picture has."""

    lowest: float
    highest: float
    some: Array
    """An even selection of them."""


def survey(blocks: Iterable[Array], step: int) -> Survey | None:
    """Keeps every `step`th sample. None if no sample is a number."""
    ends, some = [], []
    for block in blocks:
        values = block[np.abs(block) < _MISSING] if block.dtype.kind == "f" else block.ravel()
        if values.size:
            ends += [float(values.min()), float(values.max())]
            some.append(values[::step].copy())
    return Survey(min(ends), max(ends), np.concatenate(some)) if ends else None


def _is_widened_from_8_bits(found: Survey) -> bool:
    is_16_bits = found.some.dtype.kind != "f" and found.lowest >= 0 and 255 < found.highest < 2**16
    return is_16_bits and found.highest % 257 == 0 and not (found.some % 257).any()


def _is_narrow(found: Survey, white: float) -> bool:
    """As a thermal picture is."""
    dead = min(max(2, int(_DEAD * len(found.some))), (len(found.some) - 1) // 2)
    low, high = np.partition(found.some, (dead, -1 - dead))[[dead, -1 - dead]].tolist()
    return bool(high - low < _NARROW * white)


def black_and_white(
    found: Survey, stated_white: float | None, is_grey: bool
) -> tuple[float, float]:
    """`stated_white` is the highest value that the file says a sample can have."""
    if stated_white is None and _is_widened_from_8_bits(found):
        return 0, 0xFFFF
    whites = _FLOAT_WHITES if found.some.dtype.kind == "f" else _WHITES
    if stated_white is not None and found.highest <= stated_white:
        white: float | None = stated_white
    else:
        white = next((each for each in whites if found.highest <= each), None)

    low, high = np.quantile(found.some.astype(np.float64), (_OUTLIERS, 1 - _OUTLIERS)).tolist()
    if low == high:  # A small thing on an even ground is no outlier.
        low, high = found.lowest, found.highest
    if low == high:
        return 0, white or high
    is_wide = white and (high - low >= _NARROW * white or not _is_narrow(found, white))
    if white and low >= 0 and (is_wide or not is_grey):
        return 0, white
    return low, high


def to_8_bits(samples: Array, black: float, white: float) -> Array:
    """NaN is black, and values beyond the range are clipped."""
    with np.errstate(invalid="ignore", over="ignore"):
        levels = (samples.astype(np.float64) - black) * (255 / (white - black))
    np.nan_to_num(levels, copy=False)
    result: Array = np.rint(levels.clip(0, 255, out=levels), out=levels).astype(np.uint8)
    return result
