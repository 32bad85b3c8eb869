"""A run that grows without end is refused, under caps on memory and time, and changes nothing."""

import numpy as np
import pytest

import elkhorn
from support import open_models
from support.caps import MIB
from support.open_models import apply, loop
from support.tflite_writer import Model
from support.typed_models import echo, repeater

GIB = 2**30
FOR_EVER = np.int32([-1])


def refusal(model, inputs):
    """The error of an endless run, and what a run of two rounds then gives."""
    package = elkhorn.open("cpu", threads=1).load(model)
    with pytest.raises(elkhorn.Error) as caught:
        package.run([*inputs, FOR_EVER])
    return str(caught.value), package.run([*inputs, np.int32([2])])[0].size


def looping(step, carried=1):
    model = Model()
    x, n = model.input((-1,), "float32"), model.input((1,), "int32")
    return model.build(loop(model, n, [x] * carried, [(-1,)] * carried, step)[:1])


def test_a_tensor_that_doubles_without_end_is_refused(capped):
    message, size = capped(
        refusal, open_models.grower(), [np.ones(1, "f")], memory=5 * GIB, seconds=60
    )
    assert "CONCATENATION" in message and "1073741824 bytes" in message
    assert size == 4


def test_a_tensor_that_grows_slowly_without_end_is_refused(capped):
    def append(body, values):
        return [apply(body, "CONCATENATION", [values[0], body.constant([1.0])], (-1,), axis=0)]

    message, size = capped(refusal, looping(append), [np.ones(1, "f")], seconds=30)
    assert "limit of 65536 new shapes" in message
    assert size == 3


def test_many_tensors_that_grow_are_refused_together(capped):
    def double_each(body, values):
        return [apply(body, "CONCATENATION", [x, x], (-1,), axis=0) for x in values]

    model = looping(double_each, carried=8)
    message, size = capped(refusal, model, [np.ones(1, "f")], memory=5 * GIB, seconds=60)
    assert "limit of 2147483647 bytes" in message
    assert size == 4


@pytest.mark.slow
def test_a_loop_with_no_deadline_ends_at_the_limit_of_work(capped):
    message, _ = capped(refusal, open_models.incrementer(), [np.ones((1, 1), "f")], seconds=200)
    assert "limit of 4398046511104 multiply-adds" in message


def run_at_many_lengths(model, count):
    package = elkhorn.open("cpu", threads=1).load(model)
    return sum(package.run(np.ones((1, length), "f"))[0].size for length in range(1, count + 1))


def test_plans_for_ever_new_shapes_do_not_pile_up(capped):
    model = Model()
    x = model.input((1, -1), "float32")
    for _ in range(100):
        x = apply(model, "NEG", [x], (1, -1))
    assert capped(run_at_many_lengths, model.build([x]), 2000, memory=64 * MIB) == 2000 * 2001 // 2


def load(model):
    elkhorn.open("cpu", threads=1).load(model)


def with_subgraphs(count):
    model = Model()
    for _ in range(count - 1):
        model.subgraph()
    return model.build([model.input((1,), "float32")])


def with_signatures(count):
    model = Model()
    x = model.input((1,), "float32")
    for number in range(count):
        model.signature(f"s{number}", {"x": x}, {"x": x})
    return model.build([x])


@pytest.mark.parametrize(("make", "limit"), [(with_subgraphs, 16384), (with_signatures, 256)])
def test_a_file_may_have_only_so_many_graphs(capped, make, limit):
    capped(load, make(limit))
    with pytest.raises(elkhorn.InvalidModelError, match=f"the limit is {limit}"):
        capped(load, make(limit + 1))


def run_once(model):
    package = elkhorn.open("cpu", threads=1).load(model)
    return package.run([np.ones(4, "f"), np.int32([4])])[0].tolist()


def test_a_model_that_is_cut_at_every_step_costs_no_more_than_its_length(capped):
    model = Model()
    x, shape = model.input((4,), "float32"), model.input((1,), "int32")
    for _ in range(5000):
        shape = apply(model, "ABS", [shape], (1,), "int32")
        x = apply(model, "RESHAPE", [x, shape], (4,))
    assert capped(run_once, model.build([x])) == [1] * 4


def refusal_of_strings(model, inputs):
    with pytest.raises(elkhorn.Error) as caught:
        elkhorn.open("cpu", threads=1).load(model).run(inputs)
    return str(caught.value)


def test_a_string_that_is_repeated_counts_each_time(capped):
    long, ids = [bytes(MIB)], np.zeros(4096, np.int32)
    for model, inputs, message in [
        (echo(), [long * 1025], "input 'x', the strings have more than the limit of 1073741824"),
        (repeater(), [long, ids], "outputs have more than the limit of 1073741824 bytes"),
        (repeater(stores=True), [long, ids], "and the limit is 2147483647"),
    ]:
        assert message in capped(refusal_of_strings, model, inputs)
