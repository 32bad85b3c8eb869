"""Convolutions and matrix products with int16 or int32 results, at each kernel level."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import elkhorn
from support import peak_memory
from support.matrix_cases import LAYERS, between, random_operands, shuffled, wide_operands
from support.oracle import (
    assert_matches_reference,
    assert_operator,
    assert_outputs,
    run_elkhorn,
    run_reference,
)
from support.tflite_writer import Model

CASES = 8


def operands_for(rng, layer, **kinds):
    return wide_operands(rng, layer.x_shape, layer.w_shape, layer.axis, **kinds)


@pytest.mark.parametrize(
    ("operator", "b_type"),
    [
        ("CONV_2D", "int64"),
        ("CONV_2D", "int32"),
        ("DEPTHWISE_CONV_2D", "int64"),
        ("TRANSPOSE_CONV", "int64"),
        ("TRANSPOSE_CONV", "int32"),
    ],
)
def test_convolution(rng, operator, b_type):
    for _ in range(CASES):
        layer = LAYERS[operator](rng)
        operands = operands_for(rng, layer, b_type=b_type, per_channel=rng.random() < 0.7)
        if b_type == "int32":  # LiteRT reads int64 biases unless it is told otherwise.
            layer.options["quantized_bias_type"] = "INT32"
        if operator == "TRANSPOSE_CONV" and rng.random() < 0.3:
            operands.b = None
        assert_operator(*layer.write(operands, variable_weights=rng.random() < 0.2))


def test_large_weights_get_no_lasting_copy(tmp_path):
    """Twelve layers of 1 MiB, which LiteRT reads from the file."""
    rng, model = np.random.default_rng(0), Model()
    x = model.input((1, 1, 1, 1024), "int16", 1e-4)
    for _ in range(12):
        o = wide_operands(rng, (1, 1, 1, 1024), (1024, 1, 1, 1024))
        weights = [model.constant(o.w, o.w_scale), model.constant(o.b, o.w_scale * 1e-4)]
        y = model.tensor(o.x.shape, "int16", 1e-4)
        model.operator("CONV_2D", [x, *weights], [y], stride_h=1, stride_w=1)
        x = y
    path = tmp_path / "large.tflite"
    path.write_bytes(model.build([y]))
    assert_outputs(path.read_bytes(), [o.x], run_reference(path.read_bytes(), [o.x]))
    ours, theirs = (
        subprocess.check_output([sys.executable, peak_memory.__file__, runtime, path])
        for runtime in ("elkhorn", "litert")
    )
    assert int(ours) <= int(theirs)


def assert_within_a_step(model, inputs):
    [got], [wanted] = run_elkhorn(model, inputs), run_reference(model, inputs)
    assert abs(np.int32(got) - wanted).max() <= 1


def product_by_convolution(layer, operands):
    """LiteRT's FULLY_CONNECTED now rescales in floating point, and its convolution as it did."""
    depth = layer.w_shape[1]
    twin = replace(operands, x=operands.x.reshape(-1, 1, 1, depth), w=operands.w[:, None, None])
    options = {k: v for k, v in layer.options.items() if k != "keep_num_dims"}
    [y] = run_reference(*twin.write("CONV_2D", stride_h=1, stride_w=1, **options))
    return y.reshape(*layer.x_shape[:-1] if layer.options["keep_num_dims"] else [-1], y.shape[-1])


@pytest.mark.parametrize("b_type", ["int64", "int32"])
def test_fully_connected(rng, b_type):
    for _ in range(CASES):
        layer = LAYERS["FULLY_CONNECTED"](rng)
        layer.options["quantized_bias_type"] = b_type
        operands = operands_for(rng, layer, b_type=b_type, per_channel=rng.random() < 0.7)
        if rng.random() < 0.3:
            operands.b[:] = 0
        expected = product_by_convolution(layer, operands)
        model, inputs = layer.write(operands if operands.b.any() else replace(operands, b=None))
        assert_operator(model, inputs, [expected])
        assert_within_a_step(model, inputs)


