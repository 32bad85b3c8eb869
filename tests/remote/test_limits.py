"""The remote device's limits, against a server that is slow or says too much."""

import os
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.caps import MIB, caps
from support.small_models import image, rectified, rectifier
from support.typed_models import echo, stretcher, strings
from support.waiting import PATIENCE, wait_until


@pytest.fixture(autouse=True)
def _capped(request):
    """The relay is in this process too, with a stack for each call and copies of a huge reply."""
    memory = (5120 if "huge" in request.node.name else 2048) * MIB
    with caps(os.getpid(), memory, seconds=60, only_writable=True):
        yield


def never_answer(request, context, reply):
    ended = threading.Event()
    if context.add_callback(ended.set):
        # A reply at the deadline itself could beat the client's timer.
        ended.wait(context.time_remaining() + PATIENCE)


def record_patience_and_never_answer(relay, method):
    patience = []

    def hook(request, context, reply):
        patience.append(context.time_remaining())
        never_answer(request, context, reply)

    relay.hooks[method] = hook
    return patience


def test_requests_beyond_64_wait_in_the_queue(relay, connect):
    def boast(request, context, reply):
        reply.capacity = reply.client_queue = 1000

    relay.hooks["DescribeServer"] = boast
    package = connect(relay).load(rectifier())
    release = threading.Event()
    relay.hooks["ModelInfer"] = lambda *_: release.wait(PATIENCE)
    requests = [package.submit(image()) for _ in range(70)]
    wait_until(lambda: relay.calls.count("ModelInfer") >= 64)
    assert [request.cancel() for request in requests] == [False] * 64 + [True] * 6
    release.set()
    for request in requests[:64]:
        assert_array_equal(request.result(PATIENCE)[0], rectified(image()))


def test_a_batch_of_long_strings_is_cut_to_fit_the_servers_messages(serve, connect):
    device = connect(serve("--allow-upload", "--max-message-mib", "2"))
    x = strings([bytes([number]) * 100_000 for number in range(44)])
    assert_array_equal(device.load(echo()).run(x.reshape(-1, 4))[0].ravel(), x)
    [y] = device.load(stretcher()).run(x[:11, None])
    assert_array_equal(y, np.tile(x[:11, None], 8))


def test_one_item_that_is_too_long_for_a_message_fails_its_batch(serve, connect):
    package = connect(serve("--allow-upload", "--max-message-mib", "2")).load(stretcher())
    for size, error in (MIB, elkhorn.InvalidArgumentError), (3 * MIB, MemoryError):
        with pytest.raises(error, match="--max-message-mib"):
            package.run(strings([[b"a"], [bytes(size)], [b"b"]]))


def test_stats_leave_out_a_server_that_does_not_answer(relay, connect):
    device = connect(relay)
    assert device.stats.threads
    patience = record_patience_and_never_answer(relay, "GetStatistics")
    assert not device.stats.threads
    assert len(patience) == 1 and patience[0] < 3


def test_a_server_lists_at_most_256_devices(relay, serve, connect):
    def multiply(request, context, reply):
        reply.devices.extend([reply.devices[0]] * 299)

    relay.hooks["DescribeServer"] = multiply
    assert len(connect(relay).members) == 300
    assert len(connect(serve("--allow-upload", device=f"grpc://{relay.address}")).members) == 256


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize(("method", "seconds"), [("DescribeModel", 20), ("Upload", 300)])
def test_a_load_that_gets_no_answer_ends(relay, connect, method, seconds):
    device = connect(relay)
    if method == "DescribeModel":
        # The relay passes a miss on without calling its hook.
        device.load(rectifier()).close()
    patience = record_patience_and_never_answer(relay, method)
    with pytest.raises(elkhorn.DeviceLostError):
        device.load(rectifier())
    assert patience == [pytest.approx(seconds, rel=0.1)]


@pytest.mark.slow
def test_a_huge_reply_is_refused(relay, connect):
    package = connect(relay).load(rectifier())
    relay.hooks["ModelInfer"] = lambda *_: bytes(1040 * MIB + 1)
    with pytest.raises(MemoryError, match=str(1040 * MIB)):
        package.run(image())
    del relay.hooks["ModelInfer"]
    assert_array_equal(package.run(image())[0], rectified(image()))
