"""Faults of the scripted stick, with the quirks of real ones. Each helper has its own process."""

import time

import pytest

import elkhorn
from support import dwn1_writer as dwn1
from support.edgetpu import compiled, failure_of, interrupted, noise, timed
from support.scripted_usb import script
from support.waiting import wait_until

SLEEP, WAKE = "write32 0x1907c 0x0000000f", "write64 0x44018 0x00000001"
LIBUSB_ERROR, LIBUSB_STALL, LIBUSB_NO_DEVICE, LIBUSB_OVERFLOW = 1, 4, 5, 6


@pytest.fixture
def stick(quirky_stick):
    return quirky_stick


def split_concat(**options):
    device = elkhorn.open("usb", **options)
    return device, device.load(compiled("split_concat"))


def run(package):
    return package.run(noise(package))


def steps(stick, *wanted):
    return [line for line in stick.trace() if line in wanted]


def meet_fault(runs_again):
    """With default settings. Gives the error, and the seconds until all was over."""
    device, package = split_concat()
    with device:
        started = time.monotonic()
        failure = failure_of(lambda: run(package))
        if runs_again:
            run(package)
        assert device.healthy == runs_again
    return *failure, time.monotonic() - started


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("hang", "DeadlineExceededError", "while sending parameters"),
        ("stall", "DeviceFaultError", "while sending parameters: a USB endpoint stalled"),
        ("short", "DeadlineExceededError", "while receiving outputs"),
        ("fatal", "DeviceFaultError", "register parity"),
        ("thermal_shutdown", "DeviceFaultError", "overheated"),
    ],
)
def test_a_fault_is_named_and_mended_by_draining_and_restarting(stick, fault, error, message):
    kind, text, seconds = stick.call(meet_fault, True, FAULT=fault)
    assert kind == error and message in text and " while " in text
    assert seconds < 10
    assert stick.trace("usb reset") == ["usb reset"]
    assert stick.trace("usb claim") == ["usb claim"]
    assert len(stick.trace("run split_concat/caching")) == 2
    trace = stick.trace()
    before_restart = trace[trace.index("usb clear-halt 81") : trace.index(SLEEP)]
    assert {"usb read 81", "usb read 82"} <= set(before_restart)


def fail_twice():
    _, package = split_concat()
    failures = [failure_of(lambda: run(package))[0] for _ in range(2)]
    run(package)
    return failures


def test_the_port_is_reset_only_when_a_restart_has_not_helped_and_the_core_sleeps(stick):
    failures = stick.call(fail_twice, FAULT="stall", env={"QUIRK_KEEP_STALLS": "1"})
    assert failures == ["DeviceFaultError"] * 2
    opening, first, second = ["usb reset", WAKE], [SLEEP, WAKE], [SLEEP, WAKE, SLEEP]
    wanted = [*opening, *first, *second, "usb reset", WAKE]
    assert steps(stick, "usb reset", SLEEP, WAKE)[: len(wanted)] == wanted


@pytest.mark.parametrize("fault", ["unplug", "dead"])
def test_a_lost_stick_is_an_error_within_ten_seconds(stick, fault):
    kind, text, seconds = stick.call(meet_fault, False, FAULT=fault)
    assert kind == "DeviceLostError" and "while sending" in text
    assert seconds < 10


def test_a_replugged_stick_gets_firmware_and_parameters_again(stick):
    kind, _, seconds = stick.call(meet_fault, True, FAULT="unplug", REPLUG_MS=300)
    assert kind == "DeviceLostError" and seconds < 10
    assert len(stick.trace("firmware")) == 1


def queue_on_a_lost_stick():
    _, package = split_concat()
    package.transfer_timeout = 0.1
    failure_of(lambda: run(package))
    requests = [package.submit(noise(package)) for _ in range(40)]
    return timed(lambda: [failure_of(request.result) for request in requests])


@pytest.mark.parametrize("fault", ["unplug", "dead"])
def test_a_queue_stops_waiting_for_a_lost_stick_which_is_never_reset(stick, fault):
    failures, seconds = stick.call(queue_on_a_lost_stick, FAULT=fault)
    assert all(kind == "DeviceLostError" and "not come back" in text for kind, text in failures)
    assert seconds < 10
    assert stick.trace("usb reset") == ["usb reset"]


def test_a_silent_stick_is_not_said_to_be_in_a_reset(stick):
    # With looks of 0.7 s, one is under way when the requests stop waiting.
    failures, _ = stick.call(queue_on_a_lost_stick, FAULT="dead", env={"QUIRK_LATE_MS": "300"})
    assert all("does not answer. Replug it" in text for _, text in failures)


def fail_to_open():
    return timed(lambda: failure_of(split_concat))


def test_a_stick_that_is_silent_from_the_start_is_not_reset(stick):
    (kind, message), _ = stick.call(fail_to_open, FAULT="dead", FAULT_TRANSFERS=0)
    assert kind == "DeviceLostError" and "Replug" in message
    assert stick.trace("usb reset") == []


def run_once():
    device, package = split_concat()
    with device:
        run(package)
        return device.stats.resets


