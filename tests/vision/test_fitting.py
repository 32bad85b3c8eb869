"""How a picture is fitted to an input, and how points are mapped back."""

from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn.vision._input import ImageTensor, Preparer, value_table
from elkhorn.vision._pictures import Picture, open_picture
from support.vision_models import answering


def preparer(height, width, resize, *, mean=None, std=None, dtype="uint8", **options):
    model = answering([[0.2, 0.8]], takes=(1, height, width, 3), dtype=dtype)
    tensor = ImageTensor.of(elkhorn.load(model, "cpu").inputs[0])
    return Preparer(tensor, value_table(tensor, mean, std), resize, 114, **options)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize(("size", "left", "top"), [((8, 20), 4, 0), ((30, 12), 0, 11)])
def test_cropping_takes_the_centre(size, left, top):
    frame = noise(*size)
    doubled = frame.repeat(2, 0).repeat(2, 1)
    values, place = preparer(8, 12, "crop")(Picture(doubled))
    assert np.array_equal(values[0], frame[top : top + 8, left : left + 12])
    corners = place.to_pixels(np.array([(0, 0), (1, 1)]))
    assert np.allclose(corners / 2, [(left, top), (left + 12, top + 8)])


def test_the_odd_row_of_padding_goes_below():
    frame = noise(5, 8)
    values, place = preparer(8, 8, "letterbox")(Picture(frame))
    assert np.array_equal(values[0], np.pad(frame, ((1, 2), (0, 0), (0, 0)), constant_values=114))
    assert np.allclose(place.to_pixels(np.array([0, 1 / 8])), 0)


def test_letterboxing_at_the_top_left():
    frame = noise(8, 5)
    values, place = preparer(8, 8, "letterbox", centered=False)(Picture(frame))
    assert np.array_equal(values[0], np.pad(frame, ((0, 0), (0, 3), (0, 0)), constant_values=114))
    assert np.allclose(place.to_pixels(np.array([0.5, 0.5])), 4)


@pytest.mark.parametrize("is_bgr", [False, True])
def test_an_input_in_bgr_order_has_its_mean_given_in_rgb_order(is_bgr):
    rgb = noise(8, 8)
    prepare = preparer(8, 8, "stretch", mean=(1, 2, 3), dtype="float32", bgr=True)
    values, _ = prepare(Picture(rgb[..., ::-1].copy() if is_bgr else rgb, is_bgr))
    assert np.array_equal(values[0], (rgb - (1, 2, 3))[..., ::-1])


@pytest.mark.parametrize("dtype", ["int8", "int16", "float16", "float32", "int64"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("size", [(5, 9), (8, 1), (1, 9)])
def test_every_type_and_layout_of_input_is_padded_and_converted(
    dtype, channels, channels_first, size
):
    shape = (1, channels, 8, 9) if channels_first else (1, 8, 9, channels)
    tensor = ImageTensor(SimpleNamespace(shape=shape), 8, 9, channels, channels_first)
    table = np.random.default_rng(1).integers(-128, 128, (channels, 256)).astype(dtype)
    frame = noise(*size)
    prepare = Preparer(tensor, table, "letterbox", 114, centered=False)
    values, _ = prepare(Picture(frame[..., ::-1].copy(), is_bgr=True))

    canvas = Image.new("RGB", (9, 8), (114,) * 3)
    canvas.paste(Image.fromarray(frame))
    pixels = np.atleast_3d(canvas if channels == 3 else canvas.convert("L"))
    wanted = [table[c][pixels[..., c]] for c in range(channels)]
    assert values.dtype == dtype
    assert np.array_equal(values[0], np.stack(wanted, 0 if channels_first else 2))


def test_a_wide_and_low_picture_is_averaged_across_and_interpolated_down():
    frame = noise(3, 80)
    values, _ = preparer(12, 10, "stretch")(Picture(frame[..., ::-1].copy(), is_bgr=True))
    narrow = Image.fromarray(frame).resize((10, 3), Image.Resampling.BOX)
    wanted = narrow.resize((10, 12), Image.Resampling.BILINEAR)
    assert np.abs(values[0].astype(int) - wanted).max() <= 1


@pytest.mark.parametrize("size", [(1, 1), (5, 7)])
def test_gray_and_opaque_frames_become_three_channels(size):
    frame = noise(*size)
    assert np.array_equal(open_picture(frame[..., 1], "rgb").pixels, frame[..., [1, 1, 1]])
    wide = np.dstack((frame, np.full(size, 255, np.uint8)))
    assert np.array_equal(open_picture(wide, "rgb").pixels, frame)


@pytest.mark.parametrize("where", [(0, 0), (2, 3), (4, 6)])
def test_one_transparent_pixel_of_a_frame_is_white(where):
    wide = np.dstack((noise(5, 7), np.full((5, 7), 255, np.uint8)))
    wide[where] = 0
    wanted = noise(5, 7)
    wanted[where] = 255
    assert np.array_equal(open_picture(wide, "rgb").pixels, wanted)
