"""Bad scales, shapes, axes and values give errors, and extreme ones give defined results."""

import numpy as np
import pytest

import elkhorn
from support.arithmetic import Operand, build, constant, result
from support.open_models import apply, loop
from support.oracle import assert_outputs, run_elkhorn
from support.tflite_writer import Model


def ones(shape, dtype="float32", scale=None, zero_point=0):
    return Operand(np.ones(shape, dtype), scale, zero_point)


def run(name, operands, output, threads=1, **options):
    return run_elkhorn(*build(name, operands, output, **options), threads)[0]


REAL, IMAGE = result("float32"), ones((1, 4, 4, 2))
WINDOW = {"stride_h": 1, "stride_w": 1, "filter_height": 2, "filter_width": 2, "padding": "VALID"}
BOTH_FLAGS = {"align_corners": True, "half_pixel_centers": True}
RELU = {"fused_activation_function": "RELU"}
LEVELS = {"min": -1.0, "max": 1.0, "num_bits": 8}

# Each takes its one scaled input, and gives what follows it.
SCALED = {
    "ADD": [ones(4, "int8", 0.5)],
    "MUL": [ones(4, "int8", 0.5)],
    "DIV": [ones(4, "int8", 0.5)],
    "PRELU": [ones(4, "int8", 0.5)],
    "SQUARED_DIFFERENCE": [ones(4, "int8", 0.5)],
    "MEAN": [constant([0])],
    **{name: [] for name in ("QUANTIZE", "RELU6", "LOGISTIC", "HARD_SWISH", "RSQRT", "EXP", "ABS")},
}


@pytest.mark.parametrize("scale", [-1.0, np.nan, np.inf])
@pytest.mark.parametrize("name", SCALED)
def test_an_unsound_scale_is_refused(name, scale):
    for first, last in [(scale, 0.5), (0.5, scale)]:
        with pytest.raises(elkhorn.InvalidModelError, match="finite and positive"):
            run(name, [ones(4, "int8", first), *SCALED[name]], result("int8", last))


@pytest.mark.parametrize("name", SCALED)
def test_extreme_scales_load_and_map_zero_as_ordinary_ones_do(name):
    zeros = np.zeros(4, "int8")
    others = [
        x._replace(values=zeros) if name in ("ADD", "SQUARED_DIFFERENCE") else x
        for x in SCALED[name]
    ]
    for first, last in [(1e-38, 3e38), (3e38, 1e-38), (1e-45, 1e-45), (3e38, 3e38)]:
        got = run(name, [Operand(zeros, first), *others], result("int8", last, 7))
        if name in ("LOGISTIC", "EXP", "RSQRT"):
            assert (got >= 7).all()
        else:
            assert (got == 7).all()


