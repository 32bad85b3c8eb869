"""What the device sends, and what it makes of bad replies, seen from between it and a server."""

import threading

import grpc
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.data import shared_file
from support.small_models import IMAGE_SHAPE, extremes, image, rectified, rectifier
from support.typed_models import echo
from support.waiting import PATIENCE


@pytest.fixture
def package(relay, connect):
    return connect(relay).load(rectifier())


def test_a_model_is_uploaded_only_if_the_server_lacks_it(relay, connect):
    for _ in range(3):
        connect(relay).load(rectifier()).run(image())
    assert relay.calls.count("Upload") == 1


def test_priority_and_the_time_left_are_forwarded(relay, package):
    seen = []
    relay.hooks["ModelInfer"] = lambda request, context, _: seen.append(
        (request.parameters["elkhorn_priority"].int64_param, context.time_remaining())
    )
    package.run(image(), priority=-7, timeout=100)
    package.run(image())
    assert seen[0][0] == -7 and 100 - PATIENCE < seen[0][1] < 102
    assert seen[1][0] == 0 and seen[1][1] > 1e6


def test_giving_up_cancels_the_call_and_spares_the_output(relay, package):
    arrived, ended = threading.Event(), threading.Event()

    def hold(request, context, reply):
        context.add_callback(ended.set)
        arrived.set()
        ended.wait(2 * PATIENCE)

    relay.hooks["ModelInfer"] = hold
    out = image(9)
    request = package.submit(image(), out=out)
    assert arrived.wait(PATIENCE)
    request._native.abort()
    assert ended.wait(PATIENCE)
    package.close()
    assert_array_equal(out, image(9))


def test_a_reply_that_breaks_off_is_asked_for_again(relay, package):
    def break_off(request, context, reply):
        del relay.hooks["ModelInfer"]
        context.send_initial_metadata([("begun", "yes")])  # which ends gRPC's own retries
        context.abort(grpc.StatusCode.UNAVAILABLE, "gone")

    relay.hooks["ModelInfer"] = break_off
    assert_array_equal(package.run(image())[0], rectified(image()))
    assert relay.calls.count("ModelInfer") == 2


def test_a_refusal_has_the_class_of_its_status(relay, package):
    for status, error in (
        ("9", elkhorn.DeviceFaultError),
        ("13", elkhorn.DeadlineExceededError),
        ("4", elkhorn.UnsupportedError),
        *((nonsense, elkhorn.Error) for nonsense in ("0", "-1", "99", "x" * 99)),
    ):

        def refuse(request, context, reply, status=status):
            context.set_trailing_metadata([("elkhorn-status", status)])
            context.abort(grpc.StatusCode.ABORTED, "the reason, 100%s")

        relay.hooks["ModelInfer"] = refuse
        with pytest.raises(error, match="the reason, 100%s") as caught:
            package.run(image())
        assert type(caught.value) is error


def test_wrong_outputs_are_a_fault_and_are_not_copied(relay, package):
    out = image(9)
    for damage in (
        lambda reply: b"\xff" * 20,
        lambda reply: reply.SerializeToString()[:-1],
        lambda reply: reply.ClearField("raw_output_contents"),
        lambda reply: reply.raw_output_contents.append(b""),
        lambda reply: reply.raw_output_contents.__setitem__(0, bytes(4096)),
    ):
        relay.hooks["ModelInfer"] = lambda _, __, reply, damage=damage: damage(reply)
        with pytest.raises(elkhorn.DeviceFaultError, match="the reply from grpc://"):
            package.run(image(), out=out)
    assert_array_equal(out, image(9))


def test_strings_whose_lengths_do_not_fit_the_reply_are_a_fault(relay, connect):
    package = connect(relay).load(echo())
    for raw in (b"", b"\xff" * 16, b"\1\0\0\0", bytes(5)):

        def replace(request, context, reply, raw=raw):
            reply.raw_output_contents[0] = raw

        relay.hooks["ModelInfer"] = replace
        with pytest.raises(elkhorn.DeviceFaultError, match="the reply from grpc://"):
            package.run([[b"one"]])


def test_impossible_timing_stays_within_the_request(relay, package):
    def exaggerate(request, context, reply):
        reply.parameters["elkhorn_events"].string_param = f"0 -1 5 {2**63 - 1};2 99 0 1;x"

    relay.hooks["ModelInfer"] = exaggerate
    request = package.submit(image())
    assert request.result()[0].shape == IMAGE_SHAPE
    [event] = request.timing.events
    assert request.timing.started <= event.start <= event.end <= request.timing.completed


def test_an_impossible_description_is_a_fault(relay, package):
    for damage in (
        lambda model: setattr(model, "id", "sha256:" + "0" * 64),
        lambda model: setattr(model, "id", "x" * 1000),
        lambda model: setattr(model, "max_batch", 0),
        lambda model: setattr(model, "native_batch", 0),
        lambda model: setattr(model.inputs[0], "dtype", 99),
        lambda model: model.outputs[0].shape.extend([2**30] * 3),
        lambda model: model.outputs[0].shape.extend([1] * 9),
        lambda model: setattr(model.plan[0], "kind", 99),
    ):
        relay.hooks["DescribeModel"] = lambda _, __, reply, damage=damage: damage(reply)
        with pytest.raises(elkhorn.DeviceFaultError, match="the reply from grpc://"):
            package.device.load(rectifier())


def test_a_model_that_never_stays_is_not_uploaded_for_ever(relay, connect):
    def forget(request, context, reply):
        context.set_trailing_metadata([("elkhorn-status", "2")])
        context.abort(grpc.StatusCode.NOT_FOUND, "no such model")

    package = connect(relay).load(extremes())
    relay.hooks["ModelInfer"] = forget
    with pytest.raises(elkhorn.DeviceLostError, match="no longer has the model"):
        package.run([image(), image()])
    assert relay.calls.count("ModelInfer") == 9


def test_a_server_without_streams_is_named(relay, connect):
    def refuse(request, context, reply):
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "no such method")

    relay.hooks["ModelStreamInfer"] = refuse
    package = connect(relay).load(shared_file("models/keras_lstm_mnist_ptq.tflite"))
    with pytest.raises(elkhorn.UnsupportedError, match="not as elkhorn serve"):
        package.run(image(items=33).ravel()[:784].reshape(1, 28, 28))
