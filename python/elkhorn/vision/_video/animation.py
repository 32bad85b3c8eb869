"""Reads animated GIF, PNG, WebP and AVIF pictures with Pillow."""

import itertools
from contextlib import suppress

import numpy as np
from PIL import Image, ImageSequence

from ..._errors import InvalidArgumentError
from .._deep_pictures import WHITE_OF_14_BITS, is_deep
from .._pictures import open_picture
from .frames import About, Frame
from .reader_thread import Reading

# The further pictures of an MPO or a TIFF are previews, depth maps or pages.
_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
# Browsers show a frame of 10 ms or less for 100 ms, and files that state 0 count on it.
_TOO_SHORT_MS, _USUAL_MS = 10, 100


def is_animated(image: Image.Image) -> bool:
    return image.format in _FORMATS and getattr(image, "is_animated", False)


def has_animation_format(path: str) -> bool:
    try:
        with Image.open(path) as image:
            return image.format in _FORMATS
    except Image.DecompressionBombError:
        return True  # `read` reports it.
    except Exception:  # Each of Pillow's decoders has exceptions of its own.
        return False


def _plays(image: Image.Image) -> int:
    if image.format != "GIF":
        return int(image.info.get("loop", 0))
    repeats = image.info.get("loop")
    return 1 if repeats is None else repeats and repeats + 1


def _stated_count(path: str) -> int | None:
    """Counting reads through a GIF, and a failure there would spoil the image for decoding."""
    with suppress(Exception), Image.open(path) as image:
        return getattr(image, "n_frames", 1)
    return None


def _check_depth(path: str) -> None:
    """Pillow composes the frames of a 16-bit colour PNG from their high bytes."""
    with Image.open(path) as image:
        if image.mode.startswith("RGB") and is_deep(image):
            frames = ImageSequence.Iterator(image)
            if all(np.asarray(each)[..., :3].max() <= WHITE_OF_14_BITS for each in frames):
                raise ValueError("it uses only the low bits of 16: save it with 8, or as a video")


def read(path: str) -> Reading:
    number, milliseconds, count = 0, 0.0, _stated_count(path)
    try:
        _check_depth(path)
        with Image.open(path) as image:
            # An APNG may start with a still, for viewers that cannot animate.
            first = int(bool(image.info.get("default_image")))
            yield About(count and count - first, False, image.format, _plays(image))
            for index in range(first, count) if count else itertools.count(first):
                image.seek(index)
                image.load()
                pixels = open_picture(image, "rgb").pixels
                stated = image.info.get("duration", 0)
                duration = stated if stated > _TOO_SHORT_MS else _USUAL_MS
                yield Frame(pixels, number, milliseconds / 1000, duration / 1000)
                number, milliseconds = number + 1, milliseconds + duration
    except MemoryError:
        raise
    except Exception as error:
        raise InvalidArgumentError(
            f"{path} cannot be decoded after {number} frames: {error}"
        ) from None
