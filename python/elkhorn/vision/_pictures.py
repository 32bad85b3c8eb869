"""Turns a file, a Pillow image or a NumPy frame into an upright RGB picture."""

import io
import os
from typing import IO, Literal, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from .._arguments import INT32_MAX, PathLike, choice, read_file
from .._arrays import Array
from .._errors import InvalidArgumentError

ImageSource: TypeAlias = PathLike | bytes | IO[bytes] | Image.Image | Array
Color: TypeAlias = Literal["rgb", "bgr"]

# By channels: Pillow's mode, and the order of the bytes in an RGB and in a BGR frame.
_FRAME_MODES = {1: ("L", "L", "L"), 3: ("RGB", "RGB", "BGR"), 4: ("RGBA", "RGBA", "BGRA")}


def _from_frame(frame: Array, is_bgr: bool) -> Image.Image:
    pixels = frame[0] if frame.ndim == 4 and len(frame) == 1 else frame
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    fits = pixels.ndim == 3 and pixels.shape[2] in _FRAME_MODES and pixels.size > 0
    if frame.dtype != np.uint8 or not fits:
        raise InvalidArgumentError(
            "a frame is uint8, from 0 to 255, shaped (height, width) or (height, width, 1, 3 or "
            f"4); got {frame.dtype} {frame.shape}"
        )
    height, width, channels = pixels.shape
    mode, *orders = _FRAME_MODES[channels]
    data = np.ascontiguousarray(pixels).data
    return Image.frombytes(mode, (width, height), data, "raw", orders[is_bgr])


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


def _as_rgb(image: Image.Image) -> Image.Image:
    if not image.width or not image.height:
        raise InvalidArgumentError(f"the picture is empty: {image.width} x {image.height} pixels")
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey rather than scale it.
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        # What a viewer shows, rather than the colours that the transparency hides.
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def open_picture(source: ImageSource, color: Color = "rgb") -> Image.Image:
    """The picture shares no memory with `source`, which a camera may go on to overwrite."""
    is_bgr = choice("color", color, ("rgb", "bgr")) == 1
    if isinstance(source, np.ndarray):
        image = _from_frame(source, is_bgr)
    elif isinstance(source, Image.Image):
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
    return _as_rgb(image)
