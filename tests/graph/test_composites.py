"""STABLEHLO_COMPOSITE and STABLEHLO_CASE."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import elkhorn
from elkhorn import compat
from support import composite_cases, oracle
from support.composite_cases import SHAPE, call
from support.tflite_writer import Model

X = np.array([[1, -2, 3]], np.float32)


def load(model):
    return elkhorn.open("cpu", threads=1).load(model)


@pytest.mark.parametrize("seed", range(30))
def test_composites_become_their_decompositions(seed):
    model, rng = composite_cases.nested(seed), np.random.default_rng(seed)
    for rows in (1, 4):
        inputs = [oracle.random_array(rng, (rows, 3), "float32") for _ in range(2)]
        oracle.assert_matches_reference(model, inputs)
    info = elkhorn.inspect(model)
    assert not info.has_dynamic_outputs
    assert "STABLEHLO_COMPOSITE" not in [step.name for step in info.plan]


def test_compat_lists_only_the_files_own_tensors():
    model = composite_cases.nested(0)
    ours, theirs = (
        [detail["name"] for detail in each(model_content=model).get_tensor_details()]
        for each in (compat.Interpreter, Interpreter)
    )
    assert ours == theirs


def test_a_decomposition_may_give_its_input_a_constant_or_one_result_twice():
    outputs = load(composite_cases.passing_through()).run(X)
    np.testing.assert_array_equal(list(outputs), [X, -X, -X, [[1, 2, 3]]])


def test_a_decomposition_reads_its_input_by_its_own_scale():
    model = Model()
    graph = model.subgraph()
    graph.outputs = [graph.tensor(SHAPE, "float32")]
    graph.operator("DEQUANTIZE", [graph.input(SHAPE, "int8", 0.5)], graph.outputs)
    data = model.build(call(model, graph, [model.input(SHAPE, "int8", 4.0)]))
    np.testing.assert_array_equal(load(data).run(X.astype(np.int8))[0], X * 0.5)


def doubling(depth):
    """Each decomposition calls the one before twice, so the model adds 2 ** depth."""
    model = Model()
    callee = model.subgraph()
    callee.outputs = [callee.tensor(SHAPE, "float32")]
    callee.operator("ADD", [callee.input(SHAPE, "float32"), callee.constant([1.0])], callee.outputs)
    for _ in range(depth):
        graph = model.subgraph()
        graph.outputs = call(graph, callee, call(graph, callee, [graph.input(SHAPE, "float32")]))
        callee = graph
    return model.build(call(model, callee, [model.input(SHAPE, "float32")]))


def test_composites_too_many_to_copy_are_called():
    package = load(doubling(17))
    assert len(package.plan) < 100
    np.testing.assert_array_equal(package.run(X)[0], X + 2**17)


def test_a_decomposition_that_calls_itself_fails_its_request():
    model = Model()
    graph = model.subgraph()
    graph.outputs = [0]
    graph.outputs = call(graph, graph, [graph.input(SHAPE, "float32")])
    package = load(model.build(call(model, graph, [model.input(SHAPE, "float32")])))
    with pytest.raises(elkhorn.UnsupportedError, match="more deeply than the limit"):
        package.run(X)


def test_a_fault_in_a_decomposition_is_placed_as_in_the_file():
    model = Model()
    graph = model.subgraph()
    x, y = graph.input(SHAPE, "float32"), graph.tensor(SHAPE, "float32")
    graph.outputs = [graph.tensor(SHAPE, "float32")]
    graph.operator("NEG", [x], [y])
    graph.operator("LOGICAL_NOT", [y], graph.outputs)
    data = model.build(call(model, graph, [model.input(SHAPE, "float32")]))
    with pytest.raises(elkhorn.UnsupportedError, match=r"LOGICAL_NOT \(operator 1 of subgraph 1\)"):
        load(data)


def test_a_composite_must_match_its_decomposition():
    model = Model()
    graph = model.subgraph()
    graph.outputs = [graph.input(SHAPE, "float32")]
    x = model.input(SHAPE, "float32")
    with pytest.raises(elkhorn.InvalidModelError, match="with 1 inputs, which must have 2"):
        load(model.build(call(model, graph, [x, x])))


@pytest.mark.parametrize("index", [0, 1, 2, 3, -1, 2**31 - 1])
def test_case_takes_the_branch_of_its_index_or_else_the_last(index):
    addends = [10, 20, 30]
    model, inputs = composite_cases.switch(addends), [np.array([index], np.int32), X]
    oracle.assert_matches_reference(model, inputs)
    assert load(model).run(inputs)[0][0, 0] == 1 + addends[index if 0 <= index < 3 else -1]


@pytest.mark.parametrize(
    ("count", "error", "message"),
    [(0, elkhorn.InvalidModelError, "no branch"), (257, elkhorn.UnsupportedError, "limit is 256")],
)
def test_case_has_a_bounded_number_of_branches(count, error, message):
    with pytest.raises(error, match=message):
        load(composite_cases.switch(range(count)))
