"""A state on a server matches what its caller was given, or else the next run raises."""

import signal

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.data import shared_file
from support.oracle import run_reference
from support.protocol import Connection
from support.small_models import laborious, labour
from support.targets import LONGEST_BATCH
from support.waiting import wait_until

ELK_INVALID_ARGUMENT = 2


@pytest.fixture
def lstm():
    """The file, an input, and the reference's output from the initial state."""
    path = shared_file("models/keras_lstm_mnist_ptq.tflite")
    digit = np.random.default_rng(0).integers(0, 32, (1, 28, 28), np.uint8)
    return path, digit, run_reference(path.read_bytes(), [digit])[0]


def test_a_state_that_died_with_its_server_is_reported_until_it_is_reset(serve, connect, lstm):
    path, digit, first = lstm
    server = serve("--allow-upload")
    device = connect(server)
    used, rewound = device.load(path), device.load(path)
    for package in used, rewound:
        package.run(digit)
    rewound.reset_state()
    server.kill()
    serve("--allow-upload", listen=server.address)

    assert_array_equal(rewound.run(digit)[0], first)
    for _ in range(2):
        with pytest.raises(elkhorn.DeviceLostError, match=r"reset_state\(\)"):
            used.run(digit)
    used.reset_state()
    assert_array_equal(used.run(digit)[0], first)


def test_a_stateful_request_that_expires_on_the_server_leaves_the_state(serve, connect, lstm):
    path, digit, first = lstm
    server = serve("--allow-upload", "--max-batch", LONGEST_BATCH)
    package, witness = connect(server).load(path), connect(server).load(path)
    assert_array_equal(package.run(digit)[0], first)
    with Connection(server.address) as observer:
        blocker = connect(server).load(laborious()).submit(labour(LONGEST_BATCH))
        try:
            wait_until(lambda: observer.call("GetStatistics").active)
            with pytest.raises(elkhorn.DeadlineExceededError):
                package.run(digit, timeout=0.1)
        finally:
            blocker._native.abort()
    second = [witness.run(digit)[0] for _ in range(2)][1]
    assert not np.array_equal(second, first)
    assert_array_equal(package.run(digit)[0], second)


def test_a_stateful_request_that_gets_no_answer_loses_the_state(serve, connect, lstm, freeze):
    path, digit, _ = lstm
    server = serve("--allow-upload")
    package = connect(server).load(path)
    package.run(digit)
    freeze(server)
    with pytest.raises(elkhorn.DeadlineExceededError, match="state"):
        package.run(digit, timeout=0.1)
    server.process.send_signal(signal.SIGCONT)
    with pytest.raises(elkhorn.DeviceLostError, match=r"reset_state\(\)"):
        package.run(digit)


def assert_lost_until_reset(package, digit, first):
    with pytest.raises(elkhorn.DeviceLostError, match=r"reset_state\(\)"):
        package.run(digit)
    package.reset_state()
    assert_array_equal(package.run(digit)[0], first)


def refuse(reply, status, code):
    reply.Clear()
    reply.error_message = "refused"
    reply.infer_response.parameters["elkhorn_status"].int64_param = status
    reply.infer_response.parameters["elkhorn_code"].int64_param = code.value[0]


def lose_the_outputs(request, context, reply):
    del reply.infer_response.raw_output_contents[:]


def break_off(request, context, reply):
    context.abort(grpc.StatusCode.UNAVAILABLE, "gone")


def forget_the_model(request, context, reply):
    refuse(reply, ELK_INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)


@pytest.mark.parametrize("mishap", [lose_the_outputs, break_off, forget_the_model])
def test_a_request_that_may_have_run_is_neither_repeated_nor_ignored(relay, connect, lstm, mishap):
    path, digit, first = lstm
    package = connect(relay).load(path)
    package.run(digit)

    def once(*arguments):
        del relay.hooks["ModelStreamInfer"]
        mishap(*arguments)

    relay.hooks["ModelStreamInfer"] = once
    with pytest.raises(elkhorn.Error, match=r"reset_state\(\)"):
        package.run(digit)
    assert_lost_until_reset(package, digit, first)


def test_an_aborted_request_that_gets_no_answer_loses_the_state(serve, connect, lstm, freeze):
    path, digit, first = lstm
    server = serve("--allow-upload")
    package = connect(server).load(path)
    package.run(digit)
    freeze(server)
    request = package.submit(digit)
    request._native.abort()
    wait_until(request.done)
    server.process.send_signal(signal.SIGCONT)
    assert_lost_until_reset(package, digit, first)
