"""Statistics, watchdogs, resets and self-tests."""

import concurrent.futures as futures
import queue

import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.small_models import image, laborious, labour, rectified, rectifier
from support.waiting import PATIENCE, wait_until

USES = {
    "reset": lambda device, package: device.reset(),
    "selftest": lambda device, package: device.selftest(),
    "preference": lambda device, package: setattr(package, "preference", "sustained"),
    "watchdog": lambda device, package: setattr(package, "execution_timeout", 5),
    "realtime": lambda device, package: setattr(device, "realtime", True),
    "raw_layout": lambda device, package: package.bind(raw=True),
}


@pytest.mark.parametrize("capability", USES)
def test_a_device_does_what_it_offers_and_refuses_the_rest(device, package, capability):
    if capability in device.capabilities:
        USES[capability](device, package)
    else:
        with pytest.raises(elkhorn.UnsupportedError):
            USES[capability](device, package)
    assert_array_equal(package.run(image())[0], rectified(image()))
    assert device.healthy


@pytest.mark.any_results
def test_statistics_count_each_outcome_and_the_queue(target, device, package):
    assert device.stats.latency_p50 is None
    requests = [package.submit(image()) for _ in range(9)]
    futures.wait(requests, PATIENCE)
    latencies = sorted(request.timing.completed - request.timing.submitted for request in requests)
    assert device.stats.latency_p50 == pytest.approx(latencies[4], rel=0.04)
    assert device.stats.latency_p99 == pytest.approx(latencies[8], rel=0.04)
    with target.occupied(device) as blockers:
        package.submit(image()).cancel()
        package.submit(image(), timeout=0).exception()
        package.submit(image())
        stats = device.stats
    assert (stats.succeeded, stats.cancelled, stats.expired, stats.failed) == (9, 1, 1, 0)
    assert (stats.queued, stats.active) == (1, len(blockers))
    assert 0 < stats.utilisation <= 1
    assert (stats.temperature is not None) == ("temperature" in device.capabilities)


def test_a_reset_keeps_packages_and_forgets_their_parameters(needs, target, device, package):
    needs("reset")
    package.run(image())
    package.run(image())
    before = device.stats
    device.reset()
    assert_array_equal(package.run(image())[0], rectified(image()))
    assert device.stats.resets > before.resets
    assert device.stats.parameter_uploads - before.parameter_uploads == target.compiled


@pytest.mark.any_results
def test_a_reset_waits_for_the_work_on_the_hardware(needs, target, device):
    needs("reset")
    with futures.ThreadPoolExecutor(1) as thread:
        with target.occupied(device):
            resetting = thread.submit(device.reset)
            assert not futures.wait([resetting], 0.05).done
        resetting.result(PATIENCE)


def test_an_expired_watchdog_names_its_stage_and_passes_on_the_context(needs, target, device):
    needs("watchdog")
    slow, contexts = target.load(device, laborious(layers=200)), queue.Queue()
    slow.context, device.on_watchdog = "front door", contexts.put
    slow.execution_timeout = 0.001
    assert (slow.execution_timeout, slow.transfer_timeout) == (0.001, None)
    with pytest.raises(elkhorn.DeadlineExceededError, match="execution watchdog expired"):
        slow.run(labour())
    assert contexts.get(timeout=PATIENCE) == "front door"
    slow.execution_timeout = None
    slow.run(labour())


@pytest.fixture
def wrong_answer(needs, package):
    needs("selftest")
    answer = rectified(image())
    answer.flat[5] ^= 2
    return answer


def test_a_wrong_known_answer_fails_the_selftest(device, package, wrong_answer):
    errors = queue.Queue()
    device.on_error = errors.put
    package.add_known_answer(image(), wrong_answer, tolerance=2)
    device.selftest()
    package.add_known_answer(image(), wrong_answer, tolerance=1)
    with pytest.raises(elkhorn.DeviceFaultError, match="element 5 of output 'positive'"):
        device.selftest()
    assert not device.healthy
    assert isinstance(errors.get(timeout=PATIENCE), elkhorn.DeviceFaultError)
    package.close()
    device.selftest()
    assert device.healthy


@pytest.mark.any_results
def test_the_policy_can_test_on_load(target, device, package, wrong_answer):
    package.add_known_answer(image(), wrong_answer)
    assert device.selftest_policy == "never"
    target.load(device, rectifier())
    device.selftest_policy = "on_load"
    with pytest.raises(elkhorn.DeviceFaultError):
        target.load(device, rectifier())
    assert device.packages == [package]


def test_the_policy_can_test_before_every_request_but_an_exempt_one(device, package, wrong_answer):
    package.add_known_answer(image(), rectified(image()))
    device.selftest_policy = "every_request"
    assert len(list(package.map([image()] * 5))) == 5
    package.add_known_answer(image(), wrong_answer)
    with pytest.raises(elkhorn.DeviceFaultError, match="self-test"):
        package.run(image())
    package.selftest_enabled = False
    assert_array_equal(package.run(image())[0], rectified(image()))


@pytest.mark.any_results
def test_the_policy_can_test_at_an_interval(device, package, wrong_answer):
    package.add_known_answer(image(), wrong_answer)
    device.selftest_policy = 0.01
    wait_until(lambda: not device.healthy)
    package.selftest_enabled = False
    wait_until(lambda: device.healthy)
    assert device.selftest_policy == 0.01
