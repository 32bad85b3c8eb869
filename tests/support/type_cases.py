"""One small model of each arithmetic operator in each of the schema's types, sound or not.

A type is NumPy's name or the schema's. It ends in "*" if it has a scale, and in "**" if it has one
for each channel.
"""

from typing import NamedTuple

import ml_dtypes  # noqa: F401 (it gives NumPy the names of bfloat16 and float8)
import numpy as np

from support.random_arrays import random_array
from support.tflite_writer import Model

SHAPE = (1, 2, 3, 4)
NARROW = ["int4", "uint4", "int2"]
PLAIN_TYPES = [
    *["float32", "float16", "bfloat16", "float64", "float8_e4m3fn", "float8_e5m2", "bool"],
    *["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", *NARROW],
    *["complex64", "complex128", "string"],
]
SCALED_TYPES = [f"{name}*" for name in ("uint8", "int8", "uint16", "int16", "int32", *NARROW)]

# LiteRT's Python API cannot carry these, so the model casts them from and to float32.
_CAST = ["bfloat16", *NARROW]


def names(*lines):
    return " ".join(lines).split()


UNARY = names(
    "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC NEG RELU",
    "RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT SIGN SIN SQRT SQUARE TANH FAKE_QUANT BUCKETIZE",
    "SOFTMAX LOG_SOFTMAX L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION",
)
BINARY = names(
    "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM POW ATAN2 PRELU SQUARED_DIFFERENCE",
    "LOGICAL_AND LOGICAL_OR BITWISE_XOR RIGHT_SHIFT STABLEHLO_ADD STABLEHLO_MULTIPLY",
    "STABLEHLO_AND STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_SHIFT_LEFT ADD_N NumericVerify",
)
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
SELECTIONS = ["SELECT", "SELECT_V2"]
REDUCTIONS = ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ALL", "REDUCE_ANY"]
POOLS = ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]
RESIZES = ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"]
SEARCHES = ["ARG_MAX", "ARG_MIN"]
ONE_TYPE = [*UNARY, *BINARY, *COMPARISONS, *SELECTIONS, *REDUCTIONS, *POOLS, *RESIZES, *SEARCHES]
ONE_TYPE += ["CUMSUM", "TOPK_V2"]
OPERATORS = [*ONE_TYPE, "CAST", "QUANTIZE", "DEQUANTIZE"]

