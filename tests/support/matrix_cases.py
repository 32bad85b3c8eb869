"""Random operands and options for convolutions and matrix products."""

import struct
from dataclasses import dataclass, replace

import numpy as np

from support.random_arrays import random_array
from support.tflite_writer import Model

ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]


def between(rng, low, high):
    return int(rng.integers(low, high, endpoint=True))


@dataclass
class Operands:
    """A layer's values and quantization, which may be written into more than one model."""

    x: np.ndarray
    w: np.ndarray
    b: np.ndarray
    x_scale: float | None = None
    w_scale: np.ndarray | None = None
    y_scale: float | None = None
    x_zero: int = 0
    w_zero: int = 0
    y_zero: int = 0
    axis: int = 0
    y_type: str | None = None
    stored_as: str | None = None

    def write(self, operator, output_shape=(), *, first=None, variable_weights=False, **options):
        """The model and its inputs. `first` is a constant that swaps places with the input."""
        model = Model()
        x = model.input(self.x.shape, self.x.dtype, self.x_scale, self.x_zero)
        quantization = {
            "scale": self.w_scale,
            "zero_point": self.w_zero,
            "quantized_dimension": self.axis,
        }
        if variable_weights:
            w = model.input(self.w.shape, self.w.dtype, **quantization)
        else:
            w = model.constant(self.w, stored_as=self.stored_as, **quantization)
        inputs = [x, w] if first is None else [model.constant(first), w, x]
        if self.b is not None:
            b_scale = None if self.x_scale is None else self.x_scale * self.w_scale
            inputs.append(model.constant(self.b, b_scale))
        y = model.tensor(output_shape, self.y_type or self.x.dtype, self.y_scale, self.y_zero)
        model.operator(operator, inputs, [y], **options)
        return model.build([y]), [self.x, self.w] if variable_weights else [self.x]


def short(scale):
    """With so few bits that the product of two is exact in float32.

    Releases of the reference differ in how they round that product. The recorded cases settle it.
    """
    fraction, exponent = np.frexp(scale)
    return np.ldexp(np.round(fraction * 2**12), exponent - 12)


def random_operands(rng, dtype, x_shape, w_shape, axis=0, *, per_channel=True):
    """With scales that leave most results inside the output's range."""
    x, w = random_array(rng, x_shape, dtype), random_array(rng, w_shape, dtype)
    channels = w_shape[axis]
    depth = w.size // channels
    if dtype == "float32":
        return Operands(x, w / np.float32(depth**0.5), random_array(rng, channels, dtype))
    middle = 0 if dtype == "int8" else 128
    scales = channels if dtype == "int8" and per_channel and rng.random() < 0.7 else 1
    return Operands(
        x,
        w if dtype == "uint8" else np.maximum(w, -127),
        random_array(rng, channels, "int32"),
        x_scale=short(rng.uniform(0.01, 0.03)),
        w_scale=short(rng.uniform(0.005, 0.02, scales) / depth**0.5),
        y_scale=rng.uniform(0.02, 0.06),
        x_zero=middle + between(rng, -128, 127),
        w_zero=between(rng, 90, 170) if dtype == "uint8" else 0,
        y_zero=middle + between(rng, -128, 60),
        axis=axis,
    )


def hybrid_operands(rng, x_shape, w_shape, axis=0, *, per_channel=True):
    """Float inputs, of a different size in each row or image, and int8 weights."""
    channels = w_shape[axis]
    x = random_array(rng, x_shape, "float32") + np.float32(rng.uniform(-1, 1))
    x *= np.float32(rng.uniform(0.1, 1, (x_shape[0], *[1] * (len(x_shape) - 1))))
    w = np.maximum(random_array(rng, w_shape, "int8"), -127)
    scales = rng.uniform(0.005, 0.02, channels if per_channel else 1) / (w.size / channels) ** 0.5
    b = random_array(rng, channels, "float32")
    return Operands(x, w, b, w_scale=np.float32(scales), axis=axis % len(w_shape))


