"""Operands that a run reads, tensors with no elements, and what is settled at load."""

from pathlib import Path

import numpy as np
import pytest

import elkhorn
from support.arithmetic import Operand, build, constant, operand, pairs, result, result_like
from support.model_variants import with_open_shapes
from support.oracle import assert_close, assert_operator, random_array, run_elkhorn, run_reference
from support.recurrent_cases import build_lstm
from support.tflite_writer import Model

X = np.arange(60, dtype="float32").reshape(3, 4, 5)
REAL = result("float32")
STRIDES = {"stride_h": 1, "stride_w": 1}
WINDOW = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2}
MIDDLE_INDEX = {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2}


def varying(values, dtype="int32"):
    return Operand(np.asarray(values, dtype))


@pytest.fixture
def device():
    with elkhorn.open("cpu") as opened:
        yield opened


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(
    ("name", "fixed", "options", "good", "bad", "compute"),
    [
        (
            "SLICE",
            [[2, 1, 3]],
            {},
            [[0, 0, 0], [1, 3, 2], [0, 2, 1]],
            [[2, 0, 0], [0, -1, 0], [0, 0, 2**31 - 1]],
            lambda at: X[at[0] :, at[1] :, at[2] :][:2, :1, :3],
        ),
        (
            "STRIDED_SLICE",
            [[0, 0], [-1, 1]],
            MIDDLE_INDEX,
            [[9, 0], [9, 3], [9, -2]],
            [[0, 4], [0, 2**31 - 1]],
            lambda at: X[::-1, at[1]],
        ),
        ("REVERSE_V2", [], {}, [[0, 2], [-2, 0]], [[0, 3], [-4, 0]], lambda axes: np.flip(X, axes)),
        ("CUMSUM", [], {"reverse": False}, [0, 1, -1], [3, -4], X.cumsum),
    ],
)
def test_an_operand_that_leaves_the_shape_alone_is_read_on_each_run(
    device, name, fixed, options, good, bad, compute, dtype
):
    operands = [Operand(X), varying(good[0], dtype), *map(constant, fixed)]
    package = device.load(build(name, operands, REAL, **options)[0])
    assert not package.info.has_dynamic_outputs
    for value in bad:
        with pytest.raises(elkhorn.InvalidArgumentError, match=name):
            package.run([X, np.asarray(value, dtype)])
    for value in good:
        assert_close(package.run([X, np.asarray(value, dtype)]), [compute(value)])


def test_an_index_and_its_end_are_both_read_on_each_run(device):
    operands = [Operand(X), varying([0, 0]), varying([0, 1]), constant([1, 1])]
    package = device.load(build("STRIDED_SLICE", operands, REAL, **MIDDLE_INDEX)[0])
    assert not package.info.has_dynamic_outputs
    for i in range(4):
        assert_close(package.run([X, np.int32([0, i]), np.int32([0, i + 1])]), [X[:, i]])


@pytest.mark.parametrize(
    ("name", "fixed"),
    [("SLICE", [[-1, 4, 5]]), ("STRIDED_SLICE", [[3, 4, 5], [1, 1, 1]])],
)
def test_a_beginning_that_changes_the_shape_does(device, name, fixed):
    operands = [Operand(X), varying([0, 0, 0]), *map(constant, fixed)]
    package = device.load(build(name, operands, REAL)[0])
    for first in (2, 0, 1):
        assert_close(package.run([X, np.int32([first, 0, 0])]), [X[first:]])


@pytest.mark.parametrize(
    ("name", "dtype"),
    pairs(
        {
            "MEAN SUM REDUCE_MAX REDUCE_MIN": "float32 int8 int32",
            "REDUCE_PROD": "float32 int64",
            "REDUCE_ANY REDUCE_ALL": "bool",
        }
    ),
)
def test_reductions_of_no_values(name, dtype):
    x = operand(np.random.default_rng(0), (2, 0, 3), dtype)
    for axes in ([1], [0], [0, 1, 2]):
        model, inputs = build(name, [x, constant(axes)], result_like(x), keep_dims=False)
        assert_operator(model, inputs, run_reference(model, inputs))


def weights(*shape):
    return Operand(np.ones(shape, "float32"), constant=True)


def reals(*shape):
    return random_array(np.random.default_rng(shape), shape, "float32")


