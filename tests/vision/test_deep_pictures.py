"""Pictures with more than 8 bits to a sample, and large ones."""

import io
import struct
import zlib

import av
import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn import vision
from elkhorn.vision._pictures import open_picture
from support.videos import write_clip

pytestmark = pytest.mark.filterwarnings("error")

COLOUR = np.random.default_rng(0).integers(0, 256, (48, 64, 3))
COLOUR[0, :8], COLOUR[1, :8] = 0, 255
GREY = COLOUR[..., :1]


def assert_shows(source, wanted, within=1):
    pixels = open_picture(source, "rgb").pixels
    assert pixels.shape == (*wanted.shape[:2], 3)
    assert np.abs(pixels - wanted.astype(float)).max() <= within


def with_bits(levels, bits):
    return np.rint(levels / 255 * (2**bits - 1))


def png(samples, **chunks):
    """Pillow writes no 16-bit colour."""
    height, width, bands = samples.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[bands])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    chunks = {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    bodies = (kind.encode() + data for kind, data in chunks.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
        for body in bodies
    )


def tiff(samples, dtype="<u2", tags=None, deflate=False):
    dtype, (height, width, bands) = np.dtype(dtype), samples.shape
    order = dtype.str[0].replace("|", "<")
    data = samples.astype(dtype).tobytes()
    data = zlib.compress(data) if deflate else data
    fields = {256: width, 257: height, 258: 8 * dtype.itemsize, 259: 8 if deflate else 1, 273: 8}
    fields |= {262: 1 + (bands > 1), 277: bands, 278: height, 279: len(data)}
    fields |= {339: "uif".index(dtype.kind) + 1, **(tags or {})}
    entries = [struct.pack(f"{order}HHIH2x", tag, 3, 1, fields[tag]) for tag in sorted(fields)]
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(data))
    return start + data + struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4)


def netpbm(samples, maxval=65535):
    height, width, bands = samples.shape
    header = f"P{5 + bands // 3} {width} {height} {maxval}\n"
    return header.encode() + samples.astype(">u2").tobytes()


