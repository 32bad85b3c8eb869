"""Random operands and options for convolutions and matrix products."""

import struct
from dataclasses import dataclass

import numpy as np

from support.oracle import random_array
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
            w = model.constant(self.w, **quantization)
        inputs = [x, w] if first is None else [model.constant(first), w, x]
        if self.b is not None:
            b_scale = None if self.x_scale is None else self.x_scale * self.w_scale
            inputs.append(model.constant(self.b, b_scale))
        y = model.tensor(output_shape, self.x.dtype, self.y_scale, self.y_zero)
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
