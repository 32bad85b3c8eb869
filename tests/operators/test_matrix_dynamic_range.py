"""Float layers with 8-bit weights, against both sets of LiteRT's kernels at each kernel level."""

from dataclasses import replace

import numpy as np
import pytest

import elkhorn
from support.matrix_cases import LAYERS, between, hybrid_operands, real_weights
from support.oracle import assert_operator, assert_outputs, run_default, run_elkhorn, run_reference
from support.tflite_writer import Model

CASES = 10
UNIT_STRIDES = {"stride_h": 1, "stride_w": 1}


def assert_within_rounding(got, wanted):
    """Inputs are below 6, so a step is below 0.05. The weights of an output have a norm near 1."""
    assert got.shape == wanted.shape
    assert abs(got - wanted).max() < 0.12
    assert np.mean((got - wanted) ** 2) ** 0.5 < 0.02


@pytest.mark.parametrize("operator", LAYERS)
def test_inputs_are_quantized_as_by_the_default_kernels(rng, operator):
    for _ in range(CASES):
        layer = LAYERS[operator](rng)
        shapes = (layer.x_shape, layer.w_shape, layer.axis)
        is_convolution = operator == "CONV_2D"
        is_grouped = is_convolution and layer.w_shape[3] < layer.x_shape[3]
        per_channel = is_grouped or operator == "DEPTHWISE_CONV_2D" or rng.random() < 0.6
        operands = hybrid_operands(rng, *shapes, per_channel=per_channel)
        [exact] = run_reference(*layer.write(real_weights(operands)))
        layer.options["output_shape"] = exact.shape  # XNNPACK's choices depend on it.
        if layer.options.get("adj_x"):  # It leaves these to the reference kernel.
            layer.options["asymmetric_quantize_inputs"] = True
        model, inputs = layer.write(operands)
        assert_within_rounding(*run_elkhorn(model, inputs), exact)
        if not is_convolution or layer.w_shape[0] > 1:  # One output is a special case there.
            assert_operator(model, inputs, run_default(model, inputs))


@pytest.mark.parametrize("operator", LAYERS)
def test_results_are_near_those_of_the_reference_kernels(operator):
    rng = np.random.default_rng(0)
    for _ in range(CASES):
        layer = LAYERS[operator](rng)
        if operator == "FULLY_CONNECTED":
            layer.options["asymmetric_quantize_inputs"] = rng.random() < 0.5
        # With that option or with several scales, the reference BATCH_MATMUL is wrong for batches.
        shapes = (layer.x_shape, layer.w_shape, layer.axis)
        operands = hybrid_operands(rng, *shapes, per_channel=operator != "BATCH_MATMUL")
        model, inputs = layer.write(operands, variable_weights=rng.random() < 0.3)
        assert_within_rounding(*run_elkhorn(model, inputs), *run_reference(model, inputs))


@pytest.mark.parametrize(
    ("operator", "change"),
    [
        *((operator, {"w_zero": 7}) for operator in LAYERS),
        ("FULLY_CONNECTED", {"axis": 1}),
    ],
)
def test_weights_that_are_widened_act_as_their_reals(operator, change):
    rng = np.random.default_rng(0)
    for per_channel in (False, True, True):
        layer = LAYERS[operator](rng)
        axis = change.get("axis", layer.axis)
        stored = hybrid_operands(rng, layer.x_shape, layer.w_shape, axis, per_channel=per_channel)
        stored = replace(stored, **change, b=np.ones(layer.w_shape[layer.axis], np.float32))
        if per_channel or "axis" not in change:
            assert_operator(*layer.write(stored), run_reference(*layer.write(real_weights(stored))))


@pytest.mark.parametrize("rows", [1, 3, 9, 70, 200])
def test_large_matrix_is_multiplied_from_the_file(rng, rows):
    depth, columns = between(rng, 500, 600), between(rng, 300, 330)
    model, inputs = hybrid_operands(rng, (rows, depth), (columns, depth)).write("FULLY_CONNECTED")
    assert_operator(model, inputs, run_default(model, inputs))


def test_image_large_enough_to_measure_on_several_threads(rng):
    operands = hybrid_operands(rng, (2, 130, 130, 12), (4, 3, 3, 12))
    operands.x[0, -1, -1, -1], operands.x[1, 60, 0, 0] = 20, -30
    model, inputs = operands.write("CONV_2D", stride_h=3, stride_w=3)
    assert_outputs(model, inputs, run_default(model, inputs))


