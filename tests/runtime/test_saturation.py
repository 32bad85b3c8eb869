"""`quantize=True` saturates outliers, and refuses values that were scaled for another input."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import elkhorn
from support.data import shared_file
from support.tflite_writer import Model


def identity(size=100):
    """Its input holds 0 to 1."""
    model = Model()
    x = model.input((1, size), "uint8", scale=1 / 255, zero_point=0)
    y = model.tensor((1, size), "uint8", scale=1 / 255, zero_point=0)
    model.operator("RELU", [x], [y])
    return elkhorn.load(model.build([y]), "cpu")


def with_values(values, size=100):
    return np.array([[*values, *[0.2] * (size - len(values))]])


@pytest.mark.parametrize(
    ("values", "size"), [([1.2] * 50 + [-0.2] * 50, 100), ([2.9] * 4 + [-1.9], 100), ([2.0], 4)]
)
def test_outliers_and_values_just_outside_saturate(values, size):
    wanted = [255 * (value > 0) for value in values] + [51] * (size - len(values))
    assert_array_equal(identity(size).run(with_values(values, size), quantize=True)[0], [wanted])


@pytest.mark.parametrize(
    "call",
    [
        lambda package, x: package.run(x, quantize=True),
        lambda package, x: package.run(x.astype(np.float16), quantize=True),
        lambda package, x: package.submit(x, quantize=True),
        lambda package, x: list(package.map([with_values([]), x], quantize=True)),
        lambda package, x: package.run(np.concatenate([with_values([])] * 50 + [x]), quantize=True),
    ],
)
@pytest.mark.parametrize(
    ("values", "found"),
    [([255], "to 255"), ([-1] * 6, "from -1"), ([np.inf], "to inf"), ([-np.inf], "from -inf")],
)
def test_values_far_outside_are_refused_with_both_ranges(call, values, found):
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"from 0 to 1, but .* {found} "):
        call(identity(), with_values(values))


def test_the_message_says_how_to_clip_on_purpose():
    package, x = identity(), with_values([255, -np.inf])
    with pytest.raises(elkhorn.InvalidArgumentError) as caught:
        package.run(x, quantize=True)
    low, high = map(float, re.search(r"numpy.clip\(x, (.*), (.*)\)", str(caught.value)).groups())
    assert package.run(np.clip(x, low, high), quantize=True)[0][0, :3].tolist() == [255, 0, 51]


@pytest.mark.parametrize("photo", ["parrot.jpg", "grace_hopper.bmp", "cat.bmp"])
@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("mobilenet_v1_0.25_128_quant", (127.5, 127.5), [(0, 1), (114, 57)]),
        ("vww_96_int8", (0, 255), [(0, 1), (127.5, 127.5), (114, 57)]),
    ],
)
def test_real_models_refuse_the_scaling_of_other_families(photo, name, right, wrong):
    package = elkhorn.load(shared_file(f"models/{name}.tflite"), "cpu")
    picture = Image.open(shared_file(f"images/{photo}")).resize(package.inputs[0].shape[1:3])
    pixels = np.asarray(picture, np.float32)
    package.run((pixels - right[0]) / right[1], quantize=True)
    for mean, std in wrong:
        with pytest.raises(elkhorn.InvalidArgumentError, match="would be clipped"):
            package.run((pixels - mean) / std, quantize=True)