@pytest.mark.parametrize(
    ("name", "operands", "output", "options", "message"),
    [
        ("ADD", [ones(3), ones(4)], REAL, {}, "do not broadcast"),
        ("ADD", [ones((1 << 15, 1)), ones(1 << 15)], REAL, {}, "would have the shape"),
        ("ADD", [ones(3, "int8")] * 2, result("int8", 0.5), {}, "has no scale"),
        ("MUL", [ones(3, "int16", 0.5, 9)] * 2, result("int16", 0.5), {}, "must be 0"),
        ("LESS", [ones(3), ones(3)], REAL, {}, "must be bool"),
        ("SELECT", [ones(2, "bool"), ones((3, 2)), ones((3, 2))], REAL, {}, "cannot choose"),
        ("MEAN", [IMAGE, constant([4])], REAL, {}, "the axis is 4"),
        ("SUM", [IMAGE, constant([0, -5])], REAL, {}, "the axis is -5"),
        ("SUM", [IMAGE, constant([0] * 65)], REAL, {}, "at most 64"),
        ("ARG_MAX", [IMAGE, constant([-(2**31)])], result("int32"), {}, "the axis is"),
        ("ARG_MAX", [IMAGE, constant([0, 1])], result("int32"), {}, "at most 1"),
        ("MAX_POOL_2D", [ones((4, 4))], REAL, WINDOW, "4 dimensions"),
        ("MAX_POOL_2D", [IMAGE], REAL, WINDOW | {"stride_w": 0}, "must be positive"),
        ("MAX_POOL_2D", [IMAGE], REAL, WINDOW | {"filter_height": -1}, "must be positive"),
        ("MAX_POOL_2D", [IMAGE], REAL, WINDOW | {"padding": 7}, "SAME or VALID"),
        ("RESIZE_BILINEAR", [IMAGE, constant([0, 3])], REAL, {}, "must be positive"),
        ("RESIZE_BILINEAR", [IMAGE, constant([3])], REAL, {}, "a height and a width"),
        ("RESIZE_BILINEAR", [IMAGE, constant([3, 3])], REAL, BOTH_FLAGS, "at most one"),
        ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, constant([2**31 - 1] * 2)], REAL, {}, "would have"),
        ("SOFTMAX", [ones(())], REAL, {}, "dimensions"),
        ("SOFTMAX", [ones(3, "int8", 0.5)], result("int8", 0.5), {"beta": 1.0}, "1/256"),
        ("SOFTMAX", [ones(3, "uint8", 0.5)], result("uint8", 1 / 256), {"beta": np.nan}, "beta"),
        ("L2_NORMALIZATION", [ones(3, "int8", 0.5)], result("int8", 0.5), {}, "1/128"),
        ("LEAKY_RELU", [ones(3, "int8", 0.5)], result("int8", 0.5), {"alpha": np.inf}, "alpha"),
        ("PRELU", [ones(3, "int16")] * 2, result("int16"), {}, "has no scale"),
        ("PRELU", [ones(3, "int16", 0.5, 9)] * 2, result("int16", 0.5), {}, "must be 0"),
        ("EQUAL", [ones(3, "int16", 0.5), ones(3, "int16")], result("bool"), {}, "has no scale"),
        ("MUL", [ones(3, "complex64")] * 2, result("complex64"), RELU, "fused activation"),
        ("BUCKETIZE", [IMAGE], result("int32"), {"boundaries": [2.0, 1.0]}, "rising order"),
        ("BUCKETIZE", [IMAGE], result("int32"), {"boundaries": [np.nan]}, "rising order"),
        ("BUCKETIZE", [IMAGE], REAL, {"boundaries": [1.0]}, "must be int32"),
        ("FAKE_QUANT", [IMAGE], REAL, LEVELS | {"num_bits": 0}, "from 1 to 24"),
        ("FAKE_QUANT", [IMAGE], REAL, LEVELS | {"num_bits": 32}, "from 1 to 24"),
        ("FAKE_QUANT", [IMAGE], REAL, LEVELS | {"max": -2.0}, "finite and not empty"),
        ("FAKE_QUANT", [IMAGE], REAL, LEVELS | {"max": np.inf}, "finite and not empty"),
        ("FAKE_QUANT", [IMAGE], REAL, LEVELS | {"min": 0.0, "max": 1e-42}, "finite and not empty"),
    ],
)
def test_an_invalid_model_names_its_fault(name, operands, output, options, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        run(name, operands, output, **options)


HUGE_WINDOW = WINDOW | {"filter_height": 2**31 - 1, "filter_width": 2**31 - 1, "padding": "SAME"}


@pytest.mark.parametrize(
    ("name", "operands", "output", "options", "message"),
    [
        ("ADD", [ones(3), ones(3, "int32")], REAL, {}, "is int32"),
        ("ADD", [ones(3), ones(3)], REAL, {"fused_activation_function": "TANH"}, "activation"),
        ("SUM", [ones(2**23 + 1, "int8", 1), constant([0])], result("int8", 1), {}, "the limit is"),
        ("CAST", [ones(3, "int64")], result(object), {}, "is string"),
        ("CAST", [Operand(np.array([b"12"], object))], REAL, {}, "is string"),
        ("LESS", [Operand(np.array([b"12"], object))] * 2, result("bool"), {}, "is string"),
        ("MUL", [ones(3, "int16")] * 2, result("int8"), {}, "is int8"),
        ("FAKE_QUANT", [IMAGE], REAL, LEVELS | {"narrow_range": True}, "narrow_range"),
        (
            "MAX_POOL_2D",
            [ones((1, 1500, 1500, 1), "int8")],
            result("int8"),
            HUGE_WINDOW,
            "too much",
        ),
    ],
)
def test_what_is_not_supported_is_named(name, operands, output, options, message):
    with pytest.raises(elkhorn.UnsupportedError, match=message):
        run(name, operands, output, **options)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("name", "dtype", "scale"),
    [
        ("DIV", "int32", None),
        ("DIV", "uint8", 0.5),
        ("FLOOR_DIV", "int32", None),
        ("FLOOR_MOD", "int64", None),
    ],
)
def test_a_zero_divisor_fails_the_request(name, dtype, scale, threads):
    dividend, divisor = ones(100_000, dtype, scale), ones(100_000, dtype, scale)
    divisor.values[-1] = 0
    with pytest.raises(elkhorn.InvalidArgumentError, match="a divisor is zero"):
        run(name, [dividend, divisor], result(dtype, scale), threads)


