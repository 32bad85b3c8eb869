"""A remote device has a few threads, however many jobs are in flight."""

import threading
from pathlib import Path

import grpc
from numpy.testing import assert_array_equal

from support.small_models import image, rectified, rectifier
from support.waiting import PATIENCE, wait_until

JOBS = 40


def own_threads():
    """gRPC and the relay have threads of their own, with other names."""
    found = set()
    for task in Path("/proc/self/task").iterdir():
        try:
            if (task / "comm").read_text().startswith("elk-"):
                found.add(task.name)
        except OSError:  # it has ended
            continue
    return found


def connect_widely(relay, connect):
    def widen(request, context, server):
        server.capacity = server.client_queue = JOBS

    relay.hooks["DescribeServer"] = widen
    return connect(relay)


def test_the_number_of_threads_does_not_grow_with_the_jobs_in_flight(relay, connect):
    before = own_threads()
    package = connect_widely(relay, connect).load(rectifier())
    held, release = [], threading.Event()
    relay.hooks["ModelInfer"] = lambda *_: (held.append(None), release.wait(2 * PATIENCE))
    requests = [package.submit(image(seed)) for seed in range(JOBS)]
    try:
        wait_until(lambda: len(held) == JOBS)
        assert len(own_threads() - before) == 4
    finally:
        release.set()
    for seed, request in enumerate(requests):
        assert_array_equal(request.result(PATIENCE)[0], rectified(image(seed)))


def test_jobs_that_wait_for_an_upload_hold_up_no_other(relay, connect):
    device = connect_widely(relay, connect)
    missed, other = device.load(rectifier()), device.load(rectifier() + bytes(16))
    uploading, uploaded, release = threading.Event(), threading.Event(), threading.Event()
    missed_id = []
    relay.hooks["ModelInfer"] = lambda request, *_: missed_id.append(request.model_name)
    missed.run(image())

    def forget(request, context, reply):
        if request.model_name == missed_id[0] and not uploaded.is_set():
            context.set_trailing_metadata([("elkhorn-status", "2")])
            context.abort(grpc.StatusCode.NOT_FOUND, "no such model")

    relay.hooks["ModelInfer"] = forget
    relay.hooks["Upload"] = lambda *_: (uploading.set(), release.wait(2 * PATIENCE), uploaded.set())
    relay.calls.clear()
    requests = [missed.submit(image(seed)) for seed in range(8)]
    try:
        assert uploading.wait(PATIENCE)
        assert_array_equal(other.run(image(), timeout=PATIENCE)[0], rectified(image()))
        assert not any(request.done() for request in requests)
    finally:
        release.set()
    for seed, request in enumerate(requests):
        assert_array_equal(request.result(PATIENCE)[0], rectified(image(seed)))
    assert relay.calls.count("Upload") == 1