def wide_operands(
    rng, x_shape, w_shape, axis=0, *, w_type="int8", b_type="int64", per_channel=True
):
    """With int16 inputs, and scales that leave most results inside the output's range."""
    channels = w_shape[axis]
    w = random_array(rng, w_shape, w_type)
    steps = (np.iinfo(w_type).max * 2) * (w.size / channels) ** 0.5
    return Operands(
        random_array(rng, x_shape, "int16"),
        w,
        (rng.uniform(-1, 1, channels) * min(steps * 2**13, np.iinfo(b_type).max / 2)).astype(
            b_type
        ),
        x_scale=short(rng.uniform(1e-4, 2e-4)),
        w_scale=short(rng.uniform(1, 2, channels if per_channel else 1) / steps),
        y_scale=rng.uniform(1e-4, 3e-4),
        axis=axis % len(w_shape),
    )


def real_weights(operands):
    """The same layer with float32 weights."""
    scales = operands.w_scale.reshape(-1, *[1] * (operands.w.ndim - 1 - operands.axis))
    w = (operands.w.astype(np.float32) - operands.w_zero) * scales
    return replace(operands, w=w, w_scale=None, w_zero=0)


def random_window(rng):
    """Options, a filter's height and width, and an image's that it fits."""
    taps = (
        [int(rng.choice([3, 5]))] * 2
        if rng.random() < 0.5
        else [between(rng, 1, 5), between(rng, 1, 5)]
    )
    dilations = [int(rng.choice([1, 1, 1, 2, 3])) for _ in taps]
    options = {
        "padding": str(rng.choice(["SAME", "VALID"])),
        "stride_h": int(rng.choice([1, 1, 2, 2, 3])),
        "stride_w": int(rng.choice([1, 1, 2, 2, 3])),
        "dilation_h_factor": dilations[0],
        "dilation_w_factor": dilations[1],
        "fused_activation_function": str(rng.choice(ACTIVATIONS)),
    }
    reach = options["padding"] == "VALID"
    image = [
        (k - 1) * d * reach + between(rng, 1, 20) for k, d in zip(taps, dilations, strict=True)
    ]
    return options, taps, image


@dataclass
class Layer:
    """An operator's shapes and options. `axis` is that of the weights' output channels."""

    operator: str
    x_shape: tuple
    w_shape: tuple
    axis: int
    options: dict

    def write(self, operands, **options):
        if self.operator == "BATCH_MATMUL":
            operands = replace(operands, b=None)
        return operands.write(self.operator, **self.options | options)


