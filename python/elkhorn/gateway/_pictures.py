"""Decodes the picture files that clients send."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, PngImagePlugin

from .._errors import InvalidArgumentError
from ..vision._pictures import Picture, decode_file, decoding, identify
from ._refusal import invalid, too_large

# Pillow's other decoders get little use, and one of them starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
_BOMBS = (Image.DecompressionBombError, Image.DecompressionBombWarning)
_MOST_PNG_TEXT_BYTES = 2 << 20
_NAME = "the image"


class PictureReader:
    """It sets Pillow up for the whole process. Pillow's own limit also covers frames and tiles."""

    def __init__(self, max_pixels: int) -> None:
        Image.init()
        self._formats = [name for name in _FORMATS if name in Image.OPEN]
        Image.MAX_IMAGE_PIXELS = self._max_pixels = max_pixels
        warnings.filterwarnings("ignore", module=r"PIL\.")  # such as of a camera's damaged EXIF
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        PngImagePlugin.MAX_TEXT_MEMORY = _MOST_PNG_TEXT_BYTES

    def count_pixels(self, file: bytes) -> int:
        with self._refusing():
            image = identify(io.BytesIO(file), _NAME, self._formats)
        if any(codec in Image.DECODERS for codec, *_ in image.tile):
            # Those are written in Python, and would hold up every other thread for seconds.
            raise invalid(f"{_NAME} is a rare kind of {image.format}: send it as JPEG or PNG")
        return image.width * image.height

    def decode(self, file: bytes) -> Picture:
        with self._refusing():
            return Picture(decode_file(io.BytesIO(file), _NAME, self._formats))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            with decoding(_NAME):
                yield
        except InvalidArgumentError as error:
            if isinstance(error.__context__, _BOMBS):
                why = f"{_NAME} has more than {self._max_pixels} pixels (--max-pixels)"
                raise too_large(why) from None
            raise invalid(str(error)) from None