@pytest.mark.parametrize(
    ("name", "make", "options"),
    [
        ("FILL", lambda n: [varying([n, 2]), varying(n, "float32")], {}),
        ("RANGE", lambda n: [varying(value, "float32") for value in (0, n, 0.5)], {}),
        ("BROADCAST_TO", lambda n: [Operand(reals(1, 3)), varying([n, 3])], {"version": 2}),
        (
            "ONE_HOT",
            lambda n: [varying([0, 2]), varying(n), *(varying(v, "float32") for v in (n, -n))],
            {"axis": -1},
        ),
        (
            "FULLY_CONNECTED",
            lambda n: [Operand(reals(n, 7)), Operand(reals(5, 7), constant=True)],
            {},
        ),
        (
            "TRANSPOSE_CONV",
            lambda n: [
                varying([1, 2 * n, 6, 4]),
                Operand(reals(4, 3, 3, 2), constant=True),
                Operand(reals(1, n, 3, 2)),
            ],
            {"stride_h": 2, "stride_w": 2},
        ),
    ],
)
def test_one_package_follows_the_sizes_of_each_run(device, name, make, options):
    package = device.load(with_open_shapes(build(name, make(3), REAL, **options)[0]))
    for size in (3, 1, 30, 3):
        model, inputs = build(name, make(size), REAL, **options)
        assert_close(package.run(inputs), run_reference(model, inputs))


@pytest.mark.parametrize(
    ("name", "shape", "others", "options"),
    [
        ("CONV_2D", (0, 4, 4, 2), [weights(3, 3, 3, 2), weights(3)], STRIDES),
        ("DEPTHWISE_CONV_2D", (0, 4, 4, 2), [weights(1, 3, 3, 2), weights(2)], STRIDES),
        ("FULLY_CONNECTED", (0, 4), [weights(3, 4)], {}),
        ("BATCH_MATMUL", (2, 0, 4), [weights(4, 3)], {"adj_x": False}),
        ("BATCH_MATMUL", (2, 0), [Operand(np.ones((0, 3), "float32"))], {"adj_x": False}),
        ("AVERAGE_POOL_2D", (1, 0, 4, 2), [], WINDOW | {"padding": "VALID"}),
        ("MAX_POOL_2D", (1, 4, 0, 2), [], WINDOW | {"padding": "SAME"}),
        ("RESIZE_BILINEAR", (0, 4, 4, 2), [constant([2, 3])], {"align_corners": False}),
        ("SOFTMAX", (0, 4), [], {"beta": 1.0}),
        ("L2_NORMALIZATION", (0, 4), [], {"fused_activation_function": "NONE"}),
        ("CUMSUM", (0, 4), [constant(0)], {"reverse": False}),
        ("ADD_N", (0, 4), [Operand(np.ones((0, 4), "float32"))], {}),
        ("MIRROR_PAD", (0, 4), [constant([[0, 0], [1, 1]])], {"mode": "symmetric"}),
        ("SPACE_TO_DEPTH", (1, 0, 4, 2), [], {"block_size": 2}),
        ("DEPTH_TO_SPACE", (1, 2, 2, 0), [], {"block_size": 2}),
        ("SPACE_TO_BATCH_ND", (1, 0, 2, 1), [constant([2, 2]), constant([[1, 1], [0, 0]])], {}),
    ],
)
def test_an_input_with_no_elements(name, shape, others, options):
    model, inputs = build(name, [Operand(np.ones(shape, "float32")), *others], REAL, **options)
    assert_operator(model, inputs, run_reference(model, inputs))


