"""Turns a file, a Pillow image or a NumPy frame into an upright picture of three channels."""

import io
import os
from dataclasses import dataclass
from typing import IO, Literal, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .._arguments import INT32_MAX, PathLike, choice
from .._arrays import Array
from .._errors import InvalidArgumentError
from .._files import read_file
from ._video.frames import Frame

ImageSource: TypeAlias = PathLike | bytes | IO[bytes] | Image.Image | Array | Frame
Color: TypeAlias = Literal["rgb", "bgr"]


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
    is_padded = pixels.ndim == 3 and not pixels[..., 3].any()
    image = Image.fromarray(pixels)
    return _from_image(image.convert("RGB") if is_padded else image)


def _from_file(file: IO[bytes], name: str) -> Image.Image:
    try:
        image = Image.open(file)
        ImageOps.exif_transpose(image, in_place=True)
        image.load()
    except UnidentifiedImageError:
        raise InvalidArgumentError(f"{name} is not a picture in a format Pillow reads") from None
    except Exception as error:  # Each of Pillow's decoders has exceptions of its own.
        raise InvalidArgumentError(f"{name} cannot be decoded: {error}") from None
    return image


def _from_image(image: Image.Image) -> Array:
    if not image.width or not image.height:
        raise InvalidArgumentError(f"the picture is empty: {image.width} x {image.height} pixels")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey rather than scale it.
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        # What a viewer shows, rather than the colours that the transparency hides.
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def open_picture(source: ImageSource, color: Color) -> Picture:
    """The picture of a NumPy frame may share its memory."""
    is_bgr = choice("color", color, ("rgb", "bgr")) == "bgr"
    if isinstance(source, Frame):
        return open_picture(source.pixels, "rgb")
    if isinstance(source, np.ndarray):
        return Picture(_from_frame(source), is_bgr)
    if isinstance(source, Image.Image):
        image = ImageOps.exif_transpose(source)
    elif isinstance(source, str | os.PathLike):
        image = _from_file(io.BytesIO(read_file("image", source, INT32_MAX)), os.fspath(source))
    elif isinstance(source, bytes | bytearray):
        image = _from_file(io.BytesIO(source), "the data")
    elif hasattr(source, "read"):
        image = _from_file(source, "the file")
    else:
        raise InvalidArgumentError(
            "a picture is a path, a file, a file's bytes, a Pillow image or a NumPy frame, "
            f"not {type(source).__name__}"
        )
    return Picture(_from_image(image))
