"""Makes a model's input of a picture, and maps what the model finds back onto the picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from .. import _core
from .._arrays import Array, quantize
from .._description import TensorInfo
from .._errors import InvalidArgumentError
from .._saturation import check_range
from ._pictures import Picture
from ._recycling import Recycler

Resize: TypeAlias = Literal["stretch", "letterbox", "crop"]
PerChannel: TypeAlias = float | Sequence[float]

_CHOOSE_MEAN_AND_STD = (
    "They are (pixel - mean) / std, for pixels from 0 to 255. Give the mean and std that the model "
    "was trained with."
)


@dataclass(frozen=True)
class ImageTensor:
    """An input that takes a picture."""

    info: TensorInfo
    height: int
    width: int
    channels: int
    channels_first: bool

    @classmethod
    def of(cls, info: TensorInfo) -> "ImageTensor | None":
        match info.shape:
            case (1, height, width, 1 | 3 as channels) | (height, width, 3 as channels):
                return cls(info, height, width, channels, False)
            case (1, 1 | 3 as channels, height, width):
                return cls(info, height, width, channels, True)
            case (1, height, width):
                return cls(info, height, width, 1, False)
        return None

    @property
    def has_unknown_range(self) -> bool:
        """Whether the input's type says nothing of the values that it expects."""
        info = self.info
        return info.dtype.kind == "f" or (info.dtype.itemsize > 1 and info.scale > 0)

    def as_rows(self, values: Array) -> Array:
        """A view of this input's values that is shaped (height, width, channels)."""
        if self.channels_first:
            return values.reshape(-1, self.height, self.width).transpose(1, 2, 0)
        return values.reshape(self.height, self.width, -1)

    def preview(self, values: Array) -> Picture:
        """A picture of this input's values, from the lowest to the highest."""
        real = np.nan_to_num(self.as_rows(values).astype(np.float64))
        pixels = (real - real.min()) * (255 / (np.ptp(real) or 1))
        return Picture(np.broadcast_to(pixels, (*real.shape[:2], 3)).astype(np.uint8, order="C"))


@dataclass(frozen=True)
class Placement:
    """A picture, and where it lies on the model's input, in fractions of the input.

    A cropped picture overhangs the input, so its left or its top is negative.
    """

    picture: Picture
    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1

    def to_pixels(self, points: Array) -> Array:
        """From (x, y) in fractions of the input, along the last axis, to the picture's pixels."""
        scale = np.divide(self.picture.size, (self.width, self.height))
        return np.asarray((points - (self.left, self.top)) * scale)


def _per_channel(name: str, value: PerChannel, channels: int) -> Array:
    try:
        values = np.broadcast_to(np.asarray(value, np.float64), channels)
        if np.isfinite(values).all() and (name == "mean" or (values > 0).all()):
            return values
    except (TypeError, ValueError):
        pass
    kind = "a number" if name == "mean" else "a number above 0"
    raise InvalidArgumentError(
        f"{name} is {value!r}, and must be {kind}, or one for each of {channels} channel(s)"
    )


def value_table(tensor: ImageTensor, mean: PerChannel | None, std: PerChannel | None) -> Array:
    """For each channel, what the input holds for each of the 256 values of a pixel."""
    info, pixels = tensor.info, np.tile(np.arange(256), (tensor.channels, 1))
    if mean is None and std is None:
        if info.dtype.itemsize == 1:
            # Calibration has spread the model's range, whatever it is, over the type's.
            return np.asarray(pixels + np.iinfo(info.dtype).min, info.dtype)
        if tensor.has_unknown_range:
            mean = std = 127.5
    means = _per_channel("mean", 0 if mean is None else mean, tensor.channels)
    deviations = _per_channel("std", 1 if std is None else std, tensor.channels)
    real = (pixels - means[:, None]) / deviations[:, None]
    if info.dtype.kind != "f":
        check_range(real, tensor.channels, info, _CHOOSE_MEAN_AND_STD)
    if info.dtype.kind == "f" or info.scale:
        return quantize(real, info)
    limits = np.iinfo(info.dtype)
    return np.asarray(np.rint(real).clip(limits.min, limits.max), info.dtype)


def _fitted(size: tuple[int, int], room: tuple[int, int]) -> tuple[int, int]:
    """The largest width and height in the proportions of `size` that `room` holds."""
    scale = min(room[0] / size[0], room[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


class _Fit(NamedTuple):
    crop: tuple[slice, ...]
    """The rows and columns of the picture that are used."""
    window: tuple[slice, ...]
    """Those of the input that they fill."""
    place: tuple[float, ...]


@lru_cache(maxsize=32)
def _fit(size: tuple[int, int], full: tuple[int, int], resize: Resize, centered: bool) -> _Fit:
    if resize == "stretch":
        return _Fit((), (), (0, 0, 1, 1))
    if resize == "crop":
        width, height = _fitted(full, size)
        x, y = (size[0] - width) // 2, (size[1] - height) // 2
        place = (-x / width, -y / height, size[0] / width, size[1] / height)
        return _Fit((slice(y, y + height), slice(x, x + width)), (), place)
    width, height = _fitted(size, full)
    x, y = ((full[0] - width) // 2, (full[1] - height) // 2) if centered else (0, 0)
    place = (x / full[0], y / full[1], width / full[0], height / full[1])
    return _Fit((), (slice(y, y + height), slice(x, x + width)), place)


class Preparer:
    """Resizes pictures for one input, and converts their values through a table.

    A letterboxed picture goes in the middle, or at the top left unless `centered`. With `bgr` the
    input takes blue first; `table` is in RGB order either way.
    """

    def __init__(
        self,
        tensor: ImageTensor,
        table: Array,
        resize: Resize,
        padding: int,
        *,
        centered: bool = True,
        bgr: bool = False,
    ) -> None:
        self._tensor, self._resize, self._centered = tensor, resize, centered
        self._bgr = bgr and tensor.channels == 3
        table = table[::-1] if self._bgr else table
        self._table = table.tobytes()
        self._padding_row = np.tile(table[:, padding], (tensor.width, 1))
        self._inputs = Recycler(table.dtype)

    def __call__(self, picture: Picture, copy: Array | None = None) -> tuple[Array, Placement]:
        """Fills `copy`, if given, with the picture's pixels. The placement then refers to that."""
        tensor = self._tensor
        fit = _fit(picture.size, (tensor.width, tensor.height), self._resize, self._centered)
        values, is_new = self._inputs.take(tensor.info.shape, fit.window)
        canvas = tensor.as_rows(values)
        if is_new and self._resize == "letterbox":
            canvas[:] = self._padding_row
        pixels, swap = picture.pixels, picture.is_bgr != self._bgr
        if copy is None:
            _core.resize(pixels[fit.crop], canvas[fit.window], self._table, swap)
        else:
            _core.resize(pixels[fit.crop], canvas[fit.window], self._table, swap, pixels, copy)
            picture = Picture(copy, picture.is_bgr)
        return values, Placement(picture, *fit.place)