def _convolution(rng):
    options, taps, image = random_window(rng)
    if rng.random() < 0.3:
        taps = (1, 1)
    groups, inputs = int(rng.choice([1, 1, 2, 3])), between(rng, 1, 20)
    x_shape = (between(rng, 1, 2), *image, groups * inputs)
    w_shape = (groups * between(rng, 1, 70 // groups), *taps, inputs)
    return Layer("CONV_2D", x_shape, w_shape, 0, options)


def _depthwise(rng):
    options, taps, image = random_window(rng)
    multiplier = int(rng.choice([1, 1, 1, 2, 8]))
    channels = between(rng, 1, 100 // multiplier)
    x_shape, w_shape = (between(rng, 1, 2), *image, channels), (1, *taps, channels * multiplier)
    return Layer(
        "DEPTHWISE_CONV_2D", x_shape, w_shape, 3, {"depth_multiplier": multiplier, **options}
    )


def _transposed(rng):
    image, taps, strides = (rng.integers(1, most, 2, endpoint=True) for most in (9, 5, 3))
    padding = str(rng.choice(["SAME", "VALID"]))
    smallest = (image - 1) * strides + (1 if padding == "SAME" else taps)
    batches, inputs, outputs = between(rng, 1, 2), between(rng, 1, 20), between(rng, 1, 20)
    options = {
        "first": np.array([batches, *(smallest + rng.integers(0, strides)), outputs], np.int32),
        "version": 4,
        "padding": padding,
        "stride_h": strides[0],
        "stride_w": strides[1],
        "fused_activation_function": str(rng.choice(ACTIVATIONS)),
    }
    return Layer("TRANSPOSE_CONV", (batches, *image, inputs), (outputs, *taps, inputs), 0, options)


def _fully_connected(rng):
    leading = [between(rng, 1, 6) for _ in range(between(rng, 1, 3))]
    depth, columns = between(rng, 1, 300), between(rng, 1, 200)
    options = {
        "fused_activation_function": str(rng.choice(ACTIVATIONS)),
        "keep_num_dims": rng.random() < 0.5,
    }
    return Layer("FULLY_CONNECTED", (*leading, depth), (columns, depth), 0, options)


def _batched(rng):
    batches = [between(rng, 1, 3) for _ in range(between(rng, 0, 3))]
    left, right = (
        [n if rng.random() < 0.7 else 1 for n in batches[between(rng, 0, 1) :]] for _ in range(2)
    )
    rows, depth, columns = (between(rng, 1, 40) for _ in range(3))
    adj_x, adj_y = rng.random(2) < 0.5
    left += [depth, rows] if adj_x else [rows, depth]
    right += [columns, depth] if adj_y else [depth, columns]
    axis = len(right) - (2 if adj_y else 1)
    return Layer("BATCH_MATMUL", tuple(left), tuple(right), axis, {"adj_x": adj_x, "adj_y": adj_y})


LAYERS = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _depthwise,
    "TRANSPOSE_CONV": _transposed,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batched,
}


def shuffled(rng, batches=4):
    """A FULLY_CONNECTED from uint8 to int16, whose weights are in blocks of 4 by 16."""
    columns, depth = 4 * between(rng, 1, 9), 16 * between(rng, 1, 5)
    o = random_operands(rng, "uint8", (batches, depth), (columns, depth))
    model = Model()
    x = model.input(o.x.shape, "uint8", o.x_scale, 128)
    operands = [x, model.constant(o.w, o.w_scale, 128), model.constant(o.b, o.x_scale * o.w_scale)]
    outputs = [model.tensor((), "int16", 2.0**-12), model.tensor(o.x.shape, "uint8")]
    model.operator("FULLY_CONNECTED", operands, outputs, weights_format=1)
    return model.build(outputs[:1]), [o.x]


def seeds():
    """Each operator with each kind of arithmetic that a plain 8-bit or float layer lacks."""
    rng = np.random.default_rng(0)
    for make in LAYERS.values():
        layer = min((make(rng) for _ in range(8)), key=lambda x: np.prod(x.x_shape + x.w_shape))
        shapes = (layer.x_shape, layer.w_shape, layer.axis)
        real = random_operands(rng, "float32", *shapes)
        for operands in [
            hybrid_operands(rng, *shapes),
            wide_operands(rng, *shapes),
            wide_operands(rng, *shapes, w_type="int16", b_type="int32", per_channel=False),
            Operands(*(np.float16(values) for values in (real.x, real.w, real.b))),
        ]:
            yield layer.write(operands)[0]
    depthwise = wide_operands(rng, (1, 4, 5, 6), (1, 3, 2, 6), 3)
    yield depthwise.write("DEPTHWISE_CONV_2D", stride_w=2, stride_h=1)[0]
    small = random_operands(rng, "int8", (3, 8), (8, 8), per_channel=False)
    yield replace(small, y_type="int16").write("FULLY_CONNECTED")[0]
    yield replace(small, y_type="int32", b=None).write("BATCH_MATMUL")[0]
    yield hybrid_operands(rng, (3, 8), (5, 8)).write(
        "FULLY_CONNECTED", fused_activation_function="TANH"
    )[0]
    yield shuffled(rng)[0]
    yield mediapipe_transposed(rng)[0]


def mediapipe_transposed(rng, options=None):
    """A Convolution2DTransposeBias, whose output has any size that its padding allows."""
    image, strides = rng.integers(2, 9, 2), rng.integers(1, 4, 2)
    taps, is_same = strides + rng.integers(0, 3, 2), rng.random() < 0.5
    size = (image - 1) * strides + (1 if is_same else taps) + rng.integers(0, strides)
    batches, inputs, outputs = between(rng, 1, 2), between(rng, 1, 20), between(rng, 1, 20)
    o = random_operands(rng, "float32", (batches, *image, inputs), (outputs, *taps, inputs))
    model = Model()
    operands = [model.input(o.x.shape, "float32"), model.constant(o.w), model.constant(o.b)]
    y = model.tensor((batches, *size, outputs), "float32")
    options = options or struct.pack("<3i", 1 if is_same else 2, strides[1], strides[0])
    model.custom("Convolution2DTransposeBias", operands, [y], options)
    return model.build([y]), [o.x]
