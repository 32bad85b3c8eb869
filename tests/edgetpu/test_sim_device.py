"""The Edge TPU backend on `sim`: caching, clocks, overlap, faults and recovery."""

import itertools
import queue
import time
from concurrent import futures

import numpy as np
import pytest

import elkhorn
from elkhorn.sim import Simulator
from support.dwn1_writer import Executable, Layer, compile_twin, package, receive
from support.edgetpu import compiled, noise, same, transposer
from support.waiting import wait_until

TWIN = transposer((1, 6, 5, 3), "int8")
[X] = np.random.default_rng(0).integers(-128, 128, (1, 1, 6, 5, 3), np.int8)
ANSWER = [X.transpose(0, 2, 1, 3)]


def load(device, **fields):
    return device.load(compile_twin(TWIN, **fields), twin=TWIN)


def uploads_for(sim, packages):
    before = sim.device.stats.parameter_uploads
    for loaded in packages:
        loaded.run(noise(loaded))
    return sim.device.stats.parameter_uploads - before


def test_parameters_are_uploaded_only_when_they_are_not_resident(sim):
    a, with_a, b = load(sim, token=1), load(sim, token=1, writes=receive(1)), load(sim, token=2)
    alone = sim.load(package([Executable([Layer("x")], [Layer("y")])]), pattern_outputs=True)
    assert uploads_for(sim, [a, a, a]) == 1
    assert uploads_for(sim, [with_a, a, with_a, a]) == 1
    assert uploads_for(sim, [b, a, with_a, b]) == 4
    assert uploads_for(sim, [b, alone, b]) == 1
    sim.device.reset()
    assert uploads_for(sim, [b, b]) == 1
    assert sim.device.stats.resets == 1


@pytest.mark.parametrize(
    ("performance", "levels"),
    [("max", ["max", "high", "low"]), ("medium", ["medium", "medium", "low"])],
)
def test_preference_lowers_the_clock_but_never_raises_it(performance, levels):
    with elkhorn.open("sim:51", performance=performance) as device:
        loaded = load(device)
        for loaded.preference, level in zip(
            ("fast", "sustained", "low_power"), levels, strict=True
        ):
            assert same(loaded.run(X), ANSWER)
            assert device.stats.clock_level == level


def test_a_device_opened_for_debugging_loads_but_does_not_run():
    with elkhorn.open("sim:52", debug=True) as device:
        device.selftest()
        with pytest.raises(elkhorn.UnsupportedError, match="halted"):
            load(device).run(X)


def test_numbered_devices_are_separate_and_never_listed():
    with Simulator() as first, Simulator() as second:
        first.inject("stall")
        assert same(load(second).run(X), ANSWER)
        with pytest.raises(elkhorn.DeviceFaultError):
            load(elkhorn.open(first.uri)).run(X)
        assert "sim" not in [info.kind for info in elkhorn.devices()]


def test_the_timing_model_sets_the_least_time(monkeypatch):
    monkeypatch.setenv("ELKHORN_SIM_COMPUTE_US", "20000")
    monkeypatch.setenv("ELKHORN_SIM_BYTES_PER_S", "1000000")
    with Simulator(turnaround=0.005) as sim:
        assert (sim.compute, sim.turnaround, sim.bandwidth) == (0.02, 0.005, 1e6)
        request = load(sim, parameter_bytes=40_000).submit(X)
        request.result()
    upload, inference = request.timing.events
    assert upload.end - upload.start >= 0.045
    assert inference.end - inference.start >= 0.025
    assert inference.step.kind == "accelerator"


def test_bad_settings_are_refused(sim, monkeypatch):
    with pytest.raises(elkhorn.InvalidArgumentError, match="an hour"):
        sim.compute = 3601
    with pytest.raises(elkhorn.InvalidArgumentError, match="'hang', 'spin'"):
        sim.inject("fire")
    with pytest.raises(elkhorn.UnsupportedError, match="cpu is not a simulated device"):
        Simulator(elkhorn.open("cpu"))
    with pytest.raises(elkhorn.InvalidArgumentError, match="misspelt"):
        elkhorn.open("sim:one")
    with pytest.raises(elkhorn.InvalidArgumentError, match="from 1 to 256, not 257"):
        elkhorn.open("sim:53", read_queue=257)
    monkeypatch.setenv("ELKHORN_SIM_COMPUTE_US", "1.5")
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"COMPUTE_US must be a whole.*'1\.5'"):
        Simulator()
    sim.close()
    with pytest.raises(elkhorn.ClosedError):
        sim.replug()


def test_an_urgent_request_gets_in_between_the_items_of_a_batch(sim):
    sim.compute = 0.02
    loaded = load(sim)
    batch = loaded.submit(np.repeat(X, 500, axis=0), timeout=30)
    assert same(loaded.run(X, priority=1), ANSWER)
    assert not batch.done()
    sim.compute = 0
    assert same(batch.result(), [np.repeat(ANSWER[0], 500, axis=0)])


def test_a_deadline_releases_the_caller_while_the_run_finishes_undisturbed(sim):
    loaded = load(sim)
    loaded.run(X)
    sim.compute = 1
    out, started = np.zeros_like(ANSWER[0], order="C"), time.monotonic()
    with pytest.raises(elkhorn.DeadlineExceededError):
        loaded.run(X, timeout=0.2, out=out)
    assert time.monotonic() - started < 1
    sim.compute = 0
    assert same(loaded.run(X), ANSWER)
    assert time.monotonic() - started >= 1
    assert not out.any()
    assert (sim.device.stats.resets, sim.device.stats.parameter_uploads) == (0, 1)


