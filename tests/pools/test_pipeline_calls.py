"""Open shapes, entry points and variables in a pipeline."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.open_models import accumulator, apply, calculator, counter, doubler, pair_sums
from support.tflite_writer import Model


def row(length, items=1):
    return np.arange(items * length, dtype=np.float32).reshape(items, length)


def floats(*values):
    return np.array(values, np.float32)


def negator(takes, gives, shape, dtype="float32", entry_points=(), signature=None):
    """Each entry point is "value" -> "result"."""
    model = Model()
    x = model.input(shape, dtype, name=takes, signature=signature)
    y = model.tensor(shape, dtype, name=gives, signature=signature)
    model.operator("NEG", [x], [y])
    for name in entry_points:
        model.signature(name, {"value": x}, {"result": y})
    return model.build([y])


def join(*models):
    return elkhorn.pipeline(elkhorn.load(model, "cpu") for model in models)


def test_a_shape_flows_through_local_pooled_and_remote_segments(serve, connect):
    with elkhorn.open(["cpu", "cpu"]) as pool:
        line = elkhorn.pipeline(
            [
                connect(serve("--allow-upload")).load(doubler("input", "x")),
                pool.load(pair_sums()),
                elkhorn.load(negator("sums", "y", (1, -1)), "cpu"),
            ]
        )
        assert line.inputs[0].shape_signature == line.outputs[0].shape_signature == (1, -1)
        lengths = [4, 2, 1000, 6] * 5
        for length, outputs in zip(lengths, line.map(map(row, lengths)), strict=True):
            assert_array_equal(outputs["y"], -2 * row(length).reshape(1, -1, 2).sum(2), strict=True)


def test_the_default_outputs_are_what_the_default_inputs_give():
    line = join(doubler("input", "x"), pair_sums())
    assert not line.info.needs_shapes and line.outputs[0].shape == (1, 2)
    out = np.zeros((1, 2), np.float32)
    line.run(row(4), out=out)
    assert_array_equal(out, [[2, 10]])
    assert_array_equal(line.run(row(4, items=3))[0], [[2, 10], [18, 26], [34, 42]])


def test_a_pipeline_describes_itself_for_the_shapes_that_an_outer_one_gives_it():
    inner = join(pair_sums(), negator("sums", "y", (1, -1)))
    line = elkhorn.pipeline([elkhorn.load(doubler("input", "x"), "cpu"), inner])
    assert inner.info.needs_shapes and line.outputs[0].shape == (1, 2)
    assert_array_equal(line.run(row(4))[0], [[-2, -10]])
    assert_array_equal(line.run(row(6))[0], [[-2, -10, -18]])


def test_a_pipeline_needs_shapes_if_a_later_segment_cannot_run_on_the_defaults():
    line = join(negator("input", "x", (1, -1)), pair_sums())
    assert line.info.needs_shapes
    with pytest.raises(elkhorn.InvalidArgumentError, match="placeholder"):
        line.run(row(1))
    assert_array_equal(line.run(row(4))[0], [[-1, -5]])


def test_an_open_output_may_feed_a_fixed_input_and_is_checked_in_each_request():
    line = join(doubler(), negator("doubled", "y", (1, 6)))
    assert_array_equal(line.run(row(6))[0], -2 * row(6))
    message = r"segment 1 of 2, on cpu: input 'doubled' wants float32 \(1, 6\).*\(1, 5\)"
    with pytest.raises(elkhorn.InvalidArgumentError, match=message):
        line.run(row(5))


def test_the_data_may_size_an_inner_tensor():
    line = join(counter(), negator("numbers", "y", (-1,), "int32"))
    assert line.info.has_dynamic_outputs
    for count in 5, 0, 1, 300:
        expected = -np.arange(count, dtype=np.int32)
        assert_array_equal(line.run(np.int32([count]))[0], expected, strict=True)


def test_an_output_of_an_earlier_segment_is_sized_too():
    line = join(calculator(), negator("t2", "y", (-1,)))
    outputs = line.run([floats(5, 7, 9), floats(1, 2, 3)])
    assert outputs.names == ("y", "t3")
    assert_array_equal(outputs["y"], [-4, -5, -6])
    assert_array_equal(outputs["t3"], [6, 9, 12])


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, -1), "float32"), ((-1,), "float32"), ((1, -1), "int32")]
)
def test_tensors_that_no_shape_can_match_are_refused(shape, dtype):
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"gives it as float32 \(1, -1\)"):
        join(doubler(), negator("doubled", "y", shape, dtype))


def test_fixed_inputs_that_a_later_segment_cannot_run_on_are_refused():
    with pytest.raises(elkhorn.InvalidArgumentError, match="segment 1"):
        join(negator("input", "x", (1, 3)), pair_sums())


def test_a_segment_that_was_loaded_with_shapes_fixes_the_pipelines():
    first = elkhorn.load(doubler("input", "x"), "cpu", shapes={"input": (1, 6)})
    line = elkhorn.pipeline([first, elkhorn.load(pair_sums(), "cpu")])
    assert (line.inputs[0].shape_signature, line.outputs[0].shape) == ((1, 6), (1, 3))
    assert_array_equal(line.run(row(6))[0], [[2, 10, 18]])


def test_a_pipeline_of_one_segment_has_its_entry_points():
    line = join(calculator())
    assert list(line.entry_points) == ["combine", "negate"]
    outputs = line.entry_points["combine"].run(left=floats(5, 7), right=floats(1, 2))
    assert outputs.names == ("sum", "difference")
    assert_array_equal(outputs["difference"], [4, 5])
    assert_array_equal(line.entry_points["negate"].run(x=floats(1, 2, 3))[0], [-1, -2, -3])


def test_an_entry_point_that_every_segment_has_is_wired_by_the_names_in_the_files():
    """By the signatures' names, the second segment would take the pipeline's input, "value"."""
    line = join(
        doubler(), negator("doubled", "y", (1, -1), entry_points=["own", "serving_default"])
    )
    assert list(line.entry_points) == ["serving_default"]
    assert_array_equal(
        line.entry_points["serving_default"].run(value=row(7))["result"], -2 * row(7)
    )


def test_an_entry_point_that_cannot_be_wired_is_left_out():
    line = join(calculator(), negator("t2", "y", (-1,), entry_points=["combine", "negate"]))
    assert list(line.entry_points) == ["combine"]


def test_a_failed_request_commits_no_variable_in_any_segment():
    summer = Model()
    x = summer.input((2,), "float32", name="addend")
    summer.input((-1,), "int32", name="i")
    summer.outputs = [apply(summer, "ADD", [x, summer.constant(0.0)], (2,), name="x")]
    picker = Model()
    total, index = (
        picker.input((2,), "float32", name="total"),
        picker.input((-1,), "int32", name="i"),
    )
    picked = apply(picker, "GATHER", [total, index], (-1,), name="picked")
    line = join(summer.build(summer.outputs), accumulator(), picker.build([picked]))

    assert_array_equal(line.run([floats(1, 2), np.int32([1, 0, 1])])[0], [102, 101, 102])
    with pytest.raises(elkhorn.InvalidArgumentError, match="segment 2 of 3"):
        line.run([floats(10, 10), np.int32([0, 2])])
    with pytest.raises(elkhorn.InvalidArgumentError, match="shape"):
        line.run([floats(10, 10), np.int32([0, 1])], out=np.zeros(3, np.float32))
    assert_array_equal(line.run([floats(1, 2), np.int32([0, 1])])[0], [102, 104])