@pytest.mark.parametrize("side", [1, 3])
def test_padding_that_is_folded_in_changes_no_result(rng, side):
    o = hybrid_operands(rng, (2, 5, 6, 7), (9, side, side, 7))
    padding = [[0, 0], [1, 2], [3, 1], [0, 0]]
    model = Model()
    padded, y = model.tensor((), "float32"), model.tensor((), "float32")
    model.operator("PAD", [model.input(o.x.shape, "float32"), model.constant(padding)], [padded])
    weights = [model.constant(o.w, o.w_scale), model.constant(o.b)]
    model.operator("CONV_2D", [padded, *weights], [y], **UNIT_STRIDES)
    assert len(elkhorn.inspect(model.build([y])).plan) == 1
    separate = run_elkhorn(*replace(o, x=np.pad(o.x, padding)).write("CONV_2D", **UNIT_STRIDES))
    assert_outputs(model.build([y]), [o.x], separate, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("operator", "w_shape"), [("FULLY_CONNECTED", (5, 70)), ("CONV_2D", (5, 3, 3, 70))]
)
def test_each_row_or_image_copes_with_its_own_extremes(rng, operator, w_shape):
    o = hybrid_operands(rng, (8, *[1] * (len(w_shape) - 2), 70), w_shape)
    options = UNIT_STRIDES if operator == "CONV_2D" else {}
    o.x[0], o.x[1] = 0, 1e-42
    o.x[2, ..., 69], o.x[3, ..., 0], o.x[4, ..., 35] = np.nan, np.inf, -np.inf
    o.x[5] *= 1e30
    o.x[6] = -abs(o.x[6])
    [got] = run_elkhorn(*o.write(operator, **options))
    [exact] = run_reference(*real_weights(o).write(operator, **options))
    np.testing.assert_array_equal(got[:2], exact[:2])
    assert np.isnan(got[2:5]).all()
    assert_within_rounding(got[5] / 1e30, exact[5] / 1e30)
    assert_within_rounding(got[6:], exact[6:])


@pytest.mark.parametrize("stored_as", ["uint8", "int4", "int2"])
def test_other_types_of_weight(stored_as):
    o = hybrid_operands(np.random.default_rng(0), (3, 48), (20, 48), per_channel=False)
    if stored_as == "uint8":
        o.w = o.w.view(np.uint8)
    else:
        shift = 8 - int(stored_as[-1])
        o = replace(o, w=o.w >> shift, w_scale=o.w_scale * 2**shift, stored_as=stored_as)
    model, inputs = o.write("FULLY_CONNECTED", asymmetric_quantize_inputs=True)
    assert_within_rounding(*run_elkhorn(model, inputs), *run_reference(model, inputs))


def test_pointwise_convolution_with_int4_weights_codes_whole_images():
    o = hybrid_operands(np.random.default_rng(0), (2, 4, 5, 16), (6, 1, 1, 16))
    o = replace(o, w=o.w >> 4, w_scale=o.w_scale * 16, stored_as="int4")
    model, inputs = o.write("CONV_2D", **UNIT_STRIDES)
    assert_outputs(model, inputs, run_default(model, inputs))


def test_depthwise_layer_rounds_its_input_between_other_layers(rng):
    o = hybrid_operands(rng, (1, 9, 40, 24), (1, 3, 3, 24), 3)
    identity = np.eye(24, dtype=np.float32).reshape(24, 1, 1, 24)
    model = Model()
    a, b, y = (model.tensor(o.x.shape, "float32") for _ in range(3))
    copy = [model.constant(identity), model.constant(np.zeros(24, np.float32))]
    weights = [model.constant(o.w, o.w_scale, quantized_dimension=3), model.constant(o.b)]
    model.operator("CONV_2D", [model.input(o.x.shape, "float32"), *copy], [a], **UNIT_STRIDES)
    model.operator("DEPTHWISE_CONV_2D", [a, *weights], [b], depth_multiplier=1, **UNIT_STRIDES)
    model.operator("CONV_2D", [b, *copy], [y], **UNIT_STRIDES)
    assert_outputs(model.build([y]), [o.x], run_default(model.build([y]), [o.x]))


def test_uint8_weights_with_a_zero_point_are_refused():
    o = hybrid_operands(np.random.default_rng(0), (3, 8), (2, 8), per_channel=False)
    with pytest.raises(elkhorn.UnsupportedError, match="uint8 with a zero point"):
        run_elkhorn(*replace(o, w=o.w.view(np.uint8), w_zero=128).write("FULLY_CONNECTED"))


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_fused_activation_that_is_no_clamp(activation):
    model, inputs = hybrid_operands(np.random.default_rng(0), (3, 48), (20, 48)).write(
        "FULLY_CONNECTED", fused_activation_function=activation, asymmetric_quantize_inputs=True
    )
    assert_operator(model, inputs, run_reference(model, inputs))


def test_float16_input():
    o = hybrid_operands(np.random.default_rng(0), (3, 48), (20, 48))
    model, inputs = replace(o, x=np.float16(o.x)).write("FULLY_CONNECTED")
    assert_within_rounding(*run_elkhorn(model, inputs), *run_default(model, inputs))
