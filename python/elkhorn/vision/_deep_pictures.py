"""Reads the whole samples of pictures that have more than 8 bits, and scales them to 8."""

import struct
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps

from .._arrays import Array
from ._sample_range import black_and_white, survey, to_8_bits

Box: TypeAlias = tuple[int, int, int, int]
_Tag = ExifTags.Base

WHITE_OF_14_BITS = 64  # in the high byte of 16
_SURVEYED_PIXELS = 1 << 18
_HEAD_BYTES = 1 << 16
_JPEG_2000_SIZES = b"\xff\x4f\xff\x51"  # The markers SOC and SIZ

# Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTES = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
}
_GREY_WITH_ALPHA = "LA;16B"  # Its four bytes can be read as they are, as RGBA.


def _tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})


def _tag(image: Image.Image, tag: int) -> Any:
    """A TIFF tag's value for the first band."""
    value = _tags(image).get(tag)
    return value[0] if isinstance(value, tuple) and value else value


def _tiles(image: Image.Image) -> list[Any]:
    """Pillow's plan for decoding: a decoder, a box, an offset and arguments. Empty once loaded."""
    return getattr(image, "tile", None) or []


def _maxval(image: Image.Image) -> int | None:
    """That of a binary PGM or PPM with two bytes to a sample."""
    tiles = _tiles(image)
    is_wide = tiles and tiles[0][0] == "ppm" and tiles[0][3][1] > 255 and image.mode in ("I", "RGB")
    return int(tiles[0][3][1]) if is_wide else None


def _raw_mode(image: Image.Image) -> str:
    """How the file lays out a pixel, in Pillow's terms."""
    if _maxval(image):
        return f"{image.mode};16B"
    # A later frame of an animated PNG is painted over the earlier ones.
    is_whole = image.format == "TIFF" or (image.format == "PNG" and image.tell() == 0)
    if not is_whole or not _tiles(image):
        return ""
    arguments = _tiles(image)[0][3]
    return str(arguments if isinstance(arguments, str) else arguments[0])


def _decoded_as(image: Image.Image, file: IO[bytes], raw_mode: str) -> Image.Image:
    """Decodes the file of `image` again, upright."""
    again: Any = Image.open(file)
    again.seek(image.tell())
    tiles = []
    for tile in again.tile:
        decoder, box, offset, arguments = tile
        others = () if decoder == "ppm" or isinstance(arguments, str) else arguments[1:]
        fields = ("raw" if decoder == "ppm" else decoder, box, offset, (raw_mode, *others))
        tiles.append(getattr(tile, "_make", tuple)(fields))  # A named tuple since Pillow 11.
    again.tile = tiles
    return upright(again)


def _significant_bits(file: IO[bytes]) -> int | None:
    """The sBIT chunk of a PNG, which Pillow skips."""
    file.seek(0)
    head, at = file.read(_HEAD_BYTES), 8
    while at + 9 <= len(head):
        length, kind, first = struct.unpack_from(">I4sB", head, at)
        if kind == b"sBIT":
            return int(first)
        at += 12 + length
    return None


def _stated_white(image: Image.Image, file: IO[bytes] | None) -> float | None:
    """None if the file states no more than the width of its samples."""
    bits = _significant_bits(file) if image.format == "PNG" and file else None
    bits = bits or _tag(image, _Tag.BitsPerSample)
    stated = (
        _maxval(image),
        _tag(image, _Tag.MaxSampleValue),
        _tag(image, _Tag.SMaxSampleValue),
        2**bits - 1 if bits in range(1, 16) else None,
    )
    useful = (each for each in stated if isinstance(each, int | float) and 0 < each < 0xFFFF)
    return next(useful, None)


def _true_type(image: Image.Image) -> type | None:
    """The type of a grey TIFF's samples, where Pillow takes the other signedness."""
    layout = image.mode, _tag(image, _Tag.BitsPerSample), _tag(image, _Tag.SampleFormat) or 1
    return {("I", 32, 1): np.uint32, ("L", 8, 2): np.int8}.get(layout)


def upright(image: Image.Image) -> Image.Image:
    """Applies the EXIF orientation, with no copy where there is none."""
    image.load()
    # Pillow turns a TIFF as it loads it.
    is_turned = image.format != "TIFF" and image.getexif().get(_Tag.Orientation, 1) != 1
    return ImageOps.exif_transpose(image) if is_turned else image


