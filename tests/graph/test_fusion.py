"""Whole-graph optimisations happen, and change no result."""

import numpy as np
import pytest

import elkhorn
from support.oracle import assert_matches_reference, assert_outputs, random_array
from support.random_graph import Network, random_graph
from support.tflite_writer import Model


def steps_of(model):
    """Each step's operator, followed by the remarks after the shape in its detail."""
    with elkhorn.open("cpu") as device:
        return [step.name + step.detail.rpartition(")")[2] for step in device.load(model).plan]


def checked_steps(network, *outputs):
    model = network.model.build(outputs)
    assert_matches_reference(model, network.inputs)
    return steps_of(model)


@pytest.fixture(params=["int8", "uint8"])
def net(request):
    return Network(0, request.param)


@pytest.fixture
def x(net):
    return net.input((1, 6, 7, 8))


def test_random_graphs_match_the_reference():
    remarks = set()
    for seed in range(300):
        model, inputs = random_graph(seed)
        assert_matches_reference(model, inputs)
        remarks.update(remark for step in steps_of(model) for remark in step.split(", ")[1:])
    assert remarks >= {
        "with its padding",
        "as a table",
        "through a table",
        "in place",
        "into a concatenation",
    }


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_convolution_absorbs_padding(net, x, padding):
    padded = net.pad(x, (2, 0), (1, 3))
    outputs = net.convolve(padded, 5, 3, padding), net.convolve(padded, None, 3, padding)
    assert checked_steps(net, *outputs) == [
        "CONV_2D, with its padding",
        "DEPTHWISE_CONV_2D, with its padding",
    ]


def test_padding_with_another_value_stays(net, x):
    assert checked_steps(net, net.convolve(net.pad(x, value=7), 5, 3)) == ["PADV2", "CONV_2D"]


def test_an_elementwise_chain_becomes_one_table(net, x):
    y = net.requantize(net.binary("ADD", net.swish(x), net.scalar()))
    assert checked_steps(net, y) == ["QUANTIZE, as a table"]


def test_a_chain_through_float32_becomes_one_table():
    model = Model()
    x, real = model.input((300,), "uint8"), model.tensor((), "float32")
    y = model.tensor((), "int8", 1.7, -100)
    model.operator("CAST", [x], [real])
    model.operator("QUANTIZE", [real], [y])
    assert_matches_reference(model.build([y]), [np.arange(300).astype(np.uint8)])
    assert steps_of(model.build([y])) == ["QUANTIZE, as a table"]


def test_a_convolution_applies_the_table_that_follows_it(net, x):
    y = net.swish(net.reshape(net.convolve(x, 20), [1, 42, 4, 5]))
    assert checked_steps(net, y) == ["CONV_2D, through a table"]


def test_a_value_that_is_also_an_output_is_not_looked_up_in_place(net, x):
    y = net.convolve(x, 20)
    assert checked_steps(net, y, net.swish(y)) == ["CONV_2D", "MUL, as a table"]


@pytest.mark.parametrize("axis", [1, 3])
def test_convolutions_write_straight_into_a_concatenation(net, x, axis):
    first = net.convolve(x, 20)
    y = net.concatenate([first, net.swish(net.convolve(x, 20), like=first)], axis)
    assert checked_steps(net, y) == [
        "CONV_2D, into a concatenation",
        "CONV_2D, through a table, into a concatenation",
    ]


def test_heads_are_written_in_place_through_reshape_and_nested_concatenations(net, x):
    heads = [net.reshape(net.convolve(x, n, like=x), [1, 42 * n // 4, 4]) for n in (4, 8, 12)]
    y = net.concatenate([net.concatenate(heads[:2], 1), heads[2]], 1)
    assert checked_steps(net, y) == ["CONV_2D, into a concatenation"] * 3


def test_a_residual_sum_overwrites_its_last_use(net, x):
    y = net.convolve(net.binary("ADD", net.convolve(x, 8), x), 3)
    assert checked_steps(net, y) == ["CONV_2D", "ADD, in place", "CONV_2D"]


def test_an_operator_whose_result_is_unused_does_not_run(net, x):
    net.convolve(x, 9)
    assert checked_steps(net, net.convolve(x)) == ["DEPTHWISE_CONV_2D"]


def test_shapes_and_float16_weights_are_computed_at_load():
    rng, model = np.random.default_rng(0), Model()
    x, halves = model.input((2, 3, 4), "float32"), random_array(rng, (5, 12), "float16")
    shape, batch, flat_shape = (model.tensor((), "int32") for _ in range(3))
    flat, weights, y = (model.tensor((), "float32") for _ in range(3))
    model.operator("SHAPE", [x], [shape], out_type="int32")
    model.operator("GATHER", [shape, model.constant(0)], [batch])
    model.operator("PACK", [batch, model.constant(-1)], [flat_shape], values_count=2)
    model.operator("RESHAPE", [x, flat_shape], [flat])
    model.operator("DEQUANTIZE", [model.constant(halves)], [weights])
    model.operator("FULLY_CONNECTED", [flat, weights], [y])
    array = random_array(rng, (2, 3, 4), "float32")
    product = array.reshape(2, 12) @ halves.astype(np.float32).T
    assert_outputs(model.build([y]), [array], [product])
    assert_outputs(model.build([weights, y]), [array], [halves.astype(np.float32), product])
    assert steps_of(model.build([y])) == ["FULLY_CONNECTED"]


def test_heavy_work_on_constants_is_left_to_the_run():
    model = Model()
    square, y = model.tensor((), "float32"), model.tensor((), "float32")
    model.operator("FILL", [model.constant([1300, 1300]), model.constant(1.0)], [square])
    model.operator("BATCH_MATMUL", [square, square], [y])
    assert steps_of(model.build([y])) == ["BATCH_MATMUL"]


def test_an_output_may_be_an_input_a_constant_or_listed_twice():
    model = Model()
    x, fixed, y = model.input((3,), "int32"), model.constant([4, 5]), model.tensor((), "int32")
    model.operator("REVERSE_V2", [x, model.constant([0])], [y])
    array = np.int32([1, 2, 3])
    expected = [array[::-1], array, np.int32([4, 5]), array[::-1]]
    assert_outputs(model.build([y, x, fixed, y]), [array], expected)
