"""Open shapes, entry points and instances over gRPC, with sound, lying and older servers."""

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from remote.older_server import act_as_older_server, ignore_the_new_parameters
from support.open_models import (
    accumulator,
    apply,
    calculator,
    counter,
    doubler,
    incrementer,
    pair_sums,
)
from support.tflite_writer import Model


def row(length, items=1):
    return np.arange(items * length, dtype=np.float32).reshape(items, length)


def floats(*values):
    return np.array(values, np.float32)


def column_sums():
    """float32 (1, 2) -> (1, 2). Only a forced shape gives it more rows to add up."""
    model = Model()
    x = model.input((1, 2), "float32", name="x")
    return model.build([apply(model, "SUM", [x, model.constant([0])], (1, 2), keep_dims=True)])


def shares():
    """The softmax of "x", float32 (-1,): 1 for each item of a batch, and less in a long vector."""
    model = Model()
    x = model.input((-1,), "float32", name="x")
    return model.build([apply(model, "SOFTMAX", [x], (-1,), beta=1.0)])


def tensors_of(runnable):
    return [(t.name, t.shape, t.shape_signature) for t in (*runnable.inputs, *runnable.outputs)]


@pytest.fixture
def device(relay, connect):
    return connect(relay)


def test_a_request_has_its_own_shapes_and_entry_point(serve, connect):
    device = connect(serve("--allow-upload"))
    package = device.load(doubler())
    for length in 4, 0, 9, 20_000, 300_000, 30_000, 1_100_000:
        assert_array_equal(package.run(row(length))[0], 2 * row(length), strict=True)
    combine = device.load(calculator()).entry_points["combine"]
    outputs = combine.run(left=floats(5, 7, 9), right=floats(1, 2, 3))
    assert_array_equal(outputs["sum"], [6, 9, 12])
    assert_array_equal(outputs["difference"], [4, 5, 6])


def test_the_data_may_size_an_output_and_a_buffer_must_fit_it(device):
    package = device.load(counter())
    assert_array_equal(package.run(np.int32([5]))[0], np.arange(5))
    out = np.full(4, -1, np.int32)
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"\(5,?\)"):
        package.run(np.int32([5]), out=out)
    assert_array_equal(out, [-1] * 4)


def test_entry_points_share_the_state_of_their_stream(device):
    package, other = device.load(accumulator()), device.load(accumulator())
    entries = package.entry_points
    entries["add"].run(x=floats(1, 2))
    with pytest.raises(elkhorn.InvalidArgumentError):
        entries["add_then_pick"].run(x=floats(10, 10), index=np.int32([2]))
    assert_array_equal(entries["peek"].run(scale=floats(2))[0], [202, 204])
    assert_array_equal(other.entry_points["peek"].run(scale=floats(1))[0], [100, 100])


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (doubler, {"value": (1, 7)}),
        (doubler, {0: (1, 4)}),
        (pair_sums, {"x": (1, 6)}),
        (incrementer, {"n": (1,)}),
        (calculator, {"left": (3,)}),
        (calculator, {"x": (2, 2), "combine_right:0": (5,)}),
    ],
)
def test_shapes_given_at_load_describe_the_model_as_they_do_here(device, model, shapes):
    there, here = device.load(model(), shapes=shapes), elkhorn.load(model(), "cpu", shapes=shapes)
    assert tensors_of(there) == tensors_of(here)
    assert there.info.needs_shapes == here.info.needs_shapes
    for name, entry in here.entry_points.items():
        assert tensors_of(there.entry_points[name]) == tensors_of(entry)


def test_shapes_given_at_load_are_not_taken_for_a_batch(device):
    assert_array_equal(device.load(column_sums(), shapes={"x": (3, 2)}).run(row(2, 3))[0], [[6, 9]])
    package = device.load(pair_sums(), shapes={"x": (1, 4)})
    assert_array_equal(package.run(row(4, items=2))[0], [[1, 5], [9, 13]])


def test_a_batch_is_not_taken_for_a_longer_vector(device):
    assert_array_equal(device.load(shares()).run(floats(3, 3))[0], [0.5, 0.5])
    assert_array_equal(device.load(shares(), shapes={"x": (1,)}).run(floats(3, 3))[0], [1, 1])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"absent": (1, 2)}, "'absent', but the model's inputs are: x, value"),
        ({1: (1, 2)}, "input 1, but the model has 1 inputs"),
        ({"x": (1, 2), "value": (1, 3)}, "two different shapes"),
    ],
)
def test_shapes_that_name_no_input_or_one_twice_are_refused(device, shapes, message):
    with pytest.raises(elkhorn.InvalidArgumentError, match=message):
        device.load(doubler(), shapes=shapes)


