"""Products whose weights have under a byte each, or block-wise scales."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers

import elkhorn
from support import matrix_cases, oracle
from support import narrow_cases as cases
from support.tflite_writer import Model

SPECS = ["int2_fp32_int4_e8m0_drq", "cint2_fp32_int4_e8m0_drq"]

# Far below the effect of one input that is rounded another way.
CLOSE = {"rtol": 1e-5, "atol": 5e-5}


def assert_matches_default(model, inputs, **tolerances):
    oracle.assert_outputs(model, inputs, oracle.run_default(model, inputs), **tolerances)


@pytest.mark.parametrize(
    ("kind", "scaling"),
    [
        *((kind, by) for kind in ("int4", "int2") for by in ("tensor", "channel")),
        ("int4", "size"),
        *((kind, "shape") for kind in cases.RANGES),
    ],
)
def test_real_inputs_are_rounded_as_litert_rounds_them(kind, scaling):
    for seed in range(12):
        assert_matches_default(*cases.fully_connected(seed, kind, scaling), **CLOSE)


@pytest.mark.parametrize("kind", ["int2", "int4", "int8"])
def test_float16_activations(kind):
    for seed in range(4):
        model, inputs = cases.fully_connected(seed, kind, "shape", "float16")
        assert_matches_default(model, inputs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", cases.RANGES)
def test_int8_by_blocks_is_exact(kind):
    for seed in range(8):
        oracle.assert_matches_reference(*cases.fully_connected(seed, kind, "shape", "int8"))
        oracle.assert_matches_reference(*cases.batch_matmul(seed, kind))


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16"])
def test_blockwise_weights_may_be_computed(kind):
    for seed in range(4):
        assert_matches_default(*cases.fully_connected(seed, kind, "shape", computed=True), **CLOSE)
        oracle.assert_matches_reference(*cases.batch_matmul(seed, kind, computed=True))


@pytest.mark.parametrize("spec", SPECS)
def test_quant_spec_rounds_inputs_to_4_bits(spec):
    for seed, dilation in enumerate([0.0, 0.5, 1.0, 1.5, 3.0]):
        oracle.assert_matches_reference(*cases.with_4_bit_inputs(seed, spec, dilation), **CLOSE)


def with_fewer_bits(rng, layer, dtype, kind):
    shapes = (layer.x_shape, layer.w_shape, layer.axis)
    by_channel = layer.operator != "BATCH_MATMUL"
    if dtype == "float32":
        operands = matrix_cases.hybrid_operands(rng, *shapes)
    elif dtype == "int16":
        operands = matrix_cases.wide_operands(rng, *shapes, per_channel=by_channel)
    else:
        operands = matrix_cases.random_operands(rng, dtype, *shapes, per_channel=by_channel)
    factor = {"int4": 16, "int2": 64}[kind]
    biases = operands.b if dtype == "float32" else operands.b // factor
    return replace(
        operands,
        w=operands.w // factor,
        w_scale=operands.w_scale * factor,
        b=biases,
        stored_as=kind,
    )


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        ("CONV_2D", "float32"),
        ("CONV_2D", "int8"),
        ("CONV_2D", "int16"),
        ("DEPTHWISE_CONV_2D", "int8"),
    ],
)
def test_convolution_with_int4_weights(operator, dtype):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        case = matrix_cases.LAYERS[operator](rng)
        model, inputs = case.write(with_fewer_bits(rng, case, dtype, "int4"))
        # A pointwise layer quantizes each pixel apart, where LiteRT's reference takes the image.
        is_pointwise = case.w_shape[1:3] == (1, 1)
        oracle.assert_matches_reference(model, inputs, atol=0.05 if is_pointwise else 1e-5)


@pytest.mark.parametrize("kind", ["int4", "int2"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("operator", matrix_cases.LAYERS)
def test_packed_weights_give_what_the_same_int8_weights_do(operator, dtype, kind):
    """LiteRT takes few of these, and misreads int4 in a depthwise layer of int16."""
    for seed in range(3):
        rng = np.random.default_rng(seed)
        case = matrix_cases.LAYERS[operator](rng)
        operands = with_fewer_bits(rng, case, dtype, kind)
        model, inputs = case.write(operands)
        twin, _ = case.write(replace(operands, stored_as=None))
        oracle.assert_outputs(model, inputs, oracle.run_elkhorn(twin, inputs))
        if operator == "FULLY_CONNECTED":  # LiteRT rescales it in floating point
            [ours], [theirs] = (
                oracle.run_elkhorn(model, inputs),
                oracle.run_reference(model, inputs),
            )
            assert np.abs(ours.astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("kind", ["int4", "int2", "int8"])
def test_weights_that_are_only_stored_as_integers(kind):
    rng, model = np.random.default_rng(3), Model()
    x, reals = model.input((3, 33), "float32"), model.tensor((), "float32")
    model.operator("DEQUANTIZE", [cases.weights(rng, model, (9, 33), kind, "channel")], [reals])
    file = model.build([layer(model, x, reals)])
    oracle.assert_matches_reference(file, [rng.standard_normal((3, 33), np.float32)])


@pytest.mark.parametrize(
    ("kind", "scaling", "depth"),
    [("int4", "channel", 33), ("int2", "channel", 34), ("int2", "tensor", 32)],
)
@pytest.mark.parametrize("is_asymmetric", [False, True])
def test_option_decides_the_rounding_where_litert_follows_it(kind, scaling, depth, is_asymmetric):
    rng, model = np.random.default_rng(4), Model()
    x = cases.rows_near_steps(rng, (3, depth), is_asymmetric)
    operands = model.input(x.shape, "float32"), cases.weights(rng, model, (9, depth), kind, scaling)
    y = layer(model, *operands, asymmetric_quantize_inputs=is_asymmetric)
    assert_matches_default(model.build([y]), [x], **CLOSE)


def test_activation_that_is_no_clamp():
    rng, model = np.random.default_rng(5), Model()
    x = cases.rows_near_steps(rng, (3, 32))
    operands = (
        model.input(x.shape, "float32"),
        cases.weights(rng, model, (8, 32), "int4", "channel"),
    )
    y = layer(model, *operands, fused_activation_function="TANH", asymmetric_quantize_inputs=True)
    oracle.assert_matches_reference(model.build([y]), [x], **CLOSE)


def layer(model, x, weights, biases=None, **options):
    y = model.tensor((), "float32")
    model.operator("FULLY_CONNECTED", [x, weights, biases], [y], **options)
    return y


def test_rows_may_change_in_number_and_biases_may_be_computed():
    rng, model = np.random.default_rng(0), Model()
    x, weights = (
        model.input((-1, 64), "float32"),
        cases.weights(rng, model, (70, 64), "int4", "size"),
    )
    unbiased = model.build([layer(model, x, weights)])
    model.operators.clear()
    file = model.build([layer(model, x, weights, model.input((70,), "float32"))])
    with elkhorn.open("cpu", threads=2) as device:
        package = device.load(file)
        for rows in (5, 200, 1):
            values, biases = cases.rows_near_steps(rng, (rows, 64)), rng.standard_normal(70, "f")
            [expected] = oracle.run_default(unbiased, [values])
            oracle.assert_close(package.run([values, biases]), [expected + biases], **CLOSE)


def test_one_buffer_with_other_scales_is_packed_again():
    rng, model = np.random.default_rng(1), Model()
    x, inputs = model.input((2, 64), "float32"), [cases.rows_near_steps(rng, (2, 64))]
    weights = [cases.weights(rng, model, (8, 64), "int4", by) for by in ["size", "channel"] * 2]
    expected = []
    for tensor in weights:
        model.tensors[tensor].buffer = model.tensors[weights[0]].buffer
        expected += oracle.run_default(model.build([layer(model, x, tensor)]), inputs)
        model.operators.clear()
    file = model.build([layer(model, x, tensor) for tensor in weights * 2])
    oracle.assert_outputs(file, inputs, expected * 2, **CLOSE)


@pytest.mark.slow
def test_expanded_weights_that_are_freed_leave_room_for_more():
    """40 tensors of 64 MiB are more than a model may hold at once."""
    model, side = Model(), 2**13
    x, outputs = model.input((1, side), "int8", 1.0), []
    ones = model.constant(np.full(side * side // 2, 0x11, np.uint8))
    for _ in range(40):
        weights = model.tensor((side, side), "int4", 1.0)
        model.tensors[weights].buffer = model.tensors[ones].buffer
        outputs.append(model.tensor((), "int8", side))
        model.operator("FULLY_CONNECTED", [x, weights], outputs[-1:])
    threes = np.full((1, side), 3, np.int8)
    oracle.assert_close(oracle.run_elkhorn(model.build(outputs), [threes]), [threes] * 40)


def test_row_of_zeros_gives_the_biases_and_one_with_a_nan_gives_nans():
    rng, model = np.random.default_rng(2), Model()
    biases, x = np.arange(8, dtype=np.float32), np.zeros((2, 32), np.float32)
    x[1, 5] = np.nan
    weights = cases.weights(rng, model, (8, 32), "int4", "size")
    y = layer(model, model.input(x.shape, "float32"), weights, model.constant(biases))
    oracle.assert_outputs(model.build([y]), [x], [np.stack([biases, biases * np.nan])], atol=0)


@pytest.mark.parametrize(("rows", "columns"), [(0, 8), (2, 0)])
def test_empty_result(rows, columns):
    model = Model()
    weights = model.constant(np.ones((columns, 8), np.int8), stored_as="int4")
    cases.set_blocks(model, weights, model.constant([[0.5]]), block_shape=[1, 4])
    y = layer(model, model.input((rows, 8), "float32"), weights)
    inputs, expected = ([np.zeros((rows, n), np.float32)] for n in (8, columns))
    oracle.assert_outputs(model.build([y]), inputs, expected)


def spec(name=SPECS[0], dilation=1.0):
    return {"quant_spec": list(flexbuffers.Dumps({"spec": name, "act_dilation": dilation}))}


@pytest.mark.parametrize(
    ("kind", "scale", "biases", "options", "message"),
    [
        ("int4", np.nan, 8, {}, "have the scale nan"),
        ("int4", 1, 7, {}, "7 biases for 8 output channels"),
        ("int2", 1, 8, {"quant_spec": [1, 2, 3]}, "'quant_spec' is damaged"),
        ("int2", 1, 8, spec("int3"), "'quant_spec' names neither"),
        ("int2", 1, 8, spec(dilation=-1.0), "act_dilation -1"),
        ("int4", 1, 8, spec(), "constant int2 weights"),
        ("int8", 1, 8, spec(), "constant int2 weights"),
    ],
)
def test_errors(kind, scale, biases, options, message):
    model = Model()
    weights = model.constant(np.ones((8, 32), np.int8), scale, stored_as=kind)
    x = model.input((1, 32), "float32")
    y = layer(model, x, weights, model.constant(np.ones(biases, np.float32)), **options)
    with pytest.raises((elkhorn.InvalidModelError, elkhorn.UnsupportedError), match=message):
        oracle.run_elkhorn(model.build([y]), [])
