"""Reductions, pools, resizes and normalizations agree with LiteRT's reference kernels."""

import numpy as np
import pytest

from support.arithmetic import (
    ACTIVATIONS,
    Operand,
    build,
    check,
    constant,
    generators,
    operand,
    pairs,
    pick,
    random_coding,
    random_shape,
    result,
    result_like,
)
from support.oracle import assert_operator, random_array, run_elkhorn, run_reference
from support.tflite_writer import Model


def random_image(rng, dtype, largest=12):
    height, width = rng.integers(1, largest + 1, 2)
    return operand(rng, (rng.integers(1, 3), height, width, pick(rng, [1, 3, 16, 21, 70])), dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "MEAN SUM REDUCE_MAX REDUCE_MIN": "float32 uint8 int8 int16 int32 int64",
            "REDUCE_PROD": "float32 int32 int64",
            "REDUCE_ANY REDUCE_ALL": "bool",
        }
    ),
)
def test_reductions(name, dtype):
    for rng in generators(30):
        x = operand(rng, random_shape(rng, 1, 5), dtype)
        if name == "REDUCE_PROD":
            x = Operand(rng.choice([1, 1, 1, -1, 2], rng.integers(1, 4, 3)).astype(dtype))
        rank = x.values.ndim
        axes = constant(rng.integers(-rank, rank, pick(rng, [(), 0, 1, 2, 2, 3, 4])))
        rescales = name in ("MEAN", "SUM") and rng.random() < 0.7
        output = result(dtype, *random_coding(rng, dtype)) if rescales else result_like(x)
        check(name, [x, axes], output, keep_dims=rng.random() < 0.5)


