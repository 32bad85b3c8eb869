"""Convolutions and matrix products against LiteRT's reference kernels, at each kernel level."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import elkhorn
from support.matrix_cases import (
    LAYERS,
    Operands,
    between,
    mediapipe_transposed,
    random_operands,
)
from support.oracle import (
    assert_close,
    assert_matches_reference,
    assert_operator,
    assert_outputs,
    random_array,
    run_default,
    run_elkhorn,
    run_reference,
)
from support.tflite_writer import Model

CASES = 25

every_type = pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])


@every_type
@pytest.mark.parametrize("operator", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_convolution(rng, operator, dtype):
    for _ in range(CASES):
        layer = LAYERS[operator](rng)
        operands = random_operands(rng, dtype, layer.x_shape, layer.w_shape, layer.axis)
        if operator == "TRANSPOSE_CONV" and rng.random() < 0.3:
            operands.b = None
        is_variable = operator == "CONV_2D" and rng.random() < 0.15
        assert_operator(*layer.write(operands, variable_weights=is_variable))


@pytest.mark.parametrize("operator", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(("height", "stride"), [(2, 1), (1, 2), (2, 3)])
def test_valid_window_larger_than_its_image_gives_no_rows(operator, height, stride):
    w_shape, axis = ((4, 3, 3, 6), 0) if operator == "CONV_2D" else ((1, 3, 3, 6), 3)
    operands = random_operands(np.random.default_rng(0), "int8", (1, height, 8, 6), w_shape, axis)
    assert_matches_reference(
        *operands.write(operator, padding="VALID", stride_h=stride, stride_w=1)
    )


@every_type
@pytest.mark.parametrize(
    ("operator", "w_shape", "axis", "channels"),
    [("CONV_2D", (4, 3, 3, 6), 0, 12), ("DEPTHWISE_CONV_2D", (1, 3, 3, 6), 3, 2)],
)
def test_input_may_have_other_channels_than_the_file_states(
    dtype, operator, w_shape, axis, channels
):
    rng = np.random.default_rng(0)
    operands = random_operands(rng, dtype, (1, 5, 5, 6), w_shape, axis)
    model, _ = operands.write(operator, stride_h=1, stride_w=1)
    x = random_array(rng, (1, 5, 5, channels), dtype)
    chained = Model()
    shape = chained.input((4,), "int32")
    image = chained.tensor(operands.x.shape, dtype, operands.x_scale, operands.x_zero)
    flat = chained.input((x.size,), dtype, operands.x_scale, operands.x_zero)
    chained.operator("RESHAPE", [flat, shape], [image])
    w = chained.constant(operands.w, operands.w_scale, operands.w_zero, quantized_dimension=axis)
    y = chained.tensor((), dtype, operands.y_scale, operands.y_zero)
    chained.operator(
        operator, [image, w, chained.constant(operands.b)], [y], stride_h=1, stride_w=1
    )
    assert_close(
        run_elkhorn(chained.build([y]), [np.int32(x.shape), x.ravel()]), run_reference(model, [x])
    )


def test_mediapipe_transposed_convolution(rng):
    for _ in range(CASES):
        model, inputs = mediapipe_transposed(rng)
        assert_outputs(model, inputs, run_default(model, inputs))
        larger = np.tile(inputs[0], (1, 2, 3, 1))
        litert = Interpreter(model_content=model)
        litert.allocate_tensors()  # XNNPACK takes the operator only at the size in the file.
        litert.resize_tensor_input(0, larger.shape)
        litert.allocate_tensors()
        litert.set_tensor(0, larger)
        litert.invoke()
        with elkhorn.open("cpu") as device:
            outputs = device.load(model, shapes={0: larger.shape}).run([larger])
        assert_close(outputs, [litert.get_tensor(3)])


@pytest.mark.parametrize(
    ("options", "message"),
    [([1, 2], "options have 8 bytes"), ([0, 2, 2], "padding 0"), ([1, -2, 2], "stride is -2")],
)
def test_bad_options_of_mediapipe_are_refused_by_name(options, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        run_elkhorn(*mediapipe_transposed(np.random.default_rng(0), np.int32(options).tobytes()))


def product_by_convolution(operands, activation):
    """A fully-connected layer's result, from the reference convolution that rescales as it should.

    LiteRT's own FULLY_CONNECTED has moved to floating point. With one scale, the uint8 convolution
    is the one that forms its multiplier the same way, so int8 values are shifted for it.
    """
    depth, dtype = operands.w.shape[1], operands.x.dtype
    twin = Operands(**vars(operands))
    twin.x, twin.w = operands.x.reshape(-1, 1, 1, depth), operands.w.reshape(-1, 1, 1, depth)
    shift = 128 if dtype == np.int8 and len(operands.w_scale) == 1 else 0
    if shift:
        twin.x, twin.w = ((a.astype(int) + shift).astype(np.uint8) for a in (twin.x, twin.w))
        twin.x_zero, twin.w_zero, twin.y_zero = (
            z + shift for z in (twin.x_zero, twin.w_zero, twin.y_zero)
        )
    [y] = run_reference(
        *twin.write("CONV_2D", stride_h=1, stride_w=1, fused_activation_function=activation)
    )
    return (y[:, 0, 0] - np.float32(shift)).astype(dtype)


@every_type
def test_fully_connected(rng, dtype):
    for _ in range(CASES):
        layer = LAYERS["FULLY_CONNECTED"](rng)
        operands = random_operands(rng, dtype, layer.x_shape, layer.w_shape)
        if rng.random() < 0.2:
            operands.b[:] = 0
        expected = product_by_convolution(operands, layer.options["fused_activation_function"])
        if not operands.b.any():
            operands.b = None
        if layer.options["keep_num_dims"]:
            expected = expected.reshape(*layer.x_shape[:-1], -1)
        assert_operator(*layer.write(operands, variable_weights=rng.random() < 0.2), [expected])


@every_type
@pytest.mark.parametrize("keep", [False, True])
def test_fully_connected_with_no_depth_gives_zeros(dtype, keep):
    operands = random_operands(np.random.default_rng(0), dtype, (2, 3, 1), (5, 1))
    operands.x, operands.w = operands.x[..., :0], operands.w[:, :0]
    assert_matches_reference(*operands.write("FULLY_CONNECTED", keep_num_dims=keep))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_batch_matmul(rng, dtype):
    for _ in range(CASES):
        layer = LAYERS["BATCH_MATMUL"](rng)
        shapes = (layer.x_shape, layer.w_shape, layer.axis)
        operands = random_operands(rng, dtype, *shapes, per_channel=False)
        operands.w_zero = between(rng, -20, 20) if dtype == "int8" else 0
        assert_operator(*layer.write(operands, variable_weights=rng.random() < 0.6))


@pytest.mark.parametrize("operator", LAYERS)
def test_float16_layer_is_the_float32_one_rounded(operator):
    rng = np.random.default_rng(0)
    for _ in range(8):
        layer = LAYERS[operator](rng)
        real = random_operands(rng, "float32", layer.x_shape, layer.w_shape, layer.axis)
        x, w, b = (np.float16(values) for values in (real.x, real.w, real.b))
        [y] = run_reference(*layer.write(Operands(np.float32(x), np.float32(w), np.float32(b))))
        b = np.float32(b) if rng.random() < 0.5 else b
        assert_operator(*layer.write(Operands(x, w, b)), [np.float16(y)], rtol=1e-3)
        assert_operator(*layer.write(Operands(np.float32(x), w, b)), [y])


@pytest.mark.parametrize("operator", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_multipliers_above_one_and_near_zero(rng, operator):
    w_shape, axis = ((40, 3, 3, 40), 0) if operator == "CONV_2D" else ((1, 3, 3, 40), 3)
    operands = random_operands(rng, "int8", (1, 9, 9, 40), w_shape, axis)
    operands.x, operands.w, operands.b = operands.x // 64, operands.w // 100, operands.b // 1000
    operands.x_zero = 0
    operands.w_scale = 2.0 ** rng.choice([-40, -31, -3, -1, 0, 1, 2, 4], 40) * rng.uniform(1, 2, 40)
    assert_operator(*operands.write(operator, stride_h=1, stride_w=1))


@every_type
@pytest.mark.parametrize(
    ("operator", "x_shape", "w_shape", "axis"),
    [
        ("CONV_2D", (1, 70, 61, 3), (24, 3, 3, 3), 0),
        ("CONV_2D", (1, 40, 41, 24), (70, 1, 1, 24), 0),
        ("CONV_2D", (1, 4, 3, 300), (500, 1, 1, 300), 0),
        ("DEPTHWISE_CONV_2D", (1, 70, 61, 24), (1, 3, 3, 24), 3),
    ],
)
def test_layers_large_enough_to_share_among_threads(rng, dtype, operator, x_shape, w_shape, axis):
    operands = random_operands(rng, dtype, x_shape, w_shape, axis)
    assert_operator(*operands.write(operator, stride_h=1, stride_w=1))


def small_operands(dtype="int8", w_shape=(4, 3, 3, 6)):
    return random_operands(np.random.default_rng(0), dtype, (1, 8, 8, 6), w_shape)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stride_h": 0}, elkhorn.InvalidModelError, "stride is 0"),
        ({"dilation_w_factor": -1}, elkhorn.InvalidModelError, "dilation -1"),
        (
            {"padding": "VALID", "dilation_h_factor": 5},
            elkhorn.InvalidModelError,
            "spans 11 pixels",
        ),
        ({"fused_activation_function": "TANH"}, elkhorn.UnsupportedError, "fused activation"),
        ({"dilation_h_factor": 1 << 29}, elkhorn.UnsupportedError, "padded input would take"),
    ],
)
def test_bad_options_are_refused_by_name(options, error, message):
    with pytest.raises(error, match=message):
        run_elkhorn(*small_operands().write("CONV_2D", **{"stride_h": 1, "stride_w": 1, **options}))


def test_weights_that_do_not_fit_the_input_are_refused():
    with pytest.raises(elkhorn.InvalidModelError, match=r"\(4, 3, 3, 5\) do not fit 6 input"):
        run_elkhorn(*small_operands(w_shape=(4, 3, 3, 5)).write("CONV_2D", stride_h=1, stride_w=1))


def random_bottleneck(rng, dtype, exposed):
    """Expand, depthwise and project layers; the `exposed` ones are outputs of the model too."""
    model = Model()
    widths = [between(rng, 2, 12), *[between(rng, 2, 100)] * 2, between(rng, 2, 30)]
    side, first_side = int(rng.choice([3, 3, 5])), int(rng.choice([1, 1, 3]))
    shape = (1, between(rng, 1, 70), between(rng, 1, 40), widths[0])
    layers = [
        ("CONV_2D", (widths[1], first_side, first_side, widths[0]), 0, 1),
        ("DEPTHWISE_CONV_2D", (1, side, side, widths[2]), 3, between(rng, 1, 2)),
        ("CONV_2D", (widths[3], 1, 1, widths[2]), 0, 1),
    ]
    first = random_operands(rng, dtype, shape, layers[0][1])
    scale = first.x_scale
    tensors = [model.input(shape, dtype, scale, first.x_zero)]
    for operator, w_shape, axis, stride in layers:
        o = random_operands(rng, dtype, (), w_shape, axis)
        w = model.constant(o.w, o.w_scale, o.w_zero, quantized_dimension=axis)
        b = model.constant(o.b, scale and scale * o.w_scale)
        tensors.append(model.tensor((), dtype, scale, o.y_zero))
        options = {"stride_h": stride, "stride_w": stride}
        model.operator(operator, [tensors[-2], w, b], tensors[-1:], **options)
    return model.build([tensors[3], *(tensors[i] for i in exposed)]), [first.x]


@every_type
@pytest.mark.parametrize(("exposed", "steps"), [((), 1), ((1,), 2), ((2,), 2), ((1, 2), 3)])
def test_depthwise_layer_is_one_step_with_neighbours_that_nothing_else_reads(
    rng, dtype, exposed, steps
):
    model, inputs = random_bottleneck(rng, dtype, exposed)
    assert_operator(model, inputs)
    assert len(elkhorn.inspect(model).plan) == steps
