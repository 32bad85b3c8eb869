"""Turns a file, a Pillow image or a NumPy frame into an upright picture of three channels."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Literal, TypeAlias

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from .. import _core
from .._arguments import INT32_MAX, PathLike, choice
from .._arrays import Array
from .._errors import Error, InvalidArgumentError, _OutOfMemoryError
from .._files import read_file
from ._deep_pictures import WHITE_OF_14_BITS, Box, DeepPicture, is_cut_to_8_bits, is_deep, upright
from ._video.frames import Frame

ImageSource: TypeAlias = PathLike | bytes | IO[bytes] | Image.Image | Array | Frame
Color: TypeAlias = Literal["rgb", "bgr"]

_PART_PIXELS = 1 << 18
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: Array
    """Contiguous uint8, shaped (height, width, 3)."""
    is_bgr: bool = False

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    def to_image(self) -> Image.Image:
        order = "BGR" if self.is_bgr else "RGB"
        return Image.frombytes("RGB", self.size, self.pixels.data, "raw", order)


def _from_frame(frame: Array) -> Array:
    pixels = frame[0] if frame.ndim == 4 and len(frame) == 1 else frame
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    fits = pixels.ndim > 1 and pixels.shape[2:] in ((), (3,), (4,)) and pixels.size > 0
    if frame.dtype != np.uint8 or not fits:
        raise InvalidArgumentError(
            "a frame is uint8, from 0 to 255, shaped (height, width) or (height, width, 1, 3 or "
            f"4); got {frame.dtype} {frame.shape}"
        )
    if pixels.shape[2:] == (3,):
        return np.ascontiguousarray(pixels)
    # Some cameras pad pixels with a fourth byte of zero, which does not mean a blank picture.
    opaque = np.empty((*pixels.shape[:2], 3), np.uint8)
    if _core.to_three_channels(np.ascontiguousarray(pixels), opaque):
        return opaque
    return _from_image(Image.fromarray(pixels))


def _boxes(width: int, height: int) -> list[Box]:
    """Divides a picture, so that each step of a conversion copies only a small part."""
    across = min(width, _PART_PIXELS)
    down = _PART_PIXELS // across
    return [
        (left, top, min(left + across, width), min(top + down, height))
        for top in range(0, height, down)
        for left in range(0, width, across)
    ]


def _on_white(image: Image.Image) -> Array:
    if image.mode in ("RGBA", "RGBa", "LA", "PA") or "transparency" in image.info:
        # What a viewer shows, rather than the colours that the transparency hides.
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_image(image: Image.Image) -> Array:
    if not image.width or not image.height:
        raise InvalidArgumentError(f"the picture is empty: {image.width} x {image.height} pixels")
    whole = DeepPicture(image) if is_deep(image) else upright(image)
    boxes = _boxes(*whole.size)
    if isinstance(whole, Image.Image) and len(boxes) == 1:
        return _on_white(whole)
    parts = whole.parts(boxes) if isinstance(whole, DeepPicture) else map(whole.crop, boxes)
    pixels = np.empty((whole.size[1], whole.size[0], 3), np.uint8)
    for (left, top, right, bottom), part in zip(boxes, parts, strict=True):
        pixels[top:bottom, left:right] = _on_white(part)
    return pixels


def identify(file: IO[bytes], name: str, formats: list[str] | None = None) -> ImageFile.ImageFile:
    """Reads only the header."""
    try:
        return Image.open(file, formats=formats)
    except UnidentifiedImageError:
        if isinstance(file, io.BytesIO) and file.getvalue().startswith(_TIFF_STARTS):
            raise InvalidArgumentError(
                f"{name} is a TIFF that is damaged, or whose samples Pillow does not read, such as "
                "float or 32-bit colour, 64 bits, or packed 10 or 14 bits: save it with 8 or 16"
            ) from None
        known = f"one of the formats {', '.join(formats)}" if formats else "a format Pillow reads"
        raise InvalidArgumentError(f"{name} is not a picture in {known}") from None


def decode_file(file: IO[bytes], name: str, formats: list[str] | None = None) -> Array:
    image: Image.Image = identify(file, name, formats)
    if is_deep(image):
        return _from_image(image)
    is_cut = is_cut_to_8_bits(image)
    image = upright(image)  # Lets go of the picture as it was stored.
    pixels = _from_image(image)
    if is_cut and pixels.max() <= WHITE_OF_14_BITS:
        raise InvalidArgumentError(
            f"{name} has its picture in the low bits of 16, which Pillow drops in this format: "
            "save it as PNG or TIFF"
        )
    return pixels


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Turns a failure into an error that names the picture and the cause."""
    try:
        yield
    except Error:
        raise
    except MemoryError:
        raise _OutOfMemoryError(f"{name} is too large for the memory that is free") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InvalidArgumentError(
            f"{name} has more pixels than PIL.Image.MAX_IMAGE_PIXELS allows: {error}"
        ) from None
    except Exception as error:  # Each of Pillow's decoders has exceptions of its own.
        cause = str(error) or type(error).__name__
        raise InvalidArgumentError(f"{name} cannot be decoded: {cause}") from None


def open_picture(source: ImageSource, color: Color) -> Picture:
    """The picture of a NumPy frame may share its memory."""
    is_bgr = choice("color", color, ("rgb", "bgr")) == "bgr"
    if isinstance(source, Frame):
        return open_picture(source.pixels, "rgb")
    if isinstance(source, np.ndarray):
        if source.strides[2:] == (-1,) and source.shape[2] == 3:
            # `frame[..., ::-1]` is slow to copy, and the frame under it needs no copying.
            source, is_bgr = source[..., ::-1], not is_bgr
        return Picture(_from_frame(source), is_bgr)
    if isinstance(source, Image.Image):
        with decoding("the image"):
            return Picture(_from_image(source))
    if isinstance(source, str | os.PathLike):
        with decoding(name := os.fspath(source)):
            return Picture(decode_file(io.BytesIO(read_file("image", source, INT32_MAX)), name))
    if isinstance(source, bytes | bytearray):
        with decoding("the data"):
            return Picture(decode_file(io.BytesIO(source), "the data"))
    if hasattr(source, "read"):
        with decoding("the file"):
            return Picture(decode_file(source, "the file"))
    raise InvalidArgumentError(
        "a picture is a path, a file, a file's bytes, a Pillow image or a NumPy frame, "
        f"not {type(source).__name__}"
    )