@pytest.mark.parametrize(
    ("name", "shape", "other", "output", "message"),
    [
        ("ARG_MAX", (2, 0), [1], result("int32"), "no values to search"),
        ("RESIZE_BILINEAR", (1, 0, 2, 1), [2, 2], REAL, "no pixels"),
    ],
)
def test_results_cannot_come_from_no_values(name, shape, other, output, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        run_elkhorn(*build(name, [Operand(np.ones(shape, "float32")), constant(other)], output))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_an_lstm_takes_any_weights_at_run_time_and_any_length(dtype):
    variants = ("peephole", "projection", "layer norm")
    assert_operator(*build_lstm(np.random.default_rng(3), dtype, variants))


@pytest.mark.parametrize(
    ("name", "others", "output", "options", "message"),
    [
        ("CONV_2D", [weights(3, 3, 3, 2)], REAL, {"stride_w": 1}, "the stride is 0"),
        ("CONV_2D", [weights(3, 3, 3, 2), weights(4)], REAL, STRIDES, "4 biases for 3"),
        ("FULLY_CONNECTED", [weights(3, 4)], result("int32"), {}, "must be float32"),
        ("MAX_POOL_2D", [], REAL, WINDOW | {"padding": 7}, "SAME or VALID"),
        ("TRANSPOSE", [weights(4)], REAL, {}, "is float32"),
        ("QUANTIZE", [], result("int8", -1.0), {}, "finite and positive"),
        ("SPACE_TO_DEPTH", [], REAL, {"block_size": -2}, "block size -2"),
    ],
)
def test_a_model_with_placeholder_shapes_has_its_other_faults_refused_at_load(
    device, name, others, output, options, message
):
    model, _ = build(name, [Operand(np.ones((1, 4, 4, 2), "float32")), *others], output, **options)
    with pytest.raises(elkhorn.Error, match=message):
        device.load(with_open_shapes(model))


def test_a_convolution_has_as_many_groups_as_each_input_needs(device):
    rng = np.random.default_rng(0)
    filters = Operand(random_array(rng, (6, 3, 3, 2), "float32"), constant=True)
    operands = [Operand(np.ones((1, 5, 5, 2), "float32")), filters, weights(6)]
    model, _ = build("CONV_2D", operands, REAL, **STRIDES)
    package = device.load(with_open_shapes(model))
    for channels in (4, 2, 6):
        x = random_array(rng, (1, 5, 5, channels), "float32")
        assert_close(package.run([x]), run_reference(model, [x]))


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_layers_with_one_buffer_of_weights_keep_their_own_scales_biases_and_strides(name):
    rng, model = np.random.default_rng(0), Model()
    values = np.maximum(random_array(rng, (1, 3, 3, 8), "int8"), -127)
    channels, buffer = 8 if name == "DEPTHWISE_CONV_2D" else 1, None
    biases = [model.constant(rng.integers(-9000, 9000, channels, "int32")) for _ in range(2)]
    usual = {"x": 1 / 64, "zero": 0, "w": 1 / 512, "y": 1 / 64, "bias": 0, "stride": 1}
    other = {"x": 1 / 32, "zero": 9, "w": 1 / 256, "y": 1 / 32, "bias": 1, "stride": 3}
    outputs = []
    for use in [usual, *(usual | {key: other[key]} for key in usual), usual]:
        x = model.input((1, 6, 6, 8), "int8", use["x"], use["zero"])
        w = model.constant(values, use["w"])
        model.tensors[w].buffer = buffer = buffer or model.tensors[w].buffer
        shape = [1, 6 * use["stride"], 6 * use["stride"], 1]
        inputs = [model.constant(shape), w, x] if name == "TRANSPOSE_CONV" else [x, w]
        outputs.append(model.tensor((), "int8", use["y"]))
        strides = dict.fromkeys(STRIDES, use["stride"])
        model.operator(name, [*inputs, biases[use["bias"]]], outputs[-1:], version=3, **strides)
    assert_operator(model.build(outputs), [random_array(rng, (1, 6, 6, 8), "int8")] * len(outputs))


def test_tables_with_the_same_scales_keep_their_own_options():
    model = Model()
    x = model.input((256,), "int8", 1 / 32)
    outputs = [model.tensor((), "int8", 1 / 128) for _ in range(4)]
    for y, alpha in zip(outputs[:2], (0.25, 0.5), strict=True):
        model.operator("LEAKY_RELU", [x], [y], alpha=alpha)
    model.operator("RELU", [x], [outputs[2]])
    model.operator("TANH", [x], [outputs[3]])
    assert_operator(model.build(outputs), [np.arange(-128, 128).astype("int8")])


def resident_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def test_an_unrolled_layer_packs_its_weights_once_for_all_shapes(device):
    model = Model()
    x, w = model.input((-1, 1024), "float32"), model.constant(np.eye(1024, dtype="float32"))
    for _ in range(50):
        x, previous = model.tensor((), "float32"), x
        model.operator("FULLY_CONNECTED", [previous, w], [x])
    data, before = model.build([x]), resident_megabytes()
    package = device.load(data)
    for rows in (1, 2, 3):
        values = random_array(np.random.default_rng(rows), (rows, 1024), "float32")
        assert_close(package.run([values]), [values])
    assert resident_megabytes() - before < 50  # a copy for each layer would take 200
