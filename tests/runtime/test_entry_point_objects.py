"""Entry points as Python objects: their mapping, their keywords and their lifetime."""

import gc
import pickle

import numpy as np
import pytest

import elkhorn
from support import open_models
from support.interrupts import interrupted_everywhere
from support.tflite_writer import Model

ONE, TWO = np.ones(2, np.float32), np.full(2, 2, np.float32)


def subtraction(left, right):
    model = Model()
    a, b = model.input((2,), "float32"), model.input((2,), "float32")
    difference = open_models.apply(model, "SUB", [a, b], (2,))
    model.signature("subtract", {left: a, right: b}, {"difference": difference})
    return elkhorn.load(model.build([difference]), "cpu").entry_points["subtract"]


def test_the_mapping_is_read_only_and_its_values_compare_equal():
    package = elkhorn.load(open_models.calculator(), "cpu")
    with pytest.raises(TypeError):
        package.entry_points["negate"] = None
    with pytest.raises(AttributeError):
        package.entry_points = {}
    assert package.entry_points == package.entry_points
    assert len({*package.entry_points.values(), *package.entry_points.values()}) == 2
    negate = package.entry_points["negate"]
    assert repr(negate) == "<elkhorn.EntryPoint 'negate' on cpu: float32 (-1,) -> float32 (-1,)>"
    assert negate.submit(ONE).package is package


def test_inspect_describes_entry_points_in_a_value_that_pickles_and_hashes():
    model = elkhorn.inspect(open_models.accumulator())
    assert model.entry_points["add_then_pick"].inputs.names == ("x", "index")
    assert {pickle.loads(pickle.dumps(model))} == {model}


@pytest.mark.parametrize("name", ["inputs", "timeout", "out", "tag", "not an identifier"])
def test_an_input_may_have_the_name_of_an_option(name):
    subtract = subtraction(name, "other")
    assert subtract.run(**{name: TWO, "other": ONE})[0].tolist() == [1, 1]
    assert subtract.submit(**{name: TWO, "other": ONE}).result()[0].tolist() == [1, 1]
    assert subtract.run(inputs={name: ONE, "other": TWO}, timeout=60)[0].tolist() == [-1, -1]


def test_wrong_keywords_are_named():
    subtract = subtraction("a", "b")
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"\['a', 'b'\], got \['a', 'c'\]"):
        subtract.run(a=ONE, c=ONE)
    with pytest.raises(elkhorn.InvalidArgumentError, match="'b' is no option"):
        subtract.run(ONE, b=ONE)


def test_an_entry_point_keeps_its_package_open_and_its_results_do_not():
    gc.collect()
    gc.disable()
    try:
        with elkhorn.open("cpu") as device:
            negate = device.load(open_models.calculator()).entry_points["negate"]
            [result] = negate.run(TWO)
            assert len(device.packages) == 1
            del negate
            assert device.packages == []
    finally:
        gc.enable()
    assert result.tolist() == [-2, -2]


def test_ctrl_c_at_any_moment_keeps_just_the_runs_that_returned():
    add = elkhorn.load(open_models.accumulator(), "cpu").entry_points["add"]
    results = list(interrupted_everywhere(lambda: add.run(x=ONE)))
    returned = sum(result is not None for result in results)
    assert 0 < returned < len(results)
    assert add.run(x=0 * ONE)[0].tolist() == [100 + returned] * 2


def test_an_entry_point_with_no_inputs_and_no_outputs_runs_once():
    model = Model()
    count = open_models.apply(model, "READ_VARIABLE", [model.handle("count")], (1,))
    start, tick = model.subgraph(), model.subgraph()
    start.operator("ASSIGN_VARIABLE", [start.handle("count"), start.constant([0.0])], [])
    handle = tick.handle("count")
    before = open_models.apply(tick, "READ_VARIABLE", [handle], (1,))
    after = open_models.apply(tick, "ADD", [before, tick.constant([1.0])], (1,))
    tick.operator("ASSIGN_VARIABLE", [handle, after], [])
    start.signature("start", {}, {})
    tick.signature("tick", {}, {})
    package = elkhorn.load(model.build([count]), "cpu")
    assert package.entry_points["start"].run() == ()
    assert package.entry_points["tick"].run([]) == package.entry_points["tick"].run() == ()
    assert package.run([])[0].tolist() == [2]
