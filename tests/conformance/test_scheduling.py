"""Latency tolerance, real-time mode, preferences and settings. tests/c/runtime has exact times."""

import pytest

import elkhorn
from support.small_models import image, laborious, labour, rectifier


@pytest.fixture
def slow(target, device):
    return target.load(device, laborious())


@pytest.mark.any_results
def test_a_request_over_the_latency_tolerance_is_refused_at_once(device, slow):
    slow.run(labour(8))
    slow.latency_tolerance = 0.5
    with pytest.raises(elkhorn.DeadlineExceededError, match="latency tolerance is 500"):
        slow.submit(labour(65536))
    assert (device.stats.refused, slow.latency_tolerance) == (1, 0.5)
    slow.run(labour())
    slow.latency_tolerance = None
    assert slow.latency_tolerance is None


@pytest.mark.any_results
def test_the_work_ahead_counts_against_the_tolerance_unless_it_is_less_urgent(
    target, device, package, slow
):
    sample = slow.submit(labour(8))
    sample.result()
    backlog_item = (sample.timing.completed - sample.timing.started) / 8 * 65536
    package.run(image())
    with target.occupied(device):
        backlog = [slow.submit(labour(65536), copy=False) for _ in range(200)]
        package.latency_tolerance = 50 * backlog_item
        with pytest.raises(elkhorn.DeadlineExceededError):
            package.submit(image())
        urgent = package.submit(image(), priority=1)
        assert all(request.cancel() for request in backlog)
    urgent.result()


@pytest.mark.any_results
def test_estimates_follow_a_changed_clock_or_link(device, package):
    package.latency_tolerance = 5
    device.update_settings(clock_hz=1e-3, bandwidth=1e-3)
    with pytest.raises(elkhorn.DeadlineExceededError):
        package.run(image())
    device.update_settings(clock_hz=5e8, bandwidth=3e8)
    package.run(image())
    with pytest.raises(elkhorn.InvalidArgumentError, match="clock_hz"):
        device.update_settings(clock_hz=-1)


@pytest.mark.parametrize(
    ("max_execution", "tolerance", "culprit"),
    [(0, 0, "max_execution"), (0.11, 0, "max_execution"), (0.06, 0.05, "tolerance")],
)
def test_timing_must_fit_in_the_period(package, max_execution, tolerance, culprit):
    with pytest.raises(elkhorn.InvalidArgumentError, match=culprit):
        package.set_timing(fps=10, max_execution=max_execution, tolerance=tolerance)


@pytest.mark.any_results
def test_real_time_mode_refuses_what_would_make_a_periodic_package_late(
    needs, target, device, package
):
    needs("realtime")
    rival = target.load(device, rectifier())
    package.set_timing(fps=1 / 100, max_execution=60, tolerance=40)
    rival.set_timing(fps=1 / 1000, max_execution=150)
    package.run(image())
    rival.run(image())
    device.realtime = True
    with pytest.raises(elkhorn.DeadlineExceededError, match="periodic package is due"):
        rival.run(image())
    rival.set_timing(fps=1 / 1000, max_execution=110)
    rival.run(image())
    assert device.realtime


@pytest.mark.any_results
def test_the_most_demanding_package_decides_the_clock_or_the_threads(needs, target, device):
    needs("preference")
    device.close()
    with target.open(threads=3, performance="high") as device:
        first, second = (target.load(device, rectifier()) for _ in range(2))

        def level():
            first.run(image())
            return device.stats.clock_level or device.stats.threads

        first.preference = "low_power"
        assert level() in ("high", 3)
        second.close()
        assert level() in ("low", 1) and first.preference == "low_power"
        first.preference = "fast"
        assert level() in ("high", 3)
        with pytest.raises(elkhorn.InvalidArgumentError, match="'sustained'"):
            first.preference = "turbo"
