"""Futures, priorities, deadlines, cancellation and back-pressure."""

import asyncio
import concurrent.futures as futures
import gc
import json
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.small_models import IMAGE_SHAPE, image, laborious, labour, rectified, rectifier
from support.targets import LONGEST_BATCH
from support.waiting import PATIENCE, wait_until


def test_a_request_is_a_future(package):
    requests = {package.submit(image(seed), tag=seed): seed for seed in range(20)}
    for request in futures.as_completed(requests, PATIENCE):
        assert isinstance(request, futures.Future)
        assert (request.state, request.tag) == ("done", requests[request])
        assert_array_equal(request.result()[0], rectified(image(request.tag)))
    assert len({request.id for request in requests}) == 20


def test_a_request_can_be_awaited(package):
    async def main():
        return await asyncio.gather(*(package.submit(image(seed)) for seed in range(5)))

    for seed, outputs in enumerate(asyncio.run(main())):
        assert_array_equal(outputs[0], rectified(image(seed)))


def test_submit_copies_its_inputs_unless_told_not_to(target, device, package):
    frame = image(1)
    with target.occupied(device):
        copied, shared = package.submit(frame), package.submit(frame, copy=False)
        frame[...] = image(2)
    assert_array_equal(copied.result()[0], rectified(image(1)))
    assert_array_equal(shared.result()[0], rectified(image(2)))


@pytest.mark.any_results
def test_higher_priority_starts_first_and_equals_keep_their_order(target, device, package):
    priorities = [0, 5, -3, 5, 0, 9]
    with target.occupied(device):
        requests = [package.submit(image(), priority=p, tag=i) for i, p in enumerate(priorities)]
    futures.wait(requests, PATIENCE)
    assert [r.tag for r in sorted(requests, key=lambda r: r.timing.started)] == [5, 1, 3, 0, 4, 2]


@pytest.mark.any_results
def test_cancel_succeeds_only_while_queued(target, device, package):
    out = np.full(IMAGE_SHAPE, 7, np.uint8)
    with target.occupied(device) as blockers:
        request = package.submit(image(), out=out)
        assert (request.state, blockers[0].state) == ("queued", "active")
        assert not blockers[0].cancel()
        assert request.cancel() and request.cancel() and request.cancelled()
        assert futures.wait([request], timeout=0).done == {request}
    with pytest.raises(futures.CancelledError):
        request.result()
    finished = package.submit(image())
    finished.result()
    assert not finished.cancel()
    assert (out == 7).all()


@pytest.mark.any_results
def test_cancel_all_cancels_the_queue_and_leaves_active_work(target, device, package):
    with target.occupied(device) as blockers:
        requests = [package.submit(image()) for _ in range(5)]
        assert device.cancel_all() == 5
        assert all(request.cancelled() for request in requests)
        assert not blockers[0].done()


@pytest.mark.any_results
def test_a_deadline_expires_in_the_queue(target, device, package):
    with target.occupied(device):
        with pytest.raises(elkhorn.DeadlineExceededError, match="waiting for the device"):
            package.submit(image(), timeout=0.01).result(PATIENCE)
        with pytest.raises(TimeoutError):
            package.run(image(), timeout=0.01)
        with pytest.raises(elkhorn.DeadlineExceededError):
            list(package.map([image()], timeout=0.01))


def test_a_deadline_ends_a_running_request_and_the_device_carries_on(target, device, package):
    slow = target.load(device, laborious())
    with pytest.raises(elkhorn.DeadlineExceededError):
        slow.run(labour(LONGEST_BATCH), timeout=0.02)
    with pytest.raises(elkhorn.DeadlineExceededError):
        slow.submit(labour(LONGEST_BATCH), timeout=0.02).result(PATIENCE)
    assert_array_equal(package.run(image(), timeout=PATIENCE)[0], rectified(image()))


def test_a_timeout_on_result_only_stops_the_waiting(target, device, package):
    with target.occupied(device):
        request = package.submit(image())
        with pytest.raises(TimeoutError) as caught:
            request.result(timeout=0.01)
        assert not isinstance(caught.value, elkhorn.Error)
    assert_array_equal(request.result()[0], rectified(image()))


def test_submit_refuses_beyond_max_pending_while_run_waits_for_room(target, device, package):
    assert device.max_pending == 256
    with futures.ThreadPoolExecutor(1) as thread:
        with target.occupied(device) as blockers:
            device.max_pending = len(blockers) + 2
            queued = [package.submit(image()) for _ in range(2)]
            with pytest.raises(elkhorn.QueueFullError, match="max_pending"):
                package.submit(image())
            with pytest.raises(elkhorn.DeadlineExceededError):
                package.run(image(), timeout=0.01)
            waiting = thread.submit(package.run, image(3))
            assert not futures.wait([waiting], 0.02).done
        assert_array_equal(waiting.result(PATIENCE)[0], rectified(image(3)))
    assert all(request.exception() is None for request in queued)


