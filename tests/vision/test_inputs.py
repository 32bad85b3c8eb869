"""What a model is fed, for each kind of picture and each kind of input."""

import io

import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn import vision
from support.vision_inputs import fed
from support.vision_models import answering, flat

pytestmark = pytest.mark.filterwarnings("error")

SCORES = [[0.2, 0.8]]
YOLO = np.zeros((1, 6, 84), np.float32)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def area_means(pixels, height, width):
    """Exact, by way of a grid that both sizes divide."""
    for axis, size in enumerate((height, width)):
        fine = np.moveaxis(np.repeat(pixels, size, axis), axis, 0)
        pixels = np.moveaxis(fine.reshape(size, -1, *fine.shape[1:]).mean(axis=1), 0, axis)
    return pixels


@pytest.mark.parametrize("size", [(12, 10), (24, 30), (13, 11), (31, 97), (12, 523), (130, 10)])
def test_shrinking_averages_the_area_under_each_pixel(size):
    frame = noise(*size)
    # The weights of rows have 8 bits, which shows only on noise.
    assert np.abs(fed(frame, takes=(1, 12, 10, 3)) - area_means(frame, 12, 10)).max() < 2


@pytest.mark.parametrize("size", [(1, 1), (1, 7), (2, 2), (32, 32), (63, 17)])
def test_enlarging_is_bilinear(size):
    frame = noise(*size)
    wanted = Image.fromarray(frame).resize((64, 64), Image.Resampling.BILINEAR)
    assert np.abs(fed(frame).astype(int) - wanted).max() <= 2


def test_every_kind_of_source_gives_the_same_input(tmp_path):
    frame = noise(64, 64)
    image = Image.fromarray(frame)
    image.save(tmp_path / "a.png")
    opaque, padded = (np.dstack((frame, flat([fourth], 64, 64))) for fourth in (255, 0))
    data, strided = encoded(image), np.asfortranarray(frame)
    for source in (tmp_path / "a.png", data, io.BytesIO(data), image, frame[None], strided):
        assert np.array_equal(fed(source), frame)
    for source in (opaque, padded):
        assert np.array_equal(fed(source), frame)
        assert np.array_equal(fed(source[..., [2, 1, 0, 3]], color="bgr"), frame)
    assert np.array_equal(fed(frame[..., ::-1], color="bgr"), frame)
    assert np.array_equal(fed(image, color="bgr"), frame)


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(3, lambda a: np.rot90(a, 2)), (6, np.rot90), (8, lambda a: np.rot90(a, -1)), (2, np.fliplr)],
)
def test_exif_rotation_is_honoured(orientation, stored):
    upright, exif = noise(8, 12), Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(stored(upright)), exif=exif)
    for source in (data, Image.open(io.BytesIO(data))):
        assert np.array_equal(fed(source, takes=(1, 8, 12, 3)), upright)
        assert vision.classify(answering(SCORES), source).size == (12, 8)


def palette(**info):
    image = Image.new("P", (8, 8), 1)
    image.putpalette([0, 0, 0, 10, 200, 30])
    return encoded(image, **info)


@pytest.mark.parametrize(
    ("picture", "colour"),
    [
        (encoded(Image.new("L", (8, 8), 70)), (70, 70, 70)),
        (encoded(Image.new("1", (8, 8), 1)), (255, 255, 255)),
        (encoded(Image.new("I;16", (8, 8), 70 * 257)), (70, 70, 70)),
        (encoded(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "TIFF"), (0, 255, 255)),
        (encoded(Image.new("RGBA", (8, 8), (0, 0, 255, 51))), (204, 204, 255)),
        (encoded(Image.new("LA", (8, 8), (0, 0))), (255, 255, 255)),
        (palette(), (10, 200, 30)),
        (palette(transparency=1), (255, 255, 255)),
        (flat([70]), (70, 70, 70)),
        (flat([70])[..., 0], (70, 70, 70)),
    ],
    ids=range(10),
)
def test_every_mode_looks_as_it_does_in_a_viewer(picture, colour):
    assert (fed(picture) == colour).all()


