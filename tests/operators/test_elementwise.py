"""The element-wise operators agree with LiteRT's reference kernels."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import elkhorn
from support.arithmetic import (
    ACTIVATIONS,
    Operand,
    broadcast_from,
    build,
    generators,
    operand,
    pairs,
    pick,
    random_coding,
    random_shape,
    result,
    result_like,
)
from support.oracle import (
    assert_operator,
    random_array,
    run_elkhorn,
    run_reference,
)
from support.tflite_writer import Model

FUSING = ("ADD", "SUB", "MUL", "DIV")

# TensorFlow Lite 2.19, which elkhorn follows, rounds the ratio of these operators' scales to
# float32, and LiteRT no longer does. So they are compared on scales whose ratio needs no rounding.
RATIO_IN_FLOAT32 = (
    "MUL",
    "PRELU",
    "ABS",
    "LEAKY_RELU",
    "RELU",
    "RELU6",
    "RELU_0_TO_1",
    "RELU_N1_TO_1",
)


def rounded_scale(x, bits):
    if x.scale is None:
        return x
    fraction, exponent = np.frexp(x.scale)
    return x._replace(scale=np.ldexp(np.round(fraction * 2**bits), exponent - bits))


def check(name, operands, output, **options):
    if name in RATIO_IN_FLOAT32:
        operands, output = [rounded_scale(x, 12) for x in operands], rounded_scale(output, 1)
    assert_operator(*build(name, operands, output, **options))


def two_operands(rng, dtype):
    shape = random_shape(rng)
    a, b = (operand(rng, broadcast_from(rng, shape), dtype) for _ in range(2))
    return a, b._replace(constant=rng.random() < 0.3)


def without_zeros(x):
    one = x.zero_point + (1 if x.zero_point <= 0 else -1)
    return x._replace(
        values=np.where(x.values == x.zero_point, one, x.values).astype(x.values.dtype)
    )


def all_values(dtype):
    limits = np.iinfo(dtype)
    return np.arange(limits.min, limits.max + 1).astype(dtype)


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "ADD SUB MUL": "float32 uint8 int8 int16 int32 int64",
            "DIV": "float32 int32",
            "MUL": "uint32",
            "SQUARED_DIFFERENCE": "float32 int8 int32",
        }
    ),
)
def test_arithmetic(name, dtype):
    for rng in generators():
        a, b = two_operands(rng, dtype)
        scale, zero_point = random_coding(rng, dtype)
        if name == "DIV":
            b = without_zeros(b)
        if name == "SQUARED_DIFFERENCE" and dtype == "int32":
            a = a._replace(values=np.asarray(a.values // 4))
        options = {"fused_activation_function": pick(rng, ACTIVATIONS)} if name in FUSING else {}
        if dtype == "int16" and name in ("ADD", "SUB"):
            options["pot_scale_int16"] = False
        check(name, [a, b], result(dtype, scale, zero_point), **options)


@pytest.mark.parametrize(("name", "dtype"), pairs({"ADD SUB MUL": "uint8 int8 int16"}))
def test_small_integers_without_scales_wrap_around(name, dtype):
    """LiteRT has few such kernels."""
    function = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[name]
    a, b = (random_array(np.random.default_rng(seed), 600, dtype) for seed in range(2))
    assert_operator(*build(name, [Operand(a), Operand(b)], result(dtype)), [function(a, b)])


@pytest.mark.parametrize("name", ["ADD", "MUL", "MAXIMUM", "LESS"])
def test_float16_is_rounded_once(name):
    for rng in generators(8):
        shape = pick(rng, [random_shape(rng), (3, 2500)])
        operands = [operand(rng, each, "float16") for each in (shape, broadcast_from(rng, shape))]
        options = {"fused_activation_function": pick(rng, ACTIVATIONS)} if name in FUSING else {}
        output = result("bool" if name == "LESS" else "float16")
        assert_operator(*build(name, operands, output, **options), rtol=0, atol=0)


def test_complex_mul():
    for rng in generators(8):
        operands = two_operands(rng, "complex64")
        check("MUL", operands, result("complex64"), fused_activation_function="NONE")


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_mul_of_words_to_bytes(dtype):
    for rng in generators(4):
        operands = [operand(rng, 5000, "int16", (2.0**-15, 0)) for _ in range(2)]
        output = result(dtype, 2.0**-7, random_coding(rng, dtype)[1])
        check("MUL", operands, output, fused_activation_function=pick(rng, ACTIVATIONS))


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_int16_with_scales_that_are_powers_of_two(name):
    for rng in generators(5):
        scales = rng.permutation([2.0**-10, 2.0 ** rng.integers(-15, -9)])
        operands = [operand(rng, (500,), "int16", (scale, 0)) for scale in scales]
        check(name, operands, result("int16", 2.0**-10), pot_scale_int16=True)


@pytest.mark.parametrize(("name", "dtype"), pairs({"ADD SUB MUL": "uint8 int8"}))
def test_every_pair_of_bytes(name, dtype):
    values = all_values(dtype)
    for rng in generators():
        a = Operand(values[:, None], *random_coding(rng, dtype))
        b = Operand(values, *random_coding(rng, dtype))
        output = result(dtype, *random_coding(rng, dtype))
        check(name, [a, b], output, fused_activation_function="NONE")


def test_mul_rounds_the_ratio_of_its_scales_to_float32():
    values = all_values("int16")
    first, second, last = np.float32([0.0123, 0.0456, 0.0789])
    fraction, exponent = np.frexp(np.float64(first * second / last))
    high = (values.astype(np.int64) * 131 * round(fraction * 2**31) + 2**30) >> 31
    wanted = (high + 2 ** (-int(exponent) - 1) - (high < 0)) >> -exponent
    operands = [Operand(values, first), Operand(np.int16([131]), second)]
    assert_operator(*build("MUL", operands, result("int16", last)), [wanted.astype("int16")])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_quantized_division(dtype):
    for rng in generators():
        a, b = (operand(rng, shape, dtype) for shape in [(200, 1), (50,)])
        a, b = rounded_scale(a, 12), rounded_scale(without_zeros(b), 1)
        output = rounded_scale(result(dtype, *random_coding(rng, dtype)), 1)
        model, inputs = build("DIV", [a, b], output, fused_activation_function="NONE")
        (got,), (wanted,) = run_elkhorn(model, inputs), run_reference(model, inputs)

        # For a quotient under half a step, the reference may shift by more than a word has.
        dividend, divisor = (x.scale * (x.values.astype(int) - x.zero_point) for x in (a, b))
        wanted[abs(dividend / divisor / output.scale) < 0.499] = output.zero_point
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "MAXIMUM MINIMUM": "float32 uint8 int8 int16 int32 int64",
            "FLOOR_DIV": "float32 int8 int16 int32",
            "FLOOR_MOD": "float32 int8 int16 int32 int64",
            "LOGICAL_AND LOGICAL_OR": "bool",
            "BITWISE_XOR": "int8 uint16 uint32",
        }
    ),
)
def test_operators_on_stored_values(name, dtype):
    for rng in generators():
        a, b = (x._replace(scale=None, zero_point=0) for x in two_operands(rng, dtype))
        check(name, [a, without_zeros(b) if "FLOOR" in name else b], result(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32"])
def test_right_shift(dtype):
    for rng in generators(6):
        shape = random_shape(rng)
        values = rng.integers(0, 2**32, shape).astype(dtype)
        shifts = rng.integers(-3, 36, broadcast_from(rng, shape)).astype(dtype)
        check("RIGHT_SHIFT", [Operand(values), Operand(shifts)], result(dtype))


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "ADD MULTIPLY MAXIMUM MINIMUM": "float32 float64 int8 uint16 int64 uint64 bool",
            "AND": "uint8 int64 bool",
            "SHIFT_LEFT": "int8 int16 int32",
        }
    ),
)
def test_stablehlo_arithmetic(name, dtype):
    for rng in generators(4):
        shape = random_shape(rng, 1)
        a, b = (random_array(rng, shape, dtype) for _ in range(2))
        if "int" in dtype:
            a, b = (rng.integers(-(2**63), 2**63, shape).astype(dtype) for _ in range(2))
        elif "float" in dtype:
            a.flat[0] = b.flat[-1] = np.nan
        if name == "SHIFT_LEFT":
            b %= 8 * b.itemsize
        operands = [Operand(a), Operand(b, constant=rng.random() < 0.3)]
        model, inputs = build(f"STABLEHLO_{name}", operands, result(dtype))
        assert_operator(model, inputs, run_reference(model, inputs), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_pow(dtype):
    for rng in generators():
        a, b = (Operand(rng.uniform(0, 7, shape).astype(dtype)) for shape in [(9, 4), (4,)])
        check("POW", [a, b], result(dtype))


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, 5, 2.5])
def test_pow_with_a_constant_exponent(exponent):
    x = operand(np.random.default_rng(0), (3, 700), "float32")
    check("POW", [x, Operand(np.float32([exponent]), constant=True)], result("float32"))


def test_atan2():
    for rng in generators():
        shape = random_shape(rng)
        check("ATAN2", [operand(rng, shape, "float32") for _ in range(2)], result("float32"))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_add_n(dtype):
    for rng in generators():
        shape = pick(rng, [random_shape(rng), random_shape(rng), (300, 301)])
        check(
            "ADD_N", [operand(rng, shape, dtype) for _ in range(rng.integers(2, 7))], result(dtype)
        )


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8", "int16"])
def test_prelu(dtype):
    for rng in generators():
        shape = random_shape(rng, 1)
        alpha = operand(rng, broadcast_from(rng, shape), dtype.replace("int16", "int8"))._replace(
            constant=True
        )
        check(
            "PRELU", [operand(rng, shape, dtype), alpha], result(dtype, *random_coding(rng, dtype))
        )


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "LESS LESS_EQUAL GREATER GREATER_EQUAL": "float32 uint8 int8 int32 int64",
            "EQUAL NOT_EQUAL": "float32 uint8 int8 int32 int64 bool",
            "LESS EQUAL": "int16",
        }
    ),
)
def test_comparisons(name, dtype):
    for rng in generators(8):
        a, b = two_operands(rng, dtype)
        if dtype == "int16":
            a, b = a._replace(scale=None), b._replace(scale=None)
        a.values.flat[0] = b.values.flat[0]
        if dtype == "float32":
            a.values.flat[-1] = pick(rng, [np.nan, np.inf, 0])
        check(name, [a, b], result("bool"))


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL"])
def test_equality_of_int16_heeds_scales(name):
    for rng in generators(6):
        a = Operand(rng.integers(-300, 300, (200, 1)).astype("int16"), *random_coding(rng, "int16"))
        b = Operand(rng.integers(-300, 300, 50).astype("int16"), a.scale * 3, 5)
        check(name, [a, b], result("bool"))


def random_strings(rng, shape):
    words = np.array([b"", b"a", b"b", b"a\0", b"a\0b", b"a\0c"], object)
    return Operand(np.asarray(rng.choice(words, shape), object))


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL"])
def test_equality_of_strings(name):
    for rng in generators(8):
        shape = (2, *random_shape(rng, 0, 3))
        a, b = random_strings(rng, shape), random_strings(rng, broadcast_from(rng, shape))
        wanted = (a.values == b.values) == (name == "EQUAL")
        operands = [a, b._replace(constant=rng.random() < 0.5)]
        assert_operator(*build(name, operands, result("bool")), [wanted])


def test_select_moves_strings():
    """LiteRT has no such kernel."""
    rng = np.random.default_rng(0)
    operands = [operand(rng, (9, 70), "bool"), random_strings(rng, 70), random_strings(rng, (9, 1))]
    wanted = np.where(*(x.values for x in operands))
    assert_operator(*build("SELECT_V2", operands, result(object)), [wanted])


@pytest.mark.parametrize(
    ("name", "dtype"), pairs({"SELECT SELECT_V2": "float32 uint8 int8 int16 int32 int64 bool"})
)
def test_select(name, dtype):
    for rng in generators(10):
        shape = (*random_shape(rng, 0, 3), 3)
        if name == "SELECT":
            shapes = [pick(rng, [shape, shape[:1], ()]), shape, shape]
        else:
            shapes = [broadcast_from(rng, shape) for _ in range(3)]
            shapes[rng.integers(3)] = shape
        coding = random_coding(rng, dtype)
        yes, no = (operand(rng, each, dtype, coding) for each in shapes[1:])
        check(name, [operand(rng, shapes[0], "bool"), yes, no], result_like(yes))


def unary_options(rng, name):
    if name == "LEAKY_RELU":
        return {"alpha": rng.integers(-1024, 2048) / 1024}
    return {"approximate": rng.random() < 0.5} if name == "GELU" else {}


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 LEAKY_RELU HARD_SWISH ELU GELU": "float32",
            "EXP LOGISTIC TANH LOG SQRT RSQRT SQUARE SIN COS FLOOR CEIL ROUND": "float32",
            "ABS SIGN NEG": "float32 int32",
            "NEG": "int64",
            "LOGICAL_NOT": "bool",
        }
    ),
)
def test_functions_of_plain_values(name, dtype):
    for rng in generators(8):
        values = random_array(rng, random_shape(rng), dtype)
        if dtype == "float32":
            values = np.asarray(values * pick(rng, [0.01, 1, 30]), dtype)
            values.flat[0] = pick(rng, [0, 0.5, 2.5, -3])
        check(name, [Operand(values)], result(dtype), **unary_options(rng, name))


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "RELU RELU6 LEAKY_RELU LOGISTIC TANH": "uint8 int8 int16",
            "RELU_0_TO_1 RELU_N1_TO_1 HARD_SWISH GELU": "uint8 int8",
            "ABS EXP LOG SQRT RSQRT": "int8 int16",
            "ELU": "int8",
            "GELU": "int16",
        }
    ),
)
def test_functions_of_every_quantized_value(name, dtype):
    for rng in generators(10 if dtype == "int16" else 40):
        x = Operand(all_values(dtype), *random_coding(rng, dtype))
        output = result(dtype, *random_coding(rng, dtype))
        if name in ("SQRT", "RSQRT"):
            x = x._replace(values=x.values[x.values >= x.zero_point])
        if dtype == "int16" and name in ("LOGISTIC", "TANH"):
            output = result(dtype, 1 / 32768)
        elif name == "LOGISTIC":
            output = result(dtype, 1 / 256, np.iinfo(dtype).min)
        check(name, [x], output, **unary_options(rng, name))


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_quantized_neg_gives_the_nearest_value(dtype):
    """LiteRT has no such kernel."""
    values, limits = all_values(dtype), np.iinfo(dtype)
    model, inputs = build("NEG", [Operand(values, 0.25, 3)], result(dtype, 0.125, 100))
    wanted = np.clip(100 - 2 * (values.astype(int) - 3), limits.min, limits.max)
    assert_operator(model, inputs, [wanted.astype(dtype)])


@pytest.mark.parametrize(
    ("source", "target"),
    pairs(
        {
            "float32": "uint8 int8 int16",
            "uint8 int8": "uint8 int8 int16",
            "int16": "int8 int16 int32",
            "int32": "int8 int16",
        }
    ),
)
def test_quantize(source, target):
    for rng in generators():
        x = operand(rng, random_shape(rng), source, (2.0**-12, 0) if source == "int32" else None)
        scale, zero_point = (2.0**-20, 0) if target == "int32" else random_coding(rng, target)
        if source == "float32":
            x.values.flat[0] = (rng.integers(-9, 9) + 0.5) * scale
        check("QUANTIZE", [x], result(target, scale, zero_point))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_dequantize_is_exact(dtype):
    for rng in generators():
        x = operand(rng, random_shape(rng), dtype)
        assert_operator(*build("DEQUANTIZE", [x], result("float32")), rtol=0, atol=0)


def test_dequantize_widens_every_float16():
    halves = all_values("uint16").view(np.float16)
    model, inputs = build("DEQUANTIZE", [Operand(halves)], result("float32"))
    assert_operator(model, inputs, [halves.astype(np.float32)], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "dtype"), pairs({"QUANTIZE DEQUANTIZE": "uint8 int8", "QUANTIZE": "int16"})
)
def test_a_scale_for_each_channel(name, dtype):
    for rng in generators():
        shape = random_shape(rng, 1)
        axis = int(rng.integers(len(shape)))
        coding = {
            "scale": rng.uniform(0.01, 0.1, shape[axis]),
            "zero_point": random_array(rng, shape[axis], dtype),
            "quantized_dimension": axis,
        }
        model = Model()
        if name == "QUANTIZE":
            x, y = model.input(shape, "float32"), model.tensor(shape, dtype, **coding)
        else:
            x, y = model.input(shape, dtype, **coding), model.tensor(shape, "float32")
        model.operator(name, [x], [y])
        values = random_array(rng, shape, "float32" if name == "QUANTIZE" else dtype)
        assert_operator(model.build([y]), [values])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_bucketize(dtype):
    for rng in generators(12):
        boundaries = np.sort(rng.integers(-20, 20, rng.integers(0, 30)) / 2)
        values = (rng.integers(-24, 24, random_shape(rng, 1)) / 2).astype(dtype)
        values.flat[0] = np.nan if "float" in dtype else 0
        check("BUCKETIZE", [Operand(values)], result("int32"), boundaries=boundaries.tolist())


def test_fake_quant():
    for rng in generators(30):
        low = rng.uniform(-3, 1)
        options = {"min": low, "max": low + rng.uniform(0.1, 4), "num_bits": rng.integers(1, 17)}
        x = operand(rng, random_shape(rng), "float32")
        assert_operator(*build("FAKE_QUANT", [x], result("float32"), **options), rtol=0, atol=0)


def numeric_verify(x, expected_shape, options):
    model = Model()
    coded = model.input(x.values.shape, x.values.dtype, x.scale, x.zero_point)
    y = model.tensor((), "float32")
    model.custom("NumericVerify", [coded, model.input(expected_shape, "float32")], [y], options)
    return model.build([y])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "float16"])
def test_numeric_verify_gives_the_differences(dtype):
    for rng in generators(6):
        shape = random_shape(rng)
        x, fails = operand(rng, shape, dtype), bool(rng.random() < 0.5)
        model = numeric_verify(
            x, shape, {"tolerance": 0.05 if fails else 1.0, "log_if_failed": fails}
        )
        inputs = [x.values, random_array(rng, shape, "float32")]
        assert_operator(model, inputs, run_reference(model, inputs), rtol=0, atol=0)


def test_numeric_verify_fails_beyond_its_tolerance():
    x, options = Operand(np.int8([2, 4]), 0.5), {"tolerance": 2.0, "log_if_failed": True}
    model = numeric_verify(x, (2,), options)
    assert run_elkhorn(model, [x.values, np.float32([1, 3])])[0].tolist() == [0, -1]
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"value 1 is -1.5 from the 3.5 exp"):
        run_elkhorn(model, [x.values, np.float32([1, 3.5])])
    with pytest.raises(elkhorn.InvalidModelError, match="has 1 values, and must have 2"):
        run_elkhorn(numeric_verify(x, (1,), options), [x.values, np.float32([1])])
    with pytest.raises(elkhorn.InvalidModelError, match="options are missing or damaged"):
        run_elkhorn(numeric_verify(x, (2,), b"\xff" * 4), [x.values, np.float32([1, 2])])


CAST_TYPES = (
    "float32 float16 bfloat16 float64 complex64 complex128 bool "
    "uint8 int8 uint16 int16 uint32 int32 uint64 int64"
)


@pytest.mark.filterwarnings("ignore:Casting complex values", "ignore:overflow encountered")
@pytest.mark.parametrize("source", CAST_TYPES.split())
def test_cast(source):
    rng = np.random.default_rng(0)
    for target in CAST_TYPES.split():
        if "int" in source or source == "bool":
            values = rng.integers(-(2**63), 2**63, 700) >> rng.integers(0, 64, 700)
        else:
            values = random_array(rng, 700, "complex128") * 20
            values = abs(values) if target.startswith("u") else values
        values[0] = 0
        values = values.astype(source)
        wanted = values if "complex" in target else values.real
        if target in ("float16", "bfloat16"):
            wanted = wanted.astype("float32")
        model, inputs = build("CAST", [Operand(values)], result(target))
        assert_operator(model, inputs, [wanted.astype(target)], rtol=0, atol=0)


@pytest.mark.parametrize("narrow", ["int4", "uint4", "int2"])
def test_cast_to_a_narrow_type_saturates(narrow):
    model = Model()
    between, y = model.tensor((), narrow), model.tensor((), "float32")
    model.operator("CAST", [model.input((80,), "float32")], [between])
    model.operator("CAST", [between], [y])
    assert_operator(model.build([y]), [np.linspace(-20, 20, 80, dtype="float32")], rtol=0, atol=0)


def test_cast_to_bfloat16_rounds_ties_to_even():
    upper = all_values("uint16").astype("uint32") << 16
    values = np.concatenate([upper | low for low in (0, 0x7FFF, 0x8000, 0x8001)]).view("float32")
    [got] = run_elkhorn(*build("CAST", [Operand(values)], result("bfloat16")))
    with np.errstate(invalid="ignore"):
        wanted = values.astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(got.astype("float32"), wanted.astype("float32"))


def test_cast_to_float16_rounds_as_numpy_does():
    halves = all_values("uint16").view(np.float16).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.concatenate([halves, (halves[1:] + halves[:-1]) / 2, halves * 1.0003])
        wanted = values.astype(np.float16)
    assert_operator(*build("CAST", [Operand(values)], result("float16")), [wanted], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("shape", [(45, 61, 37), (3, 2, 9001), (2, 3, 700, 9)])
def test_broadcasts_over_many_blocks(dtype, shape):
    rng = np.random.default_rng(0)
    for other in itertools.product(*((1, size) for size in shape)):
        operands = [operand(rng, other, dtype), operand(rng, shape, dtype)]
        output = result(dtype, *random_coding(rng, dtype))
        check("SUB", operands, output, fused_activation_function="NONE")


def test_an_empty_tensor_gives_an_empty_result():
    operands = [Operand(np.zeros((0, 3), "float32")), Operand(np.ones(3, "float32"))]
    assert_operator(*build("ADD", operands, result("float32")), [np.zeros((0, 3), "float32")])


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int8"])
def test_results_go_in_place_through_tables_and_into_a_concatenation(dtype):
    for rng in generators(8):
        shape = pick(rng, [(1, 40, 30, int(rng.integers(1, 70))), (1, 2, 3, 5000)])
        model, joined = Model(), random_coding(rng, dtype)
        x = model.input(shape, dtype, *random_coding(rng, dtype))
        square, total = (model.tensor((), dtype, *random_coding(rng, dtype)) for _ in range(2))
        parts = [model.tensor((), dtype, *joined) for _ in range(2)]
        y = model.tensor((), dtype, *joined)
        other = model.input(shape, dtype, *random_coding(rng, dtype))
        model.operator("MUL", [x, other], [square], fused_activation_function="NONE")
        model.operator("ADD", [square, x], [total], fused_activation_function="NONE")
        model.operator("RELU6", [total], [parts[0]])
        model.operator("SUB", [other, x], [parts[1]], fused_activation_function="NONE")
        model.operator("CONCATENATION", parts, [y], axis=3)
        inputs = [random_array(rng, shape, dtype) for _ in range(2)]
        assert_operator(model.build([y]), inputs)
