"""Writes GIF, APNG and WebP animations a frame at a time.

Pillow compresses each frame. Its own writers of animations hold all the frames in memory.
"""

import io
import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import IO

from PIL import GifImagePlugin, Image

_MOST = 0xFFFF  # of a delay in its units, and of the plays


class _Animation(ABC):
    _UNITS_PER_SECOND = 1000
    _LEAST_DELAY = 11  # Browsers slow a shorter frame down to 100 ms.
    _TRAILER = b""

    def __init__(self, file: IO[bytes], plays: int) -> None:
        self._file, self._plays = file, min(plays, _MOST)
        self._size = (0, 0)
        self._count = self._elapsed = 0

    @abstractmethod
    def _header(self, file_size: int) -> bytes:
        """Always of one length, since it is written again at the end."""

    @abstractmethod
    def _frame(self, image: Image.Image, delay: int) -> bytes: ...

    def add(self, image: Image.Image, start: float, end: float) -> None:
        delay = round(end * self._UNITS_PER_SECOND) - self._elapsed
        if not self._count:
            self._size, delay = image.size, max(delay, self._LEAST_DELAY)
            self._file.write(self._header(0))
        # A frame that is too short to show gives its time to the next.
        if delay >= self._LEAST_DELAY:
            self._file.write(self._frame(image, min(delay, _MOST)))
            self._count += 1
            self._elapsed += delay

    def finish(self, is_whole: bool) -> None:
        if self._count:
            self._file.write(self._TRAILER)
            header = self._header(self._file.tell())
            self._file.seek(0)
            self._file.write(header)


class Gif(_Animation):
    _UNITS_PER_SECOND = 100
    _LEAST_DELAY = 2
    _TRAILER = b";"

    def _header(self, file_size: int) -> bytes:
        screen = b"GIF89a" + struct.pack("<HHBBB", *self._size, 0x70, 0, 0)
        repeats = b"!\xff\x0bNETSCAPE2.0\x03\x01" + struct.pack("<Hx", max(self._plays - 1, 0))
        return screen if self._plays == 1 else screen + repeats

    def _frame(self, image: Image.Image, delay: int) -> bytes:
        indexed = image.quantize(method=Image.Quantize.FASTOCTREE)
        parts = GifImagePlugin.getdata(indexed, duration=delay * 10, include_color_table=True)
        return b"".join(parts)


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def _png_pixel_data(image: Image.Image) -> Iterator[bytes]:
    still = io.BytesIO()
    image.save(still, "PNG", compress_level=3)
    still.seek(8)
    while head := still.read(8):
        length, kind = struct.unpack(">I4s", head)
        data = still.read(length + 4)[:length]
        if kind == b"IDAT":
            yield data


class Apng(_Animation):
    _TRAILER = _png_chunk(b"IEND", b"")

    def _header(self, file_size: int) -> bytes:
        rgb = _png_chunk(b"IHDR", struct.pack(">IIBB3x", *self._size, 8, 2))
        animated = _png_chunk(b"acTL", struct.pack(">II", self._count, self._plays))
        return b"\x89PNG\r\n\x1a\n" + rgb + animated

    def _frame(self, image: Image.Image, delay: int) -> bytes:
        # The fcTL and fdAT chunks are numbered together, and the first frame has no fdAT.
        number = max(2 * self._count - 1, 0)
        control = struct.pack(">III8xHH2x", number, *self._size, delay, self._UNITS_PER_SECOND)
        data = b"".join(_png_pixel_data(image))
        if not self._count:
            return _png_chunk(b"fcTL", control) + _png_chunk(b"IDAT", data)
        numbered = struct.pack(">I", number + 1) + data
        return _png_chunk(b"fcTL", control) + _png_chunk(b"fdAT", numbered)


def _riff_chunk(kind: bytes, data: bytes) -> bytes:
    return kind + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


def _three_bytes_each(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(3, "little") for number in numbers)


class WebP(_Animation):
    def _header(self, file_size: int) -> bytes:
        width, height = self._size
        animated = _riff_chunk(b"VP8X", b"\x02\0\0\0" + _three_bytes_each(width - 1, height - 1))
        plays = _riff_chunk(b"ANIM", struct.pack("<IH", 0xFFFFFFFF, self._plays))
        return b"RIFF" + struct.pack("<I", max(file_size - 8, 0)) + b"WEBP" + animated + plays

    def _frame(self, image: Image.Image, delay: int) -> bytes:
        still = io.BytesIO()
        image.save(still, "WEBP", quality=90)
        place = _three_bytes_each(0, 0, image.width - 1, image.height - 1, delay)
        # After its 12 bytes of header, an opaque still is one chunk. The 2 turns blending off.
        return _riff_chunk(b"ANMF", place + b"\x02" + still.getvalue()[12:])