def test_fully_connected_with_int16_weights(rng):
    for _ in range(CASES):
        layer, per_channel = LAYERS["FULLY_CONNECTED"](rng), rng.random() < 0.5
        b_type = str(rng.choice(["int32", "int64"]))
        operands = operands_for(rng, layer, w_type="int16", b_type=b_type, per_channel=per_channel)
        operands.w_zero = 0 if per_channel else between(rng, -9999, 9999)
        model, inputs = layer.write(operands, quantized_bias_type=b_type)
        assert_operator(model, inputs, run_reference(model, inputs))


@pytest.mark.parametrize("w_type", ["int8", "int16"])
def test_batch_matmul(rng, w_type):
    for _ in range(CASES):
        layer = LAYERS["BATCH_MATMUL"](rng)
        operands = operands_for(rng, layer, w_type=w_type, per_channel=False)
        assert_operator(*layer.write(operands, variable_weights=rng.random() < 0.6))


@pytest.mark.parametrize(
    ("operator", "x_shape", "w_shape", "axis", "w_type"),
    [
        ("CONV_2D", (1, 3, 3, 700), (3, 3, 3, 700), 0, "int8"),
        ("DEPTHWISE_CONV_2D", (1, 30, 30, 2), (1, 30, 30, 2), 3, "int8"),
        ("BATCH_MATMUL", (3, 700), (700, 5), 1, "int16"),
    ],
)
def test_sums_beyond_32_bits(rng, operator, x_shape, w_shape, axis, w_type):
    o = wide_operands(rng, x_shape, w_shape, axis, w_type=w_type, per_channel=False)
    o.x[:], o.w[:], o.y_scale = -(2**15), np.iinfo(w_type).min, o.y_scale * 2**8
    options = {"adj_x": False} if axis == 1 else {"stride_h": 1, "stride_w": 1}
    model, inputs = replace(o, b=None if axis == 1 else o.b).write(operator, **options)
    assert 1000 < run_reference(model, inputs)[0].max() < 2**15 - 1
    assert_matches_reference(model, inputs)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_fully_connected_from_8_bits_to_16(rng, dtype):
    """LiteRT's kernel reads int8 values as uint8, so it is given them as that."""
    for _ in range(CASES):
        layer = LAYERS["FULLY_CONNECTED"](rng)
        o = random_operands(rng, "uint8", layer.x_shape, layer.w_shape)
        o = replace(o, y_type="int16", y_scale=o.y_scale / 2**8, w_zero=rng.choice([128, o.w_zero]))
        [wanted] = run_reference(*layer.write(o))
        if dtype == "int8":
            x, w = ((values ^ 0x80).view(np.int8) for values in (o.x, o.w))
            o = replace(o, x=x, w=w, x_zero=o.x_zero - 128, w_zero=o.w_zero - 128)
        [got] = run_elkhorn(*layer.write(o))
        assert got.dtype == np.int16
        assert abs(np.int32(got) - wanted).max() <= 1


@pytest.mark.parametrize("batches", [1, 4])
def test_shuffled_weights(rng, batches):
    for _ in range(3):
        assert_matches_reference(*shuffled(rng, batches))


def test_batch_matmul_from_int8_to_int32(rng):
    for _ in range(CASES):
        layer = LAYERS["BATCH_MATMUL"](rng)
        o = random_operands(rng, "int8", layer.x_shape, layer.w_shape, per_channel=False)
        if rng.random() < 0.5:
            o = replace(o, x_scale=None, w_scale=None, y_scale=None)
        assert_operator(
            *layer.write(replace(o, y_type="int32"), variable_weights=rng.random() < 0.6)
        )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x_zero": 3}, {}, "zero point"),
        ({"y_type": "int8"}, {}, "is int8, and must be int16"),
        ({"b": np.ones(4, np.float32)}, {}, "float32"),
        ({"axis": 1}, {}, "4 scales along axis 1"),
        ({}, {"weights_format": 1}, "int16"),
        ({}, {"weights_format": 2}, "format of its weights is number 2"),
    ],
)
def test_bad_layers_are_refused_by_name(change, options, message):
    operands = replace(wide_operands(np.random.default_rng(0), (2, 4), (4, 4)), **change)
    with pytest.raises((elkhorn.InvalidModelError, elkhorn.UnsupportedError), match=message):
        run_elkhorn(*operands.write("FULLY_CONNECTED", **options))