def test_dropping_a_request_and_its_package_does_not_cancel_it(target, device):
    out = np.zeros(IMAGE_SHAPE, np.uint8)
    with target.occupied(device):
        target.load(device, rectifier()).submit(image(), out=out)
        gc.collect()
    wait_until(lambda: not device.packages)
    assert_array_equal(out, rectified(image()))


@pytest.mark.any_results
def test_callbacks_run_once_on_one_thread_where_waiting_raises(target, device, package):
    calls = []

    def callback(request):
        for wait in (lambda: package.run(image()), lambda: package.submit(image()).result()):
            with pytest.raises(elkhorn.Error, match="callback cannot wait"):
                wait()
        calls.append((request, threading.current_thread(), request.result()))

    with target.occupied(device):
        requests = [package.submit(image()) for _ in range(3)]
        for request in requests:
            request.add_done_callback(callback)
    wait_until(lambda: len(calls) == 3)
    device.close()
    assert sorted(call[0].id for call in calls) == [request.id for request in requests]
    assert len({call[1] for call in calls} - {threading.current_thread()}) == 1


def test_threads_share_a_package(package):
    def work(seed):
        return all(
            np.array_equal(package.run(image(seed + i))[0], rectified(image(seed + i)))
            for i in range(50)
        )

    with futures.ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(0, 800, 100)))


@pytest.mark.any_results
def test_run_lets_other_threads_have_the_interpreter(target, device):
    slow = target.load(device, laborious())
    with futures.ThreadPoolExecutor(1) as thread:
        running = thread.submit(slow.run, labour(LONGEST_BATCH), timeout=0.3)
        wait_until(lambda: device.stats.active)
        assert isinstance(running.exception(), elkhorn.DeadlineExceededError)


def test_map_keeps_order_reads_only_a_little_ahead_and_copies_a_reused_frame(device, package):
    read = 0

    def camera():
        nonlocal read
        frame = image()
        for read in range(100):
            frame[...] = image(read)
            yield frame

    for seed, outputs in enumerate(package.map(camera())):
        assert read - seed <= 2 * device._native.capacity()
        assert_array_equal(outputs[0], rectified(image(seed)))
    assert seed == 99


@pytest.mark.any_results
def test_map_waits_for_room(device, package):
    device.max_pending = 1
    assert len(list(package.map(image(items=20)))) == 20


def test_map_yields_what_came_before_a_bad_frame(package):
    results = package.map([image(0), image(1), np.zeros(3), image(2)])
    for seed in range(2):
        assert_array_equal(next(results)[0], rectified(image(seed)))
    with pytest.raises(elkhorn.InvalidArgumentError):
        next(results)


@pytest.mark.any_results
def test_leaving_map_early_leaves_nothing_behind(target, device):
    slow = target.load(device, laborious())
    results = slow.map([labour()] + [labour(LONGEST_BATCH)] * 50)
    next(results)
    results.close()
    wait_until(lambda: device.stats.queued + device.stats.active == 0)


def test_run_all_waits_for_every_job_even_after_a_failure(device, package, pair):
    jobs = [(package, image(1)), (package, np.zeros(1)), (pair, [image(2), image(3)])]
    with pytest.raises(elkhorn.InvalidArgumentError):
        device.run_all(jobs)
    assert device.stats.succeeded >= 2
    first, error, last = device.run_all(jobs, return_exceptions=True)
    assert_array_equal(first[0], rectified(image(1)))
    assert isinstance(error, elkhorn.InvalidArgumentError)
    assert_array_equal(last[0], np.maximum(image(2), image(3)))


@pytest.mark.any_results
def test_timing_is_ordered_on_the_monotonic_clock_with_an_event_for_each_run(package):
    before = time.monotonic()
    request = package.submit(image(items=3))
    request.result()
    timing = request.timing
    times = [before, timing.created, timing.submitted, timing.started, timing.completed]
    times.append(time.monotonic())
    assert times == sorted(times)
    runs = [event for event in timing.events if event.kind == "inference"]
    assert len(runs) == 3
    assert all(timing.started <= run.start <= run.end <= timing.completed for run in runs)


@pytest.mark.any_results
def test_many_requests_make_one_trace(package, tmp_path):
    requests = [package.submit(image(), tag='"quoted"') for _ in range(4)]
    futures.wait(requests, PATIENCE)
    elkhorn.write_trace(requests, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    runs = [event for event in events if event["name"] == "inference"]
    assert [run["args"] for run in runs] == [{"request": r.id, "tag": '"quoted"'} for r in requests]
    assert runs[0]["ts"] >= requests[0].timing.started * 1e6
    assert [event["ph"] for event in events].count("b") == 8