@pytest.mark.parametrize(
    ("name", "dtype"), pairs({"MEAN SUM REDUCE_MAX REDUCE_MIN": "float32 uint8 int8 int16"})
)
def test_reductions_of_long_rows(name, dtype):
    for rng in generators(8):
        x = operand(rng, (40, rng.integers(40, 130)), dtype)
        check(name, [x, constant([-1])], result_like(x), keep_dims=False)


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_float16_is_reduced_as_float32(name):
    """LiteRT has only XNNPACK's kernels for it, which round more often."""
    function = {"MEAN": np.mean, "SUM": np.sum, "REDUCE_MAX": np.max, "REDUCE_MIN": np.min}[name]
    for rng in generators(8):
        x = operand(rng, pick(rng, [random_shape(rng, 1), (3, 600), (257, 2)]), "float16")
        axes = tuple(set(rng.integers(0, x.values.ndim, rng.integers(1, 3)).tolist()))
        wanted = np.asarray(function(x.values.astype("float64"), axes), "float16")
        model = build(name, [x, constant(axes)], result("float16"), keep_dims=False)
        assert_operator(*model, [wanted], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_quantized_product(dtype):
    for rng in generators():
        zero_point = int(rng.integers(-9, 9)) if dtype == "int8" else 0
        x = operand(
            rng, rng.integers(1, 3, 3), dtype, (rng.uniform(1, 2) / np.iinfo(dtype).max, zero_point)
        )
        output = result(dtype, x.scale * rng.uniform(0.5, 2), -zero_point)
        check("REDUCE_PROD", [x, constant(rng.integers(0, 3, 2))], output, keep_dims=False)


def test_a_quantized_product_of_nothing_is_one():
    """The reference leaves it unwritten."""
    x = Operand(np.zeros((2, 0), "int8"), 0.5, 1)
    model, inputs = build("REDUCE_PROD", [x, constant([1])], result_like(x), keep_dims=False)
    assert_operator(model, inputs, [np.int8([3, 3])])


def test_a_mean_of_more_words_than_an_int32_can_sum():
    x = Operand(np.full((70_000, 2), [30_000, -30_000], "int16"), 0.5)
    model = build("MEAN", [x, constant([0])], result_like(x), keep_dims=False)
    assert_operator(*model, [np.int16([30_000, -30_000])])


@pytest.mark.parametrize("axes", [[1, 2], [3], [0, 2]])
def test_a_large_mean_is_shared_among_threads(axes):
    rng = np.random.default_rng(0)
    x = operand(rng, (2, 9, 9, 700), "int8", (0.1, -3))
    check("MEAN", [x, constant(axes)], result("int8", 0.01, 5), keep_dims=False)


@pytest.mark.parametrize(
    ("name", "dtype"), pairs({"ARG_MAX ARG_MIN": "float32 uint8 int8 int32 bool"})
)
def test_the_first_extreme_is_found(name, dtype):
    for rng in generators():
        shape = pick(rng, [random_shape(rng, 1), random_shape(rng, 1), (150, 600)])
        few_values = rng.choice(random_array(rng, 20, dtype), shape)
        axis = np.asarray([rng.integers(-len(shape), len(shape))], pick(rng, ["int32", "int64"]))
        position = pick(rng, ["int32", "int64"])
        operands = [Operand(few_values), Operand(axis, constant=True)]
        check(name, operands, result(position), output_type=position)


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs({"AVERAGE_POOL_2D MAX_POOL_2D": "float32 uint8 int8 int16", "L2_POOL_2D": "float32"}),
)
def test_pools(name, dtype):
    for rng in generators(30):
        x = random_image(rng, dtype, pick(rng, [5, 30]))
        padding = pick(rng, ["SAME", "VALID"])
        height, width = x.values.shape[1:3] if padding == "VALID" else (7, 7)
        check(
            name,
            [x],
            result_like(x),
            padding=padding,
            stride_h=rng.integers(1, 4),
            stride_w=rng.integers(1, 4),
            filter_height=rng.integers(1, height + 1),
            filter_width=rng.integers(1, width + 1),
            fused_activation_function=pick(rng, ACTIVATIONS),
        )


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_float16_is_pooled_as_float32(name):
    for rng in generators(6):
        x = random_image(rng, "float16")
        window = {"filter_height": 2, "filter_width": 3, "stride_h": 2, "stride_w": 1}
        window |= {"padding": "SAME", "fused_activation_function": pick(rng, ACTIVATIONS)}
        widened = build(name, [Operand(x.values.astype("float32"))], result("float32"), **window)
        wanted = run_reference(*widened)[0].astype("float16")
        assert_operator(*build(name, [x], result("float16"), **window), [wanted], rtol=0, atol=0)


@pytest.mark.parametrize(("width", "stride"), [(4, 1), (5, 1), (6, 2), (7, 2)])
def test_a_valid_window_larger_than_its_image_gives_no_pixels(width, stride):
    window = {"filter_height": 1, "filter_width": width, "stride_h": 1, "stride_w": stride}
    x = operand(np.random.default_rng(0), (1, 2, 3, 4), "float32")
    check("AVERAGE_POOL_2D", [x], result_like(x), padding="VALID", **window)


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs({"RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": "float32 uint8 int8 int16"}),
)
def test_resizes(name, dtype):
    flags = [(False, False), (True, False), (False, True)]
    if name == "RESIZE_NEAREST_NEIGHBOR":
        flags.append((True, True))
    for rng in generators(40):
        x, size = random_image(rng, dtype), constant(rng.integers(1, 40, 2))
        corners, centres = pick(rng, flags)
        check(name, [x, size], result_like(x), align_corners=corners, half_pixel_centers=centres)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_images_are_written_straight_into_a_concatenation(dtype):
    for rng in generators(8):
        image = random_image(rng, dtype)
        shape, coding = image.values.shape, random_coding(rng, dtype)
        model = Model()
        x = model.input(shape, dtype, *coding)
        nearest, *parts, y = (model.tensor((), dtype, *coding) for _ in range(5))
        size = model.constant(list(shape[1:3]))
        window = {"stride_h": 1, "stride_w": 1, "filter_height": 3, "filter_width": 2}
        model.operator("RESIZE_NEAREST_NEIGHBOR", [x, size], [nearest], half_pixel_centers=True)
        model.operator("RELU", [nearest], [parts[0]])
        model.operator("RESIZE_BILINEAR", [x, size], [parts[1]], align_corners=True)
        model.operator("MAX_POOL_2D", [x], [parts[2]], padding="SAME", **window)
        model.operator("CONCATENATION", parts, [y], axis=3)
        assert_operator(model.build([y]), [image.values])