@pytest.mark.parametrize("submits", [False, True])
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("hang", elkhorn.DeadlineExceededError, "transfer watchdog.*sending instructions"),
        ("spin", elkhorn.DeadlineExceededError, "execution watchdog.*waiting for outputs"),
        ("short", elkhorn.DeadlineExceededError, "transfer watchdog.*receiving outputs"),
        ("stall", elkhorn.DeviceFaultError, "sending instructions.*stalled"),
        ("fatal", elkhorn.DeviceFaultError, "sending instructions.*register parity"),
        ("thermal_shutdown", elkhorn.DeviceFaultError, "sending instructions.*overheated"),
    ],
)
def test_a_fault_fails_one_request_and_the_package_works_again(sim, submits, fault, error, message):
    loaded, errors = load(sim), queue.Queue()
    sim.device.on_error = errors.put
    sim.inject(fault, after=1)
    assert same(loaded.run(X), ANSWER)
    setattr(loaded, "execution_timeout" if fault == "spin" else "transfer_timeout", 0.05)
    with pytest.raises(error, match=message):
        loaded.submit(X).result() if submits else loaded.run(X)
    loaded.execution_timeout = None
    assert same(loaded.run(X), ANSWER)
    assert isinstance(errors.get(timeout=20), error)
    stats = sim.device.stats
    assert (stats.resets, stats.parameter_uploads, sim.device.healthy) == (1, 2, True)


def test_requests_behind_a_fault_succeed(sim):
    loaded = load(sim)
    sim.inject("stall", after=2)
    requests = [loaded.submit(X) for _ in range(6)]
    assert [request.exception() is None for request in requests] == [1, 1, 0, 1, 1, 1]


def test_resets_back_off_while_faults_repeat(sim):
    loaded, started = load(sim), time.monotonic()
    for _ in range(7):
        sim.inject("stall")
        with pytest.raises(elkhorn.DeviceFaultError):
            loaded.run(X)
    assert time.monotonic() - started >= 0.005 * (2**5 - 1)


@pytest.mark.parametrize(("fault", "message"), [("unplug", "unplugged"), ("dead", "no longer")])
def test_a_lost_device_works_again_once_it_is_replugged(sim, fault, message):
    loaded = load(sim)
    loaded.transfer_timeout = 0.05
    sim.inject(fault)
    with pytest.raises(elkhorn.DeviceLostError, match=message) as raised:
        loaded.run(X)
    assert "while sending instructions" in str(raised.value)
    assert not sim.device.healthy
    waiting = loaded.submit(X)
    sim.replug()
    assert same(waiting.result(), ANSWER)
    assert sim.device.healthy


def test_a_replug_while_idle_is_noticed_and_mended_with_no_request(sim):
    sim.replug()
    wait_until(lambda: sim.device.stats.resets == 1)
    assert same(load(sim).run(X), ANSWER)


def test_a_corrupt_byte_is_the_one_that_was_asked_for(sim):
    loaded = load(sim)
    sim.inject("corrupt", offset=47)
    assert list(np.flatnonzero(loaded.run(X)[0] != ANSWER[0])) == [47]
    assert same(loaded.run(X), ANSWER)


@pytest.mark.parametrize("after", [0, 1])
def test_a_thermal_warning_brings_the_temperature_and_fails_nothing(sim, after):
    warnings, loaded = queue.Queue(), load(sim)
    sim.device.on_thermal = warnings.put
    sim.temperature = 97
    sim.inject("thermal_warning", after=after)
    for _ in range(2 * after):
        assert same(loaded.run(X), ANSWER)
    assert warnings.get(timeout=20) == pytest.approx(97, abs=0.25)
    assert sim.device.healthy


def test_no_reading_is_unknown_and_an_impossible_one_is_a_fault(sim):
    errors = queue.Queue()
    sim.device.on_error = errors.put
    assert sim.device.stats.temperature == pytest.approx(45, abs=0.25)
    sim.temperature = None
    assert sim.device.stats.temperature is None and sim.device.healthy
    sim.temperature = 160
    assert sim.device.stats.temperature is None and not sim.device.healthy
    assert "impossible temperature" in str(errors.get(timeout=20))
    sim.temperature = 60
    wait_until(lambda: sim.device.healthy)


def test_the_selftest_finds_a_stuck_register(sim):
    sim.device.selftest()
    sim.inject("stuck_register")
    with pytest.raises(elkhorn.DeviceFaultError, match="stayed at 0xb instead of 0xa"):
        sim.device.selftest()
    sim.device.reset()
    sim.device.selftest()


def test_one_requests_host_steps_overlap_the_next_ones_inference(sim):
    sim.compute = 0.02
    loaded = sim.load(compiled("yolov8n_full_integer_quant"), pattern_outputs=True)
    inputs = noise(loaded)
    requests = [loaded.submit(inputs, copy=False) for _ in range(8)]
    futures.wait(requests)
    pairs = itertools.pairwise(request.timing for request in requests)
    assert any(later.events[-1].start < earlier.completed for earlier, later in pairs)
