"""Writes pictures as a video or an animation, in the format that a file's suffix names."""

from typing import IO, Protocol

from PIL import Image, ImageOps

from ..._errors import UnsupportedError
from .animation_writing import Apng, Gif, WebP
from .frames import About, Frame
from .reading import INSTALL_PYAV

_ANIMATIONS: dict[str, type[Gif | Apng | WebP]] = {
    ".gif": Gif,
    ".png": Apng,
    ".apng": Apng,
    ".webp": WebP,
}
_CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".webm": "webm"}
WRITTEN_SUFFIXES = (*_CONTAINERS, *_ANIMATIONS)


class _Encoder(Protocol):
    def add(self, image: Image.Image, start: float, end: float) -> None:
        """Every image is RGB, and of one size. It is shown between those times, in seconds."""

    def finish(self, is_whole: bool) -> None:
        """Completes the file, and leaves it open. Called once, also after a failure."""


def usual_suffix(about: About) -> str:
    return {None: ".mp4", "GIF": ".gif", "PNG": ".png"}.get(about.animation_format, ".webp")


def _encoder(file: IO[bytes], suffix: str, about: About, sound: str | None) -> _Encoder:
    if suffix in _ANIMATIONS:
        return _ANIMATIONS[suffix](file, about.plays)
    try:
        from .encoding import VideoEncoder
    except ImportError as error:
        raise UnsupportedError(f"{suffix} needs PyAV ({error}). Run: {INSTALL_PYAV}") from None
    return VideoEncoder(file, _CONTAINERS[suffix], about.is_live, sound)


class Writer:
    """`file` must be seekable. `sound` is a video file whose audio is copied, if it can be."""

    def __init__(self, file: IO[bytes], suffix: str, about: About, sound: str | None) -> None:
        self._encoder = _encoder(file, suffix, about, sound)
        # A picture is held back until the next one tells how long it is shown.
        self._held: tuple[Image.Image, Frame] | None = None

    def add(self, image: Image.Image, frame: Frame) -> None:
        """Shows `image` at the time of `frame`, fitted into the size of the first."""
        held, self._held = self._held, None
        if held:
            self._encoder.add(held[0], held[1].time, frame.time)
            if image.size != held[0].size:
                image = ImageOps.pad(image, held[0].size)
        self._held = image, frame

    def finish(self, is_whole: bool) -> None:
        """If the source was read to its end, sound that outlasts the pictures is kept."""
        try:
            if self._held:
                image, frame = self._held
                self._encoder.add(image, frame.time, frame.time + frame.duration)
        finally:
            self._encoder.finish(is_whole)