def is_deep(image: Image.Image) -> bool:
    """Whether Pillow's own conversion to RGB would clip the samples or drop their low bits."""
    is_planar = _tag(image, _Tag.PlanarConfiguration) == 2 and len(image.getbands()) > 1
    if is_planar and _tag(image, _Tag.BitsPerSample) == 16:
        raise ValueError("Pillow misreads 16-bit colour in planes: save it interleaved")
    is_colour = _raw_mode(image) in (*_LOW_BYTES, _GREY_WITH_ALPHA)
    return is_colour or image.mode[0] in "IF" or _true_type(image) is not None


def is_cut_to_8_bits(image: Image.Image) -> bool:
    """Whether the file has deeper samples, of which Pillow can give only the high bytes."""
    if not _tiles(image):
        return False
    decoder, _, _, arguments = _tiles(image)[0]
    if decoder == "jpeg2k" and (file := getattr(image, "fp", None)):
        file.seek(0)
        _, is_found, fields = file.read(_HEAD_BYTES).partition(_JPEG_2000_SIZES)
        return bool(is_found) and fields[38:39] >= b"\x08"  # The first band's bits, less 1
    if decoder == "ppm_plain" and image.mode == "RGB":
        return bool(arguments[1] > 255)
    return bool(decoder == "SGI16" or (decoder == "sgi_rle" and arguments[2] == 2))


class DeepPicture:
    """An upright picture, whose parts come out with 8 bits to a sample.

    The file of an image that is not loaded yet is decoded apart, and the image stays as it is.
    """

    def __init__(self, image: Image.Image) -> None:
        file = getattr(image, "fp", None) if _tiles(image) else None
        self._stated_white = _stated_white(image, file)
        self._type = _true_type(image)
        self._is_grey = not image.mode.startswith("RGB") or _raw_mode(image) == _GREY_WITH_ALPHA
        self._is_negative = _tag(image, _Tag.PhotometricInterpretation) == 0
        self._clear_colour = image.info.get("transparency")
        self._raw_mode = mode = _raw_mode(image)
        if file and mode == _GREY_WITH_ALPHA:
            self._images = [_decoded_as(image, file, "RGBA")]
        elif file and mode in _LOW_BYTES:
            self._images = [_decoded_as(image, file, each) for each in (mode, _LOW_BYTES[mode])]
        else:
            self._images = [
                _decoded_as(image, file, mode) if _maxval(image) and file else upright(image)
            ]
        self.size = self._images[0].size

    def _samples(self, box: Box) -> tuple[Array, Array | None]:
        """The colours in `box`, with an axis for their bands, and the alpha if there is one."""
        samples, *low_bytes = (np.asarray(image.crop(box)) for image in self._images)
        if low_bytes:
            samples = samples.astype(np.uint16) << 8 | low_bytes[0]
        elif self._raw_mode == _GREY_WITH_ALPHA:
            samples = samples.view(">u2")
        samples = np.atleast_3d(samples.astype(self._type) if self._type else samples)
        has_alpha = samples.shape[2] in (2, 4)
        return (samples[..., :-1], samples[..., -1]) if has_alpha else (samples, None)

    def _opaque(self, boxes: Sequence[Box]) -> int:
        """The alpha that hides what is behind, which may have as few bits as the colours."""
        highest = 0
        for box in boxes:
            if (alpha := self._samples(box)[1]) is None:
                break
            highest = max(highest, int(alpha.max()))
        return highest if highest in (0xFF, 0x3FF, 0xFFF, 0x3FFF) else 0xFFFF

    def parts(self, boxes: Sequence[Box]) -> Iterator[Image.Image]:
        """The parts of the picture in `boxes`, which together cover it."""
        step = 3 * (self.size[0] * self.size[1] // _SURVEYED_PIXELS) + 1  # Meets every band.
        found = survey((self._samples(box)[0] for box in boxes), step)
        if found is None:
            raise ValueError("every sample is NaN or infinite")
        black, white = black_and_white(found, self._stated_white, self._is_grey)
        if self._is_negative:
            black, white = white, black
        opaque = self._opaque(boxes)
        for box in boxes:
            colours, alpha = self._samples(box)
            if alpha is None and self._clear_colour is not None:
                alpha = (colours != self._clear_colour).any(axis=2) * opaque
            levels = to_8_bits(colours, black, white)
            if alpha is not None:
                levels = np.dstack((levels, to_8_bits(alpha, 0, opaque)))
            yield Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
