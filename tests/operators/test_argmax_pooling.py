"""MediaPipe's MaxPoolingWithArgmax2D and MaxUnpooling2D."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import elkhorn
from support.argmax_pooling_cases import SAME, VALID, pool_options, pooling, unpooling
from support.arithmetic import generators, pick
from support.oracle import assert_operator, run_elkhorn

EXACTLY = {"rtol": 0, "atol": 0}


def run_xnnpack(model, image):
    """LiteRT has no reference kernels for these."""
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def random_case(rng):
    """An image with many ties, and a window that fits it."""
    window = tuple(rng.integers(1, 5, 2).tolist())
    shape = (rng.integers(1, 3), *(window + rng.integers(0, 9, 2)), pick(rng, [1, 3, 16, 37]))
    return rng.integers(-4, 9, shape).astype("float32"), window


def test_pooling_and_unpooling_match_xnnpack():
    for rng in generators(40):
        image, window = random_case(rng)
        model = pooling(image.shape, window, padding=pick(rng, [SAME, VALID]), unpool=True)
        assert_operator(model, [image], run_xnnpack(model, image), **EXACTLY)


def first_corner(sizes, pooled, window, strides):
    return -(np.maximum((np.subtract(pooled, 1)) * strides + window - sizes, 0) // 2)


def mediapipe_pooling(image, window, strides, padding):
    sizes = image.shape[1:3]
    pooled = (np.subtract(sizes, window if padding == VALID else 1) + strides) // strides
    edges = [(0, 0), *((-at, 8) for at in first_corner(sizes, pooled, window, strides)), (0, 0)]
    padded = np.pad(image, edges, constant_values=-np.inf)
    views = np.lib.stride_tricks.sliding_window_view(padded, window, (1, 2))
    views = views[:, :: strides[0], :: strides[1]][:, : pooled[0], : pooled[1]]
    taps = views.reshape(*views.shape[:4], -1)
    return taps.max(-1), taps.argmax(-1).astype("float32") + np.float32(0.1)


def mediapipe_unpooling(values, indices, window, strides):
    batch, *pooled, channels = values.shape
    sizes = np.multiply(pooled, window)
    top, left = first_corner(sizes, pooled, window, strides)
    image = np.zeros((batch, *sizes, channels), "float32")
    for (b, y, x, c), index in np.ndenumerate(indices):
        down, across = divmod(int(index), window[1])
        row, column = top + y * strides[0] + down, left + x * strides[1] + across
        if 0 <= row < sizes[0] and 0 <= column < sizes[1]:
            image[b, row, column, c] = values[b, y, x, c]
    return image


def test_what_xnnpack_declines_follows_the_rule_of_mediapipe():
    for rng in generators(30):
        image, window = random_case(rng)
        strides = pick(rng, [window, *[tuple(rng.integers(1, 5, 2).tolist())] * 3])
        padding, clamps = pick(rng, [SAME, VALID]), strides == window or rng.random() < 0.5
        values, indices = mediapipe_pooling(image, window, strides, padding)
        values = values.clip(0, 6) if clamps else values
        expected = [values, indices, mediapipe_unpooling(values, indices, window, strides)]
        model = pooling(image.shape, window, strides, padding, 3 * clamps, unpool=True)
        assert_operator(model, [image], expected, **EXACTLY)


def test_a_value_whose_index_is_outside_the_window_is_dropped():
    indices = np.float32([3, 4, -1, np.nan, np.inf, 0]).reshape(1, 1, 1, 6)
    indices.view("int32")[..., -1] = 4
    (image,) = run_elkhorn(
        unpooling(indices.shape, pool_options((2, 2))), [np.ones_like(indices), indices]
    )
    assert np.argwhere(image).tolist() == [[0, 1, 1, 0]]


def test_an_image_may_be_empty():
    outputs = run_elkhorn(pooling((0, 4, 4, 3), (2, 2), unpool=True), [np.zeros((0, 4, 4, 3), "f")])
    assert [x.shape for x in outputs] == [(0, 2, 2, 3), (0, 2, 2, 3), (0, 4, 4, 3)]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (unpooling((1, 2, 2, 1), bytes(8)), "options have 8 bytes"),
        (unpooling((1, 2, 2, 1), pool_options((2, 2), (0, 2))), "is 0, and must be positive"),
        (unpooling((1, 2, 2, 1), pool_options((2048, 1024))), "the limit is 1048576 pixels"),
        (unpooling((1, 2, 2, 1), pool_options((2, 2)), (1, 2, 1, 1)), "must have one shape"),
        (unpooling((1, 64, 64, 1), pool_options((1024, 1024))), "negative or over"),
        (pooling((1, 2, 2, 1), (2, 2), padding=0), "must be SAME or VALID"),
        (pooling((1, 2, 2, 1), (3, 2)), "size is 3, but the image's only 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_and_shapes_are_refused(model, message):
    with pytest.raises(elkhorn.Error, match=message):
        elkhorn.load(model, "cpu")
