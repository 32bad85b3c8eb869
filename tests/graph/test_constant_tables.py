"""A model that only reads tables of constants has no state."""

import numpy as np
import pytest

import elkhorn
from support.lookup_cases import initializer, strings, table, table_handle

WORDS, NUMBERS = strings([b"reef", b"coral"]), np.int64([1, 2])


def with_a_variable(model):
    model.operator("ASSIGN_VARIABLE", [model.handle("v"), model.outputs[0]], [])


def with_a_late_initializer(model):
    model.operator("CALL_ONCE", [], [], init_subgraph_index=initializer(model, WORDS, NUMBERS, 1))


def with_a_late_import(model):
    operands = [table_handle(model, "string", 1), model.inputs[0], model.constant(NUMBERS)]
    model.operator("HASHTABLE_IMPORT", operands, [])


def with_an_entry_point(model, initializes=False):
    graph = model.subgraph()
    if initializes:
        graph.operator("CALL_ONCE", [], [], init_subgraph_index=1)
    size = graph.tensor((1,), "int64")
    graph.operator("HASHTABLE_SIZE", [table_handle(graph, "string")], [size])
    graph.outputs = [size]
    graph.signature("size", {}, {"size": size})


@pytest.mark.parametrize(
    ("change", "stateful"),
    [
        (lambda model: None, False),
        (lambda model: with_an_entry_point(model, initializes=True), False),
        (with_an_entry_point, True),
        (with_a_variable, True),
        (with_a_late_initializer, True),
        (with_a_late_import, True),
    ],
)
def test_a_model_is_stateful_only_if_one_run_can_affect_another(change, stateful):
    model, inputs = table(WORDS, NUMBERS, WORDS[::-1])
    change(model)
    package = elkhorn.load(model.build(model.outputs), "cpu")
    assert package.stateful == stateful
    assert [package.run(inputs)[0].tolist() for _ in range(2)] == [[2, 1]] * 2
