"""IF, WHILE, CALL_ONCE and resource variables."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import elkhorn
from support import open_models
from support.open_models import apply, loop
from support.random_program import random_program
from support.tflite_writer import Model


def floats(*values):
    return np.array(values, np.float32)


def count(value):
    return np.array([value], np.int32)


def load(model):
    return elkhorn.open("cpu", threads=1).load(model)


def litert_runner(model):
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )

    def run(inputs):
        for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]

    return run


@pytest.mark.parametrize("seed", range(80))
def test_a_random_program_gives_litert_s_results_run_after_run(seed):
    model, rng = random_program(seed), np.random.default_rng(seed)
    package, reference = load(model), litert_runner(model)
    for _ in range(5):
        inputs = [floats(*rng.integers(0, 50, rng.integers(1, 5))), count(rng.integers(1, 4))]
        for got, wanted in zip(package.run(inputs), reference(inputs), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_loop_that_never_runs_gives_its_inputs():
    assert load(open_models.grower()).run([floats(1, 2), count(0)])[0].tolist() == [1, 2]


def test_a_loop_may_swap_its_values_and_give_one_twice():
    model = Model()
    a, b, c = (model.input((1,), "float32") for _ in range(3))
    n = model.input((1,), "int32")
    outputs = loop(model, n, [a, b, c], [(1,)] * 3, lambda _, v: [v[1], v[0], v[0]])
    package = load(model.build(outputs))
    for rounds, wanted in ((1, [2, 1, 1]), (2, [1, 2, 2])):
        got = package.run([floats(1), floats(2), floats(3), count(rounds)])
        assert [array.item() for array in got] == wanted


def test_a_loop_grows_a_tensor_that_starts_with_no_elements():
    def append(body, values):
        index = apply(body, "CAST", [body.inputs[0]], (1,))
        return [apply(body, "CONCATENATION", [values[0], index], (-1,), axis=0)]

    model = Model()
    empty = model.constant(np.zeros(0, np.float32))
    package = load(model.build(loop(model, model.input((1,), "int32"), [empty], [(-1,)], append)))
    for length in (300, 0, 7):
        assert package.run(count(length))[0].tolist() == list(range(length))


def test_variables_can_be_exchanged():
    model = Model()
    start = model.subgraph()
    for name, value in (("a", [1.0]), ("b", [2.0, 3.0])):
        start.operator("ASSIGN_VARIABLE", [start.handle(name), start.constant(value)], [])
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    a, b = model.handle("a"), model.handle("b")
    old_a, old_b = (apply(model, "READ_VARIABLE", [handle], (-1,)) for handle in (a, b))
    model.operator("ASSIGN_VARIABLE", [a, old_b], [])
    model.operator("ASSIGN_VARIABLE", [b, old_a], [])
    model.input((1,), "float32")
    package = load(model.build([old_a]))
    assert [package.run(floats(0))[0].tolist() for _ in range(3)] == [[1], [2, 3], [1]]


def test_a_read_has_the_shape_that_the_file_states():
    model = Model()
    model.operator("ASSIGN_VARIABLE", [model.handle("v"), model.input((4,), "float32")], [])
    data = model.build([apply(model, "READ_VARIABLE", [model.handle("v")], (2, 2))])
    inputs = [floats(1, 2, 3, 4)]
    np.testing.assert_array_equal(
        load(data).run(inputs)[0], litert_runner(data)(inputs)[0], strict=True
    )


def test_a_variable_does_not_keep_the_caller_s_array():
    model = Model()
    x = model.input((2,), "float32", name="x")
    model.operator("ASSIGN_VARIABLE", [model.handle("kept"), x], [])
    model.signature("store", {"x": x}, {})
    fetch = model.subgraph()
    fetch.outputs = [apply(fetch, "READ_VARIABLE", [fetch.handle("kept")], (2,))]
    fetch.signature("fetch", {}, {"kept": fetch.outputs[0]})
    entries = load(model.build([])).entry_points

    with pytest.raises(elkhorn.InvalidArgumentError, match=r"READ_VARIABLE.*has no value yet"):
        entries["fetch"].run([])
    given = floats(4, 5)
    assert len(entries["store"].run(given)) == 0
    given[:] = 0
    assert entries["fetch"].run([])["kept"].tolist() == [4, 5]


def test_a_failed_first_request_leaves_call_once_to_run_again():
    package = load(open_models.accumulator())
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"GATHER \(operator \d+ of subgraph 3"):
        package.entry_points["add_then_pick"].run(x=floats(1, 2), index=count(2))
    assert package.run(floats(1, 2))[0].tolist() == [101, 102]
    package.reset_state()
    assert package.run(floats(3, 4))[0].tolist() == [103, 104]


def recursion():
    """The sum of the numbers up to n, by a subgraph that calls itself."""
    model = Model()
    again, stop = model.subgraph(), model.subgraph()

    def recurse(graph, n):
        more = apply(graph, "NOT_EQUAL", [n, graph.constant([0])], (1,), "bool")
        branches = {"then_subgraph_index": again.index, "else_subgraph_index": stop.index}
        return apply(graph, "IF", [more, n], (1,), "int32", **branches)

    stop.outputs = [stop.input((1,), "int32")]
    n = again.input((1,), "int32")
    rest = recurse(again, apply(again, "SUB", [n, again.constant([1])], (1,), "int32"))
    again.outputs = [apply(again, "ADD", [n, rest], (1,), "int32")]
    return model.build([recurse(model, model.input((1,), "int32"))])


def test_calls_nest_up_to_the_limit():
    package = load(recursion())
    assert package.run(count(62))[0].item() == sum(range(63))
    for endless_or_deep in (-1, 63):
        with pytest.raises(elkhorn.UnsupportedError, match="more deeply than the limit of 64"):
            package.run(count(endless_or_deep))
    assert package.run(count(3))[0].item() == 6


def test_a_loop_that_never_ends_stops_at_its_deadline_and_at_a_watchdog():
    package = load(open_models.incrementer())
    endless = [np.zeros((1, 1), np.float32), count(-1)]
    with pytest.raises(elkhorn.DeadlineExceededError, match="timeout"):
        package.run(endless, timeout=0.02)
    package.execution_timeout = 0.02
    with pytest.raises(elkhorn.DeadlineExceededError, match="watchdog"):
        package.run(endless)


def test_a_profile_counts_a_loop_as_one_step():
    package = load(open_models.incrementer())
    profile = package.profile([np.zeros((1, 1), np.float32), count(50)])
    assert [entry.name for entry, _ in profile] == ["WHILE"]


def branching(change=lambda model, side: None, **options):
    model = Model()
    side = model.subgraph()
    side.outputs = [apply(side, "NEG", [side.input((2,), "float32")], (2,))]
    inputs = [model.input((-1,), "bool"), model.input((2,), "float32")]
    indices = {"then_subgraph_index": 1, "else_subgraph_index": 1} | options
    y = apply(model, "IF", inputs, (2,), **indices)
    change(model, side)
    return model.build([y])


BAD_BRANCHES = {
    "calls subgraph 2 of 2": lambda: branching(else_subgraph_index=2),
    "subgraph with 2 inputs, which must have 1": lambda: branching(
        lambda _, side: side.input((2,), "float32")
    ),
    "subgraph with 0 outputs, which must have 1": lambda: branching(
        lambda _, side: side.outputs.clear()
    ),
    "among its subgraph's outputs is int32": lambda: branching(
        lambda _, side: setattr(side, "outputs", [side.constant([1])])
    ),
    "input 1 is left out": lambda: branching(
        lambda model, _: setattr(model.operators[0], "inputs", [0, -1])
    ),
    r"NEG \(operator 0 of subgraph 1\).*read before": lambda: branching(
        lambda _, side: setattr(side.operators[0], "inputs", side.outputs)
    ),
}


@pytest.mark.parametrize("complaint", BAD_BRANCHES)
def test_a_wrong_call_is_refused_at_load(complaint):
    with pytest.raises(elkhorn.InvalidModelError, match=complaint):
        load(BAD_BRANCHES[complaint]())


def test_a_condition_must_be_one_bool():
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"IF.*shape \(2,?\), and must be one"):
        load(branching()).run([np.ones(2, bool), floats(1, 2)])


def test_an_operator_that_is_missing_in_a_branch_is_named_by_load_and_inspect():
    model = branching(lambda _, side: side.custom("Rare", side.inputs, [side.tensor((), "int8")]))
    with pytest.raises(elkhorn.UnsupportedError, match="lacks: Rare"):
        load(model)
    assert list(elkhorn.inspect(model).unsupported) == ["Rare"]


def test_a_handle_cannot_be_computed_or_given():
    for make_handle in (
        lambda model: model.input((), "resource"),
        lambda model: apply(model, "NEG", [model.input((), "int32")], (), "resource"),
    ):
        model = Model()
        value = apply(model, "READ_VARIABLE", [make_handle(model)], (1,))
        with pytest.raises(elkhorn.UnsupportedError, match="has the type resource"):
            load(model.build([value]))