@pytest.mark.parametrize(
    ("output", "tensor", "options", "wanted"),
    [
        (SCORES, ("uint8", 1 / 128, 128), {}, (0, 51, 255)),
        (SCORES, ("int8", 1 / 255, -128), {}, (-128, -77, 127)),
        (SCORES, ("int8", 0.5, 3), {"mean": 51, "std": 17}, (-3, 3, 27)),
        (SCORES, ("float32", None, 0), {"std": 1}, (0, 51, 255)),
        (SCORES, ("float32", None, 0), {"mean": (1, 2, 5), "std": (1, 7, 10)}, (-1, 7, 25)),
        (SCORES, ("int16", 0.001, 0), {"std": 255}, (0, 200, 1000)),
        (YOLO, ("uint8", 1 / 255, 0), {}, (0, 51, 255)),
        (YOLO, ("int8", 0.02, -14), {}, (-14, -4, 36)),
        (YOLO, ("int8", 0.02, -14), {"std": 85}, (-14, 16, 127)),
        (YOLO, ("float32", None, 0), {}, (0, 0.2, 1)),
        (np.zeros((1, 64, 64), np.int32), ("float32", None, 0), {}, (-1, -0.6, 1)),
        (np.zeros((1, 1, 17, 3), np.float32), ("float32", None, 0), {}, (0, 51, 255)),
        (np.zeros((1, 1, 17, 3), np.float32), ("int32", None, 0), {}, (0, 51, 255)),
    ],
)
def test_pixels_are_mapped_to_the_models_range(output, tensor, options, wanted):
    tensor = dict(zip(("dtype", "scale", "zero_point"), tensor, strict=True))
    values = fed(flat((255, 51, 0)), output, color="bgr", options=options, **tensor)
    assert np.allclose(values, wanted)


@pytest.mark.parametrize(
    ("output", "tensor", "options", "found"),
    [
        (SCORES, ("uint8", 1 / 128, 128), {"std": 1}, "0 to 255"),
        (SCORES, ("uint8", 1 / 128, 128), {"mean": 102, "std": 51}, "-2 to 3"),
        (SCORES, ("int8", 1 / 255, -128), {"mean": 127.5, "std": 127.5}, "-1 to 1"),
        (SCORES, ("int8", 1 / 255, -128), {"std": (255, 255, 127.5)}, "0 to 2"),
        (SCORES, ("int8", None, 0), {"std": 1}, "0 to 255"),
        (YOLO, ("uint8", 1 / 1024, 0), {}, "0 to 1"),
    ],
)
def test_a_mean_and_std_that_would_clip_the_picture_are_refused(output, tensor, options, found):
    tensor = dict(zip(("dtype", "scale", "zero_point"), tensor, strict=True))
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"go from {found} and .*\n.*mean"):
        vision.Model(answering(output, **tensor), device="cpu", **options)


def test_a_float_classifier_is_told_what_range_it_got():
    with pytest.warns(UserWarning, match="given -1 to 1"):
        assert np.allclose(fed(flat((0, 51, 255)), dtype="float32"), (-1, -0.6, 1))


def test_grey_and_channels_first_inputs():
    for shape in ((1, 9, 8), (1, 9, 8, 1), (1, 1, 9, 8)):
        assert (fed(flat((255, 0, 0)), takes=shape) == 76).all()  # ITU-R 601: 0.299 of red
    frame = noise(9, 8)
    assert np.array_equal(fed(frame, takes=(1, 3, 9, 8)), frame.transpose(2, 0, 1))


def test_yolo_is_letterboxed_on_grey():
    values = fed(flat((255, 0, 0), 10, 20), YOLO, dtype="int8", scale=1 / 255, zero_point=-128)
    assert (values[16:48] == (127, -128, -128)).all()
    assert (np.concatenate((values[:16], values[48:])) == 114 - 128).all()


def test_a_sliver_keeps_one_row():
    values = fed(flat((9, 9, 9), 1, 5000), options={"resize": "letterbox"})
    assert values.any(axis=(1, 2)).sum() == 1


@pytest.mark.parametrize(
    ("picture", "complaint"),
    [
        (np.zeros((8, 8, 3), np.float32), r"uint8.*got float32 \(8, 8, 3\)"),
        (np.zeros((3, 8, 8), np.uint8), r"got uint8 \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), r"got uint8 \(0, 8, 3\)"),
        (np.zeros(3, np.uint8), r"got uint8 \(3,\)"),
        (None, "not NoneType"),
        (b"text", "not a picture"),
        (encoded(Image.fromarray(noise(64, 64)))[:5000], "truncated"),
        (b"P6 20000 20000 255 ", "exceeds limit"),
        (Image.new("RGB", (0, 4)), "empty"),
    ],
    ids=range(9),
)
def test_a_bad_picture_is_refused_with_the_reason(picture, complaint):
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        fed(picture)


@pytest.mark.parametrize(
    "option",
    [{"std": 0}, {"mean": (1, 2)}, {"threshold": 50}, {"top_k": 0}, {"resize": "x"}, {"labels": 3}],
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"{min(option)} is"):
        vision.Model(answering(SCORES), **option)
