"""A wait for a server ends on Ctrl-C or once the server is silent, and not while it is busy."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.data import ROOT, shared_file
from support.protocol import Connection, infer_request, refused
from support.relay import MutingRelay
from support.server import clean_environment
from support.small_models import image, laborious, labour, rectified, rectifier
from support.targets import LONGEST_BATCH
from support.waiting import PATIENCE, run_python, wait_until

SILENCE_LIMIT = 20

# Ctrl-C comes once the relay has the call, and the relay answers only once Ctrl-C has worked.
INTERRUPTED = """
    import os, signal, sys, threading
    import pytest, elkhorn
    from support.protocol import Connection
    from support.relay import Relay
    from support.small_models import extremes, image, rectified, rectifier

    relay = Relay(Connection(sys.argv[1]))
    uri = f"grpc://{relay.address}"
    device = elkhorn.open(uri)
    package = device.load(rectifier())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for method, call in [
        ("DescribeServer", lambda: elkhorn.open(uri)),
        ("DescribeServer", lambda: device.members),
        ("DescribeModel", lambda: device.load(rectifier())),
        ("Upload", lambda: device.load(extremes())),
        ("RepositoryIndex", lambda: device.served_names),
        ("RepositoryIndex", lambda: device.load(name="absent")),
        ("GetStatistics", lambda: device.stats),
        ("ModelInfer", lambda: package.run(image())),
    ]:
        ended, time_left = threading.Event(), []

        def press_ctrl_c(request, context, reply):
            del relay.hooks[method]
            context.add_callback(lambda: (time_left.append(context.time_remaining()), ended.set()))
            os.kill(os.getpid(), signal.SIGINT)
            ended.wait()

        relay.hooks[method] = press_ctrl_c
        with pytest.raises(KeyboardInterrupt):
            call()
        assert ended.wait(30) and time_left[0] > 0.2, f"{method} ran into its deadline"
        assert (package.run(image())[0] == rectified(image())).all()
"""


def test_ctrl_c_cancels_each_kind_of_call_and_leaves_the_device_working(serve):
    environment = clean_environment(PYTHONPATH=str(ROOT / "tests"))
    run_python(INTERRUPTED, serve("--allow-upload").address, env=environment)


def test_ctrl_c_ends_the_lookup_of_a_name(in_private_network):
    in_private_network("ctrl_c_ends_a_lookup")


@pytest.mark.slow
def test_a_peer_that_answers_only_pings_fails_every_request_and_lets_close_return(
    serve, connect, resources
):
    relay = MutingRelay(serve("--allow-upload"))
    resources.callback(relay.close)
    device = connect(relay)
    package = device.load(rectifier())
    relay.muted.set()
    requests = [package.submit(image()) for _ in range(50)]
    with ThreadPoolExecutor() as threads:
        closing = threads.submit(device.close)
        stuck = wait([*requests, closing], SILENCE_LIMIT + PATIENCE).not_done
        relay.close()
    assert not stuck
    assert {type(request.exception()) for request in requests} == {elkhorn.DeviceLostError}


@pytest.mark.slow
def test_a_large_upload_has_time_to_cross_a_slow_link_with_questions_behind_it(relay, connect):
    device, arrival = connect(relay), time.monotonic() + SILENCE_LIMIT + 3
    for method in "Upload", "ListPendingCalls":
        relay.hooks[method] = lambda *_: time.sleep(max(arrival - time.monotonic(), 0))
    package = device.load(rectifier() + bytes(4_000_000))
    assert_array_equal(package.run(image())[0], rectified(image()))


@pytest.mark.slow
def test_a_long_request_outlasts_the_limit_with_the_fewest_streams(serve, connect):
    server = serve("--allow-upload", "--max-batch", LONGEST_BATCH, "--max-streams", 3)
    blocker = connect(server).load(laborious(layers=32)).submit(labour(LONGEST_BATCH))
    try:
        assert not wait([blocker], SILENCE_LIMIT + 5).done
    finally:
        blocker._native.abort()


def test_a_server_lists_the_calls_that_it_owes_a_reply(serve):
    def pending(*numbers):
        return connection.call("ListPendingCalls", numbers=numbers).numbers

    with Connection(serve("--allow-upload", "--max-batch", LONGEST_BATCH).address) as connection:
        model = connection.call("Upload", model=laborious(layers=32)).id
        request = infer_request(model, {"seed": labour(LONGEST_BATCH)})
        call = connection.submit(request, metadata=[("elkhorn-call", "7")])
        assert wait_until(lambda: pending(6, 7)) == [7]
        assert pending(6) == []
        with refused("INVALID_ARGUMENT", "at most 128"):
            pending(*range(129))
        call.cancel()
        wait_until(lambda: not pending(7))


@pytest.mark.slow
def test_a_lost_reply_fails_its_request_and_no_other(relay, connect):
    device = connect(relay)
    package = device.load(rectifier())
    stateful = device.load(shared_file("models/keras_lstm_mnist_ptq.tflite"))
    digit = np.zeros((1, 28, 28), np.uint8)
    stateful.run(digit)
    release = threading.Event()
    methods = "ModelInfer", "ModelStreamInfer"
    for method in methods:
        relay.hooks[method] = lambda *_, name=method: (relay.hooks.pop(name), release.wait())
    try:
        lost = [package.submit(image()), stateful.submit(digit)]
        wait_until(lambda: not relay.hooks)
        assert_array_equal(package.run(image())[0], rectified(image()))
        assert not wait(lost, SILENCE_LIMIT + PATIENCE).not_done
    finally:
        release.set()
    assert {type(request.exception()) for request in lost} == {elkhorn.DeviceLostError}
    assert device.healthy
    with pytest.raises(elkhorn.DeviceLostError, match="reset_state"):
        stateful.run(digit)


@pytest.mark.slow
@pytest.mark.timeout(200)
def test_of_several_servers_a_silent_one_loses_no_request_and_a_busy_one_is_awaited(
    serve, connect, resources
):
    options = "--allow-upload", "--max-batch", LONGEST_BATCH
    relay, busy = MutingRelay(serve(*options)), serve(*options)
    resources.callback(relay.close)
    device = connect(relay, busy)
    wait_until(lambda: len(device.members) == 2)
    package = device.load(rectifier())
    list(package.map(image(items=8)))
    blocker = connect(busy).load(laborious(layers=32)).submit(labour(LONGEST_BATCH))
    try:
        relay.muted.set()
        requests = [package.submit(image()) for _ in range(2)]
        time.sleep(SILENCE_LIMIT + 5)
        assert not any(request.done() for request in requests)
    finally:
        blocker._native.abort()
    for request in requests:
        assert_array_equal(request.result(4 * SILENCE_LIMIT)[0], rectified(image()))


@pytest.mark.slow
def test_a_long_request_and_one_queued_behind_it_outlast_the_limit(serve, connect):
    server = serve("--allow-upload", "--max-batch", LONGEST_BATCH)
    package, slow = connect(server).load(rectifier()), connect(server).load(laborious(layers=32))
    blocker = slow.submit(labour(LONGEST_BATCH))
    try:
        with Connection(server.address) as observer:
            wait_until(lambda: observer.call("GetStatistics").active)
        queued = package.submit(image())
        time.sleep(SILENCE_LIMIT + 5)
        assert not blocker.done() and not queued.done()
    finally:
        blocker._native.abort()
    assert_array_equal(queued.result(PATIENCE)[0], rectified(image()))