_WINDOW = {"padding": "SAME", "stride_w": 1, "stride_h": 1, "filter_width": 2, "filter_height": 2}
_OPTIONS = {
    **{name: {"pot_scale_int16": False} for name in ["ADD", "SUB"]},
    **{name: {"fused_activation_function": "NONE"} for name in ["MUL", "DIV", "L2_NORMALIZATION"]},
    **{name: {"keep_dims": True} for name in REDUCTIONS},
    **dict.fromkeys(POOLS, _WINDOW),
    **{name: {"half_pixel_centers": True} for name in RESIZES},
    **{name: {"output_type": "INT32"} for name in SEARCHES},
    "BUCKETIZE": {"boundaries": [-0.5, 0.0, 100.0]},
    "CUMSUM": {"reverse": True},
    "FAKE_QUANT": {"min": -0.7, "max": 1.0, "num_bits": 4},
    "GELU": {"approximate": True},
    "LEAKY_RELU": {"alpha": 0.25},
    "LOCAL_RESPONSE_NORMALIZATION": {"radius": 4, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    "SOFTMAX": {"beta": 1.0},
}
# The constant that follows the data, and the output's shape, on which XNNPACK insists.
_CONSTANTS = {
    **dict.fromkeys(REDUCTIONS, ([1], (1, 1, 3, 4))),
    **dict.fromkeys(RESIZES, ([4, 5], (1, 4, 5, 4))),
    **dict.fromkeys(SEARCHES, (3, SHAPE[:3])),
    "CUMSUM": (2, SHAPE),
    "TOPK_V2": (4, SHAPE),
}
# The steps in one unit and the zero point of an int8 output, where the operator fixes them.
_FIXED_CODINGS = {
    **dict.fromkeys(["LOGISTIC", "SOFTMAX"], (256, -128)),
    **dict.fromkeys(["TANH", "L2_NORMALIZATION"], (128, 0)),
    "LOG_SOFTMAX": (16, 127),
}


class Case(NamedTuple):
    """The types are those of the first input, of any second one, and of the output."""

    name: str
    first: str
    second: str
    result: str

    def output_type(self):
        """NumPy's type for the model's last output."""
        dtype = self.result.rstrip("*")
        return np.dtype("float32" if dtype in _CAST else object if dtype == "string" else dtype)

    def build(self):
        """The model's bytes, and its inputs."""
        builder, name = _Builder(), self.name
        operands = [builder.operand("bool")] if name in SELECTIONS else []
        operands.append(
            builder.operand(self.first, is_positive=name in ("LOG", "POW", "SQRT", "RSQRT"))
        )
        if name in BINARY + COMPARISONS + SELECTIONS:
            is_count = any(word in name for word in ("DIV", "MOD", "POW", "SHIFT"))
            operands.append(builder.operand(self.second, is_count, is_constant=name == "PRELU"))
        constant, shape = _CONSTANTS.get(name, (None, SHAPE))
        if constant is not None:
            dtype = self.second if name == "TOPK_V2" else "int32"
            operands.append(builder.model.constant(np.array(constant, dtype)))
        results = [builder.result(name, self.first, shape)] if name == "TOPK_V2" else []
        results.append(builder.result(name, self.result, shape))
        if name == "NumericVerify":
            builder.model.custom(name, operands, results, {"tolerance": 5.0})
        else:
            builder.model.operator(name, operands, results, **_OPTIONS.get(name, {}))
        output = builder.readable(results[-1], self.result, shape)
        return builder.model.build([*results[:-1], output]), builder.inputs


def _coding(kind):
    """The keywords for a tensor. Its scales multiply and divide without rounding."""
    dtype = kind.rstrip("*")
    scale = {"int16": 2.0**-13, "int32": 2.0**-15}.get(dtype, 2.0**-5)
    zero_point = {"uint8": 120, "int8": -8, "uint4": 7, "int4": -1}.get(dtype, 0)
    if kind.endswith("**"):
        scales = scale * np.arange(1, SHAPE[3] + 1)
        return {"scale": scales, "zero_point": zero_point, "quantized_dimension": 3}
    return {"scale": scale, "zero_point": zero_point} if kind.endswith("*") else {}


class _Builder:
    def __init__(self):
        self.model, self.inputs, self.rng = Model(), [], np.random.default_rng(0)

    def _values(self, dtype, zero_point, is_positive):
        if dtype == "string":
            return self.rng.choice(np.array([b"", b"a", b"b", b"ab"], object), SHAPE)
        if is_positive:
            return (self.rng.integers(1, 8, SHAPE) + zero_point).astype(dtype)
        if dtype.startswith(("float", "bfloat")):
            return random_array(self.rng, SHAPE, "float32").astype(dtype)
        return random_array(self.rng, SHAPE, dtype)

    def operand(self, kind, is_positive=False, is_constant=False):
        dtype, coding = kind.rstrip("*"), _coding(kind)
        is_cast = dtype in _CAST
        carried = "float32" if is_cast else dtype
        values = self._values(carried, coding.get("zero_point", 0), is_positive)
        if is_constant and not is_cast:
            return self.model.constant(values, **coding)
        self.inputs.append(values * 4 if is_cast else values)
        if not is_cast:
            return self.model.input(SHAPE, dtype, **coding)
        tensor = self.model.tensor(SHAPE, dtype, **coding)
        self.model.operator("CAST", [self.model.input(SHAPE, carried)], [tensor])
        return tensor

    def result(self, name, kind, shape):
        dtype, coding = kind.rstrip("*"), _coding(kind)
        if coding and name in _FIXED_CODINGS and "8" in dtype:
            steps, zero_point = _FIXED_CODINGS[name]
            coding = {"scale": 1 / steps, "zero_point": zero_point + 128 * (dtype == "uint8")}
        elif coding and name in _FIXED_CODINGS:
            coding = {"scale": 2.0**-15}
        return self.model.tensor(shape, dtype, **coding)

    def readable(self, tensor, kind, shape):
        if kind.rstrip("*") not in _CAST:
            return tensor
        floats = self.model.tensor(shape, "float32")
        self.model.operator("CAST", [tensor], [floats])
        return floats


def cases(name):
    """Every type, and for the operators that have several, every pair."""
    by_channel = [f"{kind}*" for kind in SCALED_TYPES]
    reals = ["float32", "float16", "bfloat16"]
    if name == "CAST":
        return [Case(name, a, a, b) for a in PLAIN_TYPES for b in PLAIN_TYPES]
    if name == "QUANTIZE":
        pairs = [(a, b) for a in reals + SCALED_TYPES for b in [*SCALED_TYPES, "float16*"]]
        return [Case(name, a, a, b) for a, b in pairs + [(a, b) for a in reals for b in by_channel]]
    if name == "DEQUANTIZE":
        sources = PLAIN_TYPES[:6] + SCALED_TYPES + by_channel
        return [Case(name, a, a, b) for a in sources for b in reals[:2]]
    types, indices = PLAIN_TYPES + SCALED_TYPES, ["int16", "int32", "int64"]
    if name == "TOPK_V2":
        by_index = [Case(name, "float32", k, index) for k in indices for index in indices]
        return [Case(name, a, "int32", "int32") for a in types] + by_index
    if name == "NumericVerify":
        return [Case(name, a, "float32", "float32") for a in types]
    if name == "PRELU":
        return [Case(name, a, "int8*" if a == "int16*" else a, a) for a in types]
    result = {**dict.fromkeys(COMPARISONS, "bool"), **dict.fromkeys(SEARCHES, "int32")}
    return [Case(name, a, a, (result | {"BUCKETIZE": "int32"}).get(name, a)) for a in types]


# For the fuzzers: the types that take a path of their own, beyond float32, int32 and 8 bits.
_SEEDS = {
    "ADD POW LESS TANH LOG SOFTMAX MEAN REDUCE_MAX AVERAGE_POOL_2D": "float16",
    "MAXIMUM ROUND": "bfloat16",
    "ATAN2 SIGN": "float64",
    "MUL": "complex64 uint32 int8",
    "EQUAL SELECT SELECT_V2 RESIZE_NEAREST_NEIGHBOR": "string int16*",
    "PRELU GELU": "int16*",
    "SUM REDUCE_PROD": "int8* int16* bool",
    "BITWISE_XOR RIGHT_SHIFT STABLEHLO_AND STABLEHLO_SHIFT_LEFT": "int8 uint32",
    "STABLEHLO_ADD STABLEHLO_MULTIPLY": "float32 float64 uint64",
    "STABLEHLO_MAXIMUM STABLEHLO_MINIMUM": "float32 float64 uint64",
    "BUCKETIZE": "float32 float64 int64",
    "FAKE_QUANT": "float32",
    "NumericVerify": "int8* float16",
}


def seeds():
    chosen = [
        case
        for operators, types in _SEEDS.items()
        for name in operators.split()
        for case in cases(name)
        if case.first in types.split()
    ]
    ring = ["complex128", "complex64", "bfloat16", "uint64", "float64", "uint16", "float16", "int2"]
    chosen += [Case("CAST", a, a, b) for a, b in zip(ring, [*ring[1:], ring[0]], strict=True)]
    chosen += [Case("QUANTIZE", "float16", "", b) for b in ("int4*", "int16*", "uint8**")]
    chosen += [Case("QUANTIZE", a, "", "int16*") for a in ("int8*", "int32*")]
    chosen += [Case("DEQUANTIZE", a, "", "float16") for a in ("int4**", "int16*")]
    chosen += [Case("MUL", "int16*", "int16*", "int8*"), Case("TOPK_V2", "int8", "int16", "int16")]
    return [case.build()[0] for case in chosen]
