"""Turns decoded frames into RGB pixels, upright and square, as a player shows them."""

import struct
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from ..._arrays import Array

_MOST_STRETCH = 4  # Real pixels are at most about three times as wide as they are high.


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to swap rows and columns, and then the steps down and across: 1, or -1 to flip."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    # The pixel at (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    swaps = abs(b) > abs(a)
    down, across = (b, c) if swaps else (d, a)
    return swaps, -1 if down < 0 else 1, -1 if across < 0 else 1


class Converter:
    def __init__(self, stream: av.VideoStream) -> None:
        self._decoder = stream.codec_context
        self._reformatter = VideoReformatter()
        self._orientation: tuple[bool, int, int] | None = None
        # A container's word overrides the codec's, which may change in mid-stream.
        stated = stream.sample_aspect_ratio
        self._container_aspect = stated if stated != self._decoder.sample_aspect_ratio else None

    def _pixel_aspect(self) -> Fraction | int:
        aspect = self._container_aspect or self._decoder.sample_aspect_ratio or 1
        return aspect if 1 / _MOST_STRETCH <= aspect <= _MOST_STRETCH else 1

    def __call__(self, frame: av.VideoFrame) -> Array:
        self._orientation = self._orientation or _orientation(frame)
        swaps, down, across = self._orientation
        pixels = self._reformatter.reformat(
            frame,
            width=max(1, round(frame.width * self._pixel_aspect())),
            format="rgb24",
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.JPEG,
        ).to_ndarray()
        whole = pixels.view("V3")  # NumPy moves whole pixels faster than their bytes.
        upright = (whole.swapaxes(0, 1) if swaps else whole)[::down, ::across]
        return np.ascontiguousarray(upright).view(np.uint8)
