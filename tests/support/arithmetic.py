"""Builds one-operator models with random shapes and scales, for the arithmetic operators' tests."""

from typing import NamedTuple

import numpy as np

from support.oracle import assert_operator, random_array
from support.tflite_writer import Model

CASES = 20
ACTIVATIONS = ["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]


class Operand(NamedTuple):
    """An input or a constant; or an output, whose values only give its type."""

    values: np.ndarray
    scale: float | None = None
    zero_point: int = 0
    constant: bool = False


def generators(count=CASES):
    return (np.random.default_rng(seed) for seed in range(count))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, lowest_rank=0, highest_rank=4):
    """Small, but with at times one axis longer than a vector."""
    shape = rng.integers(1, 6, rng.integers(lowest_rank, highest_rank + 1))
    if len(shape) and rng.random() < 0.6:
        shape[rng.integers(len(shape))] = rng.integers(1, 150)
    return tuple(int(size) for size in shape)


def broadcast_from(rng, shape):
    """A shape that broadcasts to `shape`."""
    if rng.random() < 0.3:
        return shape
    return tuple(pick(rng, [1, size]) for size in shape[rng.integers(len(shape) + 1) :])


def random_coding(rng, dtype):
    """A scale and a zero point; no scale for a type that is not quantized."""
    if dtype not in ("uint8", "int8", "int16"):
        return None, 0
    scale = 2.0 ** pick(rng, [rng.uniform(-7, -2), rng.uniform(-7, -2), rng.integers(-7, -2)])
    if dtype == "int16":
        return scale / 256, 0
    return scale, int(random_array(rng, (), dtype))


def operand(rng, shape, dtype, coding=None):
    return Operand(random_array(rng, shape, dtype), *(coding or random_coding(rng, dtype)))


def constant(values):
    return Operand(np.asarray(values, np.int32), constant=True)


def result(dtype, scale=None, zero_point=0):
    return Operand(np.zeros((), dtype), scale, zero_point)


def result_like(source):
    return result(source.values.dtype, source.scale, source.zero_point)


def build(name, operands, output, **options):
    """The bytes of a model, and its inputs."""
    model = Model()
    indices = [
        model.constant(x.values, x.scale, x.zero_point)
        if x.constant
        else model.input(x.values.shape, x.values.dtype, x.scale, x.zero_point)
        for x in operands
    ]
    y = model.tensor((), output.values.dtype, output.scale, output.zero_point)
    model.operator(name, indices, [y], **options)
    return model.build([y]), [x.values for x in operands if not x.constant]


def check(name, operands, output, **options):
    assert_operator(*build(name, operands, output, **options))


def pairs(types_by_operator):
    """(operator, type) for each of {"ADD SUB": "int8 float32"}."""
    return [
        (name, dtype)
        for names, dtypes in types_by_operator.items()
        for name in names.split()
        for dtype in dtypes.split()
    ]