def test_a_model_that_was_evicted_is_uploaded_again_to_be_described(relay, device):
    def forget(request, context, reply):
        del relay.hooks["DescribeCall"]
        context.set_trailing_metadata([("elkhorn-status", "2")])
        context.abort(grpc.StatusCode.NOT_FOUND, "no such model")

    relay.hooks["DescribeCall"] = forget
    assert device.load(pair_sums(), shapes={"x": (1, 6)}).outputs[0].shape == (1, 3)
    assert relay.calls.count("Upload") == 2


def set_shape(*shape):
    return lambda reply: reply.outputs[0].shape.__setitem__(slice(None), shape)


@pytest.mark.parametrize("length", [4, 6], ids=["described", "other"])
def test_a_reply_whose_shapes_do_not_match_its_bytes_is_a_fault(relay, device, length):
    package, out = device.load(doubler()), np.zeros((1, length), np.float32)
    for damage in (
        set_shape(1, length + 1),
        set_shape(-1, -length),
        set_shape(2**32 + 1, length),
        set_shape(*[1] * 8, length),
        lambda reply: reply.ClearField("outputs"),
        lambda reply: setattr(reply.outputs[0], "datatype", "INT32"),
        lambda reply: setattr(reply.outputs[0], "name", "another"),
    ):
        relay.hooks["ModelInfer"] = lambda _, __, reply, damage=damage: damage(reply)
        with pytest.raises(elkhorn.DeviceFaultError, match="does not hold the model's outputs"):
            package.run(row(length), out=out)
    assert not out.any()


def test_a_fixed_output_of_another_shape_is_a_fault(relay, device):
    package = device.load(doubler())
    relay.hooks["ModelInfer"] = lambda _, __, reply: set_shape(4, 1)(reply)
    with pytest.raises(elkhorn.DeviceFaultError, match="does not hold the model's outputs"):
        package.run(row(4))


def test_a_description_of_another_call_is_a_fault(relay, device):
    for damage in (
        lambda model: model.ClearField("outputs"),
        lambda model: setattr(model.outputs[0], "name", "another"),
        lambda model: setattr(model, "entry_point", "another"),
        lambda model: model.inputs[0].shape.__setitem__(1, 8),
    ):
        relay.hooks["DescribeCall"] = lambda _, __, reply, damage=damage: damage(reply)
        with pytest.raises(elkhorn.DeviceFaultError, match="the reply from grpc://"):
            device.load(pair_sums(), shapes={"x": (1, 6)})


def test_an_older_server_runs_the_default_shapes_and_refuses_others(relay, device):
    act_as_older_server(relay)
    package = device.load(doubler(), shapes={"x": (1, 4)})
    assert_array_equal(package.run(row(4, items=3))[0], 2 * row(4, items=3))
    assert not package.entry_points
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"\(1, 4\)"):
        package.run(row(5))
    with pytest.raises(elkhorn.UnsupportedError, match="older elkhorn"):
        device.load(doubler(), shapes={"x": (1, 5)})


def test_an_older_server_behind_the_same_address_gives_no_wrong_answer(relay, device):
    forced = device.load(column_sums(), shapes={"x": (3, 2)})
    entry = device.load(doubler()).entry_points["serving_default"]
    relay.hooks["ModelInfer"] = ignore_the_new_parameters
    for runnable, inputs in (forced, row(2, 3)), (entry, row(4)):
        with pytest.raises(elkhorn.UnsupportedError, match="older elkhorn"):
            runnable.run(inputs)


def test_each_instance_of_a_remote_package_has_a_state_of_its_own(serve, connect, tmp_path):
    """A server makes an instance for each sequence, and this one's device is another server."""
    (tmp_path / "sum.tflite").write_bytes(accumulator())
    inner = f"grpc://{serve('--allow-upload').address}"
    device = connect(serve("--model", f"sum={tmp_path / 'sum.tflite'}", device=inner))
    first, second = device.load(name="sum"), device.load(name="sum")
    first.run(floats(1, 2))
    assert_array_equal(second.run(floats(5, 5))[0], [105, 105])
    second.close()
    assert_array_equal(first.entry_points["peek"].run(scale=floats(1))[0], [101, 102])