def test_a_negative_integer_power_fails_the_request():
    with pytest.raises(elkhorn.InvalidArgumentError, match="negative power"):
        run("POW", [ones(1, "int32"), Operand(np.int32([-1]))], result("int32"))


def test_a_shift_left_out_of_range_gives_zero():
    shifts = Operand(np.int32([-1, 31, 32, 64, 2**31 - 1]))
    got = run("STABLEHLO_SHIFT_LEFT", [ones(5, "int32"), shifts], result("int32"))
    assert got.tolist() == [0, -(2**31), 0, 0, 0]


def test_comparing_a_long_string_very_many_times_fails_the_request():
    model = Model()
    many, y = model.tensor((), "string"), model.tensor((), "bool")
    text = model.input((1,), "string")
    model.operator("TILE", [text, model.constant([5000])], [many])
    model.operator("EQUAL", [many, text], [y])
    data = model.build([y])
    assert run_elkhorn(data, [np.array([bytes(1000)], object)])[0].all()
    with pytest.raises(elkhorn.InvalidArgumentError, match="over 4 GiB"):
        run_elkhorn(data, [np.array([b"a" * 2**20], object)])


def test_comparing_with_a_constant_string_counts_as_little_work():
    def count_matches(body, values):
        same, one = body.tensor((), "bool"), body.tensor((), "float32")
        words = body.constant(np.array([b"no", b"yes"], object))
        odd = apply(body, "FLOOR_MOD", [body.inputs[0], body.constant(2)], (1,), "int32")
        word = apply(body, "GATHER", [words, odd], (1,), "string")
        body.operator("EQUAL", [word, body.constant(np.array(b"yes", object))], [same])
        body.operator("CAST", [same], [one])
        return [apply(body, "ADD", [values[0], one], (1,))]

    model = Model()
    total, rounds = model.input((1,), "float32"), model.input((1,), "int32")
    data = model.build(loop(model, rounds, [total], [(1,)], count_matches))
    assert run_elkhorn(data, [np.float32([0]), np.int32([20000])])[0] == 10000


def test_float_division_by_zero_follows_ieee():
    operands = [Operand(np.float32([1, -1, 0])), Operand(np.float32([0]))]
    assert_outputs(*build("DIV", operands, REAL), [np.float32([np.inf, -np.inf, np.nan])])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", ["MUL", "DIV", "FLOOR_DIV"])
def test_integer_overflow_wraps(name, dtype):
    lowest = np.array([np.iinfo(dtype).min], dtype)
    assert run(name, [Operand(lowest), Operand(np.array([-1], dtype))], result(dtype)) == lowest


def test_reals_out_of_range_saturate():
    reals = Operand(np.float32([np.inf, -np.inf, 1e30, -1e30, np.nan]))
    assert run("QUANTIZE", [reals], result("int8", 0.1, 3)).tolist() == [127, -128, 127, -128, -128]
    assert run("CAST", [reals], result("int16")).tolist() == [32767, -32768, 32767, -32768, 0]
    assert run("CAST", [reals], result("int32")).tolist() == [2**31 - 1, -(2**31)] * 2 + [0]
    assert run("CAST", [reals], result("uint64")).tolist() == [2**64 - 1, 0, 2**64 - 1, 0, 0]


def test_a_window_far_larger_than_the_image_covers_all_of_it():
    image = np.arange(12, dtype="uint8").reshape(1, 3, 4, 1)
    assert (run("MAX_POOL_2D", [Operand(image)], result("uint8"), **HUGE_WINDOW) == 11).all()


def test_softmax_of_very_many_equal_values_rounds_to_nothing():
    got = run("SOFTMAX", [ones(70_000, "uint8", 0.1)], result("uint8", 1 / 256), beta=1.0)
    assert not got.any()


def test_int8_resize_stays_inside_the_image_when_its_scale_rounds_up():
    """1024 * 2 / 1300 rounds to 2, so the last positions lie beyond the second pixel."""
    image = Operand(np.int8([10, 50]).reshape(1, 1, 2, 1), 0.5)
    got = run("RESIZE_BILINEAR", [image, constant([1, 1300])], result("int8", 0.5))
    assert (got[0, 0, 512:] == 50).all()