WRITERS = {
    "png": png,
    "tiff": tiff,
    "big-endian tiff": lambda samples: tiff(samples, ">u2"),
    "deflated tiff": lambda samples: tiff(samples, deflate=True),
    "netpbm": netpbm,
}


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("levels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize("kind", WRITERS)
def test_fewer_bits_in_a_16_bit_file_fill_the_range(kind, levels, bits):
    data = WRITERS[kind](with_bits(levels, bits))
    image = Image.open(io.BytesIO(data))
    for source in (data, image, image):
        assert_shows(source, levels)


@pytest.mark.parametrize("levels", [GREY // 5, COLOUR // 5], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "write",
    [
        lambda samples: png(samples, sBIT=bytes([12] * samples.shape[2])),
        lambda samples: tiff(samples, tags={281: 4095}),
        lambda samples: netpbm(samples, 4095),
    ],
    ids=["sBIT", "MaxSampleValue", "maxval"],
)
def test_a_dim_picture_stays_dim_if_its_file_states_the_range(write, levels):
    assert_shows(write(with_bits(levels, 12)), levels)


def test_significant_bits_may_be_the_high_ones():
    assert_shows(png(with_bits(COLOUR, 12) * 16, sBIT=bytes([12] * 3)), COLOUR)


def test_a_dark_16_bit_picture_is_brightened_unless_it_was_widened_from_8_bits():
    assert_shows(png(with_bits(COLOUR, 16) // 4), COLOUR)
    assert_shows(png(COLOUR // 8 * 257), COLOUR // 8, within=0)


@pytest.mark.parametrize(
    ("samples", "dtype"),
    [
        (GREY, "<i4"),
        (with_bits(GREY, 31), "<i4"),
        (with_bits(GREY, 32), "<u4"),
        (GREY - 128, "i1"),
        (GREY * 257 - 32768, "<i2"),
        (GREY * 8 - 1024, "<i2"),
        (GREY / 255, "<f4"),
        (GREY / 127.5 - 1, "<f4"),
        (GREY, "<f4"),
        (GREY * 1e-9, "<f4"),
        (GREY * 1e12, "<f4"),
        (GREY / 25 + 18, "<f4"),
        (GREY * 2 + 29000, "<u2"),
    ],
    ids=range(13),
)
def test_wide_signed_float_and_thermal_samples_are_scaled(samples, dtype):
    assert_shows(tiff(samples, dtype), GREY)
    assert_shows(Image.fromarray(samples[..., 0].astype(np.float32)), GREY)


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4"])
def test_a_pillow_image_with_no_file_is_scaled(dtype):
    assert_shows(Image.fromarray(with_bits(GREY, 12)[..., 0].astype(dtype)), GREY)


def test_a_dead_and_a_hot_pixel_do_not_flatten_a_thermal_picture():
    samples = GREY * 2 + 29000
    samples[0, 0], samples[1, 0] = 0, 65535
    assert_shows(png(samples), GREY)


def test_one_small_spot_shows():
    mask = np.zeros_like(GREY)
    mask[5, 5] = 1
    assert_shows(png(mask), mask * 255)


@pytest.mark.parametrize("value", [0, 255])
def test_an_even_picture_keeps_its_level(value):
    assert_shows(tiff(np.full_like(GREY, value) / 255, "<f4"), np.full_like(GREY, value))


def test_values_that_are_not_numbers_do_not_affect_the_others():
    samples = GREY / 255
    samples[0, :6, 0], samples[1, 0] = (np.nan, -np.inf, *[-3.4e38] * 4), np.inf
    assert_shows(tiff(samples, "<f4"), GREY)


def test_a_tiff_may_call_zero_white():
    assert_shows(tiff(65535 - GREY * 257, tags={262: 0}), GREY)


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("levels", [GREY, COLOUR], ids=["grey", "colour"])
def test_deep_transparency_becomes_white(levels, bits):
    alpha = np.full_like(GREY, 255)
    alpha[20:] = 0
    assert_shows(png(with_bits(np.dstack((levels, alpha)), bits)), np.where(alpha, levels, 255))
    keyed = png(with_bits(levels, bits), tRNS=bytes(2 * levels.shape[2]))
    assert_shows(keyed, np.where(levels.any(axis=2, keepdims=True), levels, 255))


@pytest.mark.parametrize("levels", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_deep_picture_is_turned_upright(levels):
    stored, exif = np.rot90(with_bits(levels, 12)), Image.Exif()
    exif[0x0112] = 6
    assert_shows(png(stored, eXIf=exif.tobytes()[6:]), levels)
    assert_shows(tiff(stored, tags={0x0112: 6}), levels)


@pytest.mark.parametrize("repeats", [(20, 9, 1), (1, 4200, 1)], ids=["tall", "wide"])
def test_the_parts_of_a_large_picture_join_up(repeats):
    levels = np.tile(COLOUR[: 3 * repeats[0]], repeats)
    levels[len(levels) // 2 :] //= 8
    assert_shows(png(with_bits(levels, 12)), levels)
    opaque = Image.fromarray(levels.astype(np.uint8)).convert("RGBA")
    assert_shows(opaque, levels, within=0)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (tiff(GREY * np.nan, "<f4"), "every sample is NaN or infinite"),
        (tiff(COLOUR, "<f4"), "float or 32-bit colour"),
        (tiff(GREY, "<f8"), "64 bits"),
        (tiff(COLOUR, tags={284: 2}), "16-bit colour in planes"),
        (png(COLOUR)[:3000], "truncated"),
    ],
    ids=range(5),
)
def test_what_cannot_be_scaled_is_refused_by_name(data, complaint):
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        open_picture(data, "rgb")


@pytest.mark.parametrize("ground", [(203, 195, 179), (234,)])
def test_a_small_object_on_an_even_ground_is_not_stretched_away(ground):
    levels = np.random.default_rng(0).normal(ground, 1, (500, 700, len(ground)))
    levels[100:114, 100:114] = 40
    assert_shows(png(with_bits(levels, 16)), levels)


def as_text(samples):
    return f"P3 64 48 65535 {' '.join(map(str, samples.astype(int).ravel()))}".encode()


def jpeg_2000(samples):
    file = io.BytesIO()
    with av.open(file, "w", "image2pipe") as container:
        stream = container.add_stream("jpeg2000", width=64, height=48, pix_fmt="rgb48le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(samples.astype("u2"), "rgb48le")))
        container.mux(stream.encode())
    return file.getvalue()


@pytest.mark.parametrize("write", [as_text, jpeg_2000])
def test_low_bits_that_pillow_drops_are_refused_rather_than_black(write):
    assert open_picture(write(with_bits(COLOUR, 16)), "rgb").pixels.mean() > 100
    with pytest.raises(elkhorn.InvalidArgumentError, match="low bits of 16"):
        open_picture(write(with_bits(COLOUR, 12)), "rgb")


def test_an_animation_in_the_low_bits_is_refused_and_one_that_fades_in_is_not(tmp_path):
    def fading_in(name, white):
        levels = (np.full((8, 8, 3), level, np.uint16) for level in (0, white // 5, white))
        frames = [av.VideoFrame.from_ndarray(each, "rgb48le") for each in levels]
        return write_clip(tmp_path / name, frames, codec="apng", pix_fmt="rgb48be")

    with pytest.raises(elkhorn.InvalidArgumentError, match="low bits of 16"):
        list(vision.read_video(fading_in("12.apng", 0xFFF)))
    frames = vision.read_video(fading_in("16.apng", 0xFFFF))
    assert [frame.pixels.mean() for frame in frames] == [0, 51, 255]