@pytest.mark.parametrize(
    ("source", "target", "coding"),
    [
        ("float32", "float32", (None, 0)),
        ("uint8", "uint8", (1 / 256, 0)),
        ("int8", "int8", (1 / 256, -128)),
        ("uint8", "int16", (1 / 65536, -32768)),
        ("int8", "int16", (1 / 65536, -32768)),
        ("int16", "int16", (1 / 32768, 0)),
    ],
)
def test_softmax(source, target, coding):
    for rng in generators(40):
        shape = pick(rng, [random_shape(rng, 1), random_shape(rng, 1), (700, 16), (3, 400)])
        beta = pick(rng, [1.0, 1.0, 4.0 if source == "int16" else rng.uniform(0.2, 8)])
        check("SOFTMAX", [operand(rng, shape, source)], result(target, *coding), beta=beta)


def test_softmax_of_bytes_to_symmetric_words():
    """The reference ignores the output's zero point."""
    x = operand(np.random.default_rng(0), (20, 30), "int8", (0.05, 3))
    powers = np.exp(0.05 * x.values)
    [got] = run_elkhorn(*build("SOFTMAX", [x], result("int16", 2.0**-15), beta=1.0))
    np.testing.assert_allclose(got, 2**15 * powers / powers.sum(1, keepdims=True), atol=0.6)


@pytest.mark.parametrize(
    ("dtype", "coding"), [("float32", (None, 0)), ("uint8", (1 / 128, 128)), ("int8", (1 / 128, 0))]
)
def test_l2_normalization(dtype, coding):
    for rng in generators(40):
        x = operand(rng, random_shape(rng, 1), dtype)
        if x.values.ndim > 1:
            x.values[0] = x.zero_point
        check("L2_NORMALIZATION", [x], result(dtype, *coding), fused_activation_function="NONE")


@pytest.mark.parametrize(
    ("dtype", "coding"), [("float32", (None, 0)), ("uint8", (1 / 16, 255)), ("int8", (1 / 16, 127))]
)
def test_log_softmax(dtype, coding):
    for rng in generators(60):
        shape = pick(rng, [random_shape(rng, 1), (4000, 5), (700, 16), (3, 400)])
        check("LOG_SOFTMAX", [operand(rng, shape, dtype)], result(dtype, *coding))


def test_log_softmax_of_a_scalar():
    check("LOG_SOFTMAX", [Operand(np.float32(3))], result("float32"))


def test_local_response_normalization_follows_tensorflows_formula():
    """The reference kernel leaves the last channel out of each window."""
    for rng in generators():
        x, radius = random_image(rng, "float32", 30), rng.integers(0, 8)
        bias, alpha, beta = rng.uniform(0.1, 2, 3)
        channels = np.arange(x.values.shape[3])
        energy = x.values**2 @ (abs(channels - channels[:, None]) <= radius)
        expected = np.float32(x.values / (bias + alpha * energy) ** beta)
        options = {"radius": radius, "bias": bias, "alpha": alpha, "beta": beta}
        model = build("LOCAL_RESPONSE_NORMALIZATION", [x], result_like(x), **options)
        assert_operator(*model, [expected])


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_cumsum(dtype):
    for rng in generators(30):
        x = operand(rng, random_shape(rng, 1), dtype)
        axis = constant(rng.integers(-x.values.ndim, x.values.ndim))
        exclusive, reverse = rng.random(2) < 0.5
        check("CUMSUM", [x, axis], result(dtype), exclusive=exclusive, reverse=reverse)