@pytest.mark.parametrize("start", ["application", "bootloader"])
def test_a_stick_has_time_to_answer_after_each_reset(stick, start):
    assert stick.call(run_once, START=start, env={"QUIRK_SILENT_MS": "900"}) == 0


def test_a_stick_that_never_answers_after_its_reset_is_given_up_on(stick):
    (kind, message), seconds = stick.call(fail_to_open, env={"QUIRK_SILENT_MS": "100000"})
    assert kind == "DeviceLostError" and "since its reset" in message
    assert 2 <= seconds < 10


def wait_out_a_slow_return():
    device, package = split_concat()
    failure_of(lambda: run(package))
    failure, seconds = timed(lambda: failure_of(lambda: run(package)))
    wait_until(lambda: device.healthy)
    run(package)
    return failure[0], seconds


def test_the_driver_waits_longer_for_a_stick_than_its_requests_do(stick):
    settings = {"FAULT": "unplug", "REPLUG_MS": 0, "ENUMERATE_MS": 9000}
    kind, seconds = stick.call(wait_out_a_slow_return, **settings)
    assert kind == "DeviceLostError" and seconds < 8
    assert len(stick.trace("firmware")) == 1


def interrupt_opening_and_open_again():
    _, seconds = timed(lambda: interrupted(split_concat))
    wait_until(lambda: any(info.kind == "usb" for info in elkhorn.devices()))
    return seconds, run_once()


def test_ctrl_c_ends_the_wait_for_a_stick_and_leaves_it_free(stick):
    seconds, _ = stick.call(interrupt_opening_and_open_again, START="bootloader", ENUMERATE_MS=3000)
    assert seconds < 2.5


def use_through_a_slow_reset():
    device, package = split_concat()
    failure_of(lambda: run(package))
    failure, waited = timed(lambda: failure_of(lambda: run(package)))
    _, rest = timed(lambda: (failure_of(device.reset), device.stats, device.close()))
    return failure, waited, rest


def test_nobody_waits_for_a_reset_that_takes_a_minute(stick):
    settings = {"FAULT": "unplug", "REPLUG_MS": 0, "env": {"QUIRK_SLOW_RESET": "2"}}
    (kind, message), waited, rest = stick.call(use_through_a_slow_reset, **settings)
    assert kind == "DeviceLostError" and "still under way" in message
    assert waited < 8 and rest < 4


@pytest.mark.parametrize("status", [LIBUSB_ERROR, LIBUSB_STALL, LIBUSB_OVERFLOW])
def test_errors_on_the_alarm_endpoint_fail_nothing(stick, status):
    assert stick.call(run_once, COMPUTE_US=250_000, env={"QUIRK_ALARM_STATUS": str(status)}) == 0


def wait_for_an_error():
    return failure_of(lambda: run(split_concat()[1]))


def test_transfers_that_end_as_if_unplugged_from_a_stick_that_answers_mean_a_reset(stick):
    gone = {"QUIRK_ALARM_STATUS": str(LIBUSB_NO_DEVICE)}
    kind, message = stick.call(wait_for_an_error, FAULT="hang", env=gone)
    assert kind == "DeviceFaultError" and "another program reset it" in message


def test_a_shutdown_alarm_that_the_chip_does_not_confirm_fails_nothing(stick):
    assert stick.call(run_once, FAULT="thermal_warning", env={"QUIRK_ALARM": "2"}) == 0
    assert "write64 0x4c078 0x00000000" in stick.trace()


def run_reset_and_run(model):
    with elkhorn.open("usb") as device:
        package = device.load(model)
        run(package)
        device.reset()
        run(package)


@pytest.mark.parametrize(
    ("scratch", "between"), [(0, [SLEEP]), (64, [SLEEP, WAKE, SLEEP, "usb reset"])]
)
def test_after_a_model_with_scratch_a_restart_resets_the_idle_port_too(
    stick, tmp_path, scratch, between
):
    executable = dwn1.Executable([dwn1.Layer("x", z=8)], [dwn1.Layer("y", z=8)], scratch=scratch)
    (tmp_path / "script").write_text(script(executable))
    stick.call(run_reset_and_run, dwn1.package([executable]), scripts=[tmp_path / "script"])
    assert steps(stick, "usb reset", SLEEP, WAKE) == ["usb reset", WAKE, *between, WAKE, SLEEP]


def close_after_a_fault_and_open_again(pause):
    device, package = split_concat()
    package.transfer_timeout = 0.01
    time.sleep(pause)
    failure_of(lambda: run(package))
    device.close()
    elkhorn.open("usb").close()


@pytest.mark.parametrize("pause", [0, 0.3], ids=["before the recovery", "during it"])
def test_a_close_leaves_no_stuck_stick_for_the_next_open_to_reset(stick, pause):
    stick.call(close_after_a_fault_and_open_again, pause, FAULT="hang")
    trace = steps(stick, "usb reset", SLEEP, WAKE)
    assert trace[trace.index("usb reset", 1) - 1] == SLEEP
