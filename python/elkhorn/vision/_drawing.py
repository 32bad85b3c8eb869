"""Draws boxes, captions, masks and skeletons on a picture."""

import colorsys
import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._arrays import Array

_Rgb = tuple[int, int, int]
_Area = tuple[float, float, float, float]

_LEAST_KEYPOINT_SCORE = 0.2
_TINT_OPACITY = 140
_LONGEST_CAPTION = 60


def _colour(id: int) -> _Rgb:
    """Steps of the golden ratio keep nearby ids far apart. All are light, to bear black text."""
    red, green, blue = colorsys.hsv_to_rgb((0.42 + id * 0.618034) % 1, 0.52, 255)
    return int(red), int(green), int(blue)


@functools.lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)  # It has few letters beyond English's.


class Canvas:
    """Draws on `image`, which is `scale` times the size of the picture that coordinates are in."""

    def __init__(self, image: Image.Image, scale: float) -> None:
        self.image = image
        self._scale = scale
        self._pen = ImageDraw.Draw(image)
        text_size = max(10, round(sum(image.size) / 70))
        self._font = _font(text_size)
        self._stroke = max(2, text_size // 5)
        self._margin = self._stroke + 1
        self._line_height = round(text_size * 1.45)
        self._captions: list[tuple[_Area, str, int | None]] = []

    def _is_free(self, area: _Area) -> bool:
        left, top, right, bottom = area
        return not any(
            left < other[2] and other[0] < right and top < other[3] and other[1] < bottom
            for other, _, _ in self._captions
        )

    def _caption(self, x: float, heights: Sequence[float], text: str, id: int | None) -> None:
        """Takes the first of `heights` that is free, moved and shortened to stay in the picture."""
        whole = " ".join(text.split())
        for length in range(_LONGEST_CAPTION, 3, -1):
            text = whole if len(whole) <= length else f"{whole[:length].rstrip()}..."
            width = self._font.getlength(text) + 2 * self._margin
            if width <= self.image.width:
                break
        x = max(0, min(x, self.image.width - width))
        tops = (max(0, min(y, self.image.height - self._line_height)) for y in heights)
        areas = ((x, top, x + width, top + self._line_height) for top in tops)
        if area := next(filter(self._is_free, areas), None):
            self._captions.append((area, text, id))

    def legend(self, row: int, text: str, id: int | None) -> None:
        """A caption in the top left corner, in the colour of class `id`, or plain."""
        self._caption(0, [row * self._line_height], text, id)

    def box(self, box: Sequence[float], id: int) -> None:
        self._pen.rectangle([side * self._scale for side in box], None, _colour(id), self._stroke)

    def polygon(self, corners: Sequence[tuple[float, float]], id: int) -> None:
        points = [(x * self._scale, y * self._scale) for x, y in (*corners, *corners[:2])]
        self._pen.line(points, _colour(id), self._stroke, joint="curve")

    def tag(self, box: Sequence[float], text: str, id: int) -> None:
        """A caption at one of the box's left corners, unless earlier ones have taken them all."""
        left, top, _, bottom = (side * self._scale for side in box)
        line = self._line_height
        self._caption(left, [top - line, top, bottom, bottom - line], text, id)

    def finish(self) -> Image.Image:
        """The image, with the captions on top of all else."""
        for (left, top, right, bottom), text, id in self._captions:
            paper, ink = ((32, 32, 32), "white") if id is None else (_colour(id), "black")
            self._pen.rectangle((left, top, right, bottom - 1), paper)
            self._pen.text((left + self._margin, (top + bottom) / 2), text, ink, self._font, "lm")
        return self.image

    def tint(self, mask: Array) -> None:
        """Colours each pixel by its class, but for class 0, the background."""
        ids = Image.fromarray(mask.astype(np.uint8))
        ids = ids.resize(self.image.size, Image.Resampling.NEAREST)
        opacity = ids.point([0] + [_TINT_OPACITY] * 255)
        ids.putpalette([channel for id in range(256) for channel in _colour(id)])
        self.image.paste(ids.convert("RGB"), mask=opacity)

    def patch(self, left: int, top: int, inside: Array, id: int) -> None:
        """Colours the pixels where `inside`, whose corner is at `left` and `top`, is true."""
        size = [round(side * self._scale) for side in inside.shape[::-1]]
        if min(size):
            opacity = Image.fromarray(inside * np.uint8(_TINT_OPACITY)).resize(size)
            corner = round(left * self._scale), round(top * self._scale)
            self.image.paste(_colour(id), corner, opacity)

    def skeleton(
        self,
        keypoints: Sequence[tuple[float, float, float]],
        bones: Sequence[tuple[int, int]],
        id: int,
    ) -> None:
        seen = {
            index: (x * self._scale, y * self._scale)
            for index, (x, y, score) in enumerate(keypoints)
            if score >= _LEAST_KEYPOINT_SCORE
        }
        for start, end in bones:
            if start in seen and end in seen:
                self._pen.line((seen[start], seen[end]), _colour(id), self._stroke)
        radius = self._stroke
        for x, y in seen.values():
            self._pen.ellipse((x - radius, y - radius, x + radius, y + radius), "white", "black")
