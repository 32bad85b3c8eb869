"""Scenarios that kernel/run of the test data runs in its guest: see `make test-linux-usb`."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(os.environ["SHARED"], "kernel")))

import guest
from guest import Process, Stick, failure_of, in_process, scenario, wait_for
from scenarios import LARGE, SMALL, Model, expect, infer, reset_port

import elkhorn

guest.scenarios.clear()


def timed(action, *arguments):
    started = time.monotonic()
    return action(*arguments), time.monotonic() - started


def listed():
    return [info.path for info in elkhorn.devices() if info.kind == "usb"]


@scenario
def stick_comes_back_at_another_speed():
    stick = Stick(SMALL)
    with elkhorn.open("usb") as device:
        model = Model(device)
        for speed, bits_per_second in ("high", 480e6), ("super", 5e9):
            stick.unplug()
            wait_for(lambda: not device.healthy, "the loss to be noticed")
            stick = Stick(SMALL, START="bootloader", SPEED=speed)
            wait_for(lambda: device.healthy, "the recovery")
            model.verify()
            assert device.stats.link_speed == bits_per_second
            elkhorn.open("usb").close()
            expect(in_process(failure_of, infer), "DeviceBusyError", f"pid {os.getpid()}")


@scenario
def path_of_a_usb3_port_finds_its_stick_at_usb2_speed():
    Stick(SMALL, SPEED="high")
    infer("usb:/sys/bus/usb/devices/2-1")


@scenario
def reset_by_another_program_is_not_called_an_unplug():
    stick = Stick(SMALL, COMPUTE_US=1_500_000)
    with elkhorn.open("usb") as device:
        model, errors = Model(device), []
        threading.Timer(0.5, reset_port, (stick,)).start()
        expect(failure_of(model.run), "DeviceFaultError", "another program reset it")
        model.verify()
        device.on_error = errors.append
        reset_port(stick)
        wait_for(lambda: errors and device.healthy, "the idle stick's recovery")
        assert "another program reset it" in str(errors[0]), errors


@scenario
def another_program_resets_a_silent_stick():
    """The kernel holds the stick's lock for minutes, and every ioctl waits for it."""
    stick = Stick(SMALL, DEAD_STAYS=1)
    device = elkhorn.open("usb")
    model = Model(device)
    stick.arm("dead", 1)
    threading.Timer(1, Process, (reset_port, stick)).start()
    failures, running = timed(lambda: [failure_of(model.run) for _ in range(2)])
    expect(failures[0], "DeviceFaultError", "another program reset it")
    expect(failures[1], "DeviceLostError", "not come back")
    paths, listing = timed(in_process, listed)
    _, closing = timed(device.close)
    assert paths == [str(stick.folder)]
    assert running < 9 and listing < 3 and closing < 3, (running, listing, closing)
    guest.ask_host("unplug")


@scenario
def silent_stick_is_refused_at_open():
    stick = Stick(SMALL, DEAD_STAYS=1)
    stick.arm("dead")
    failure, seconds = timed(failure_of, infer)
    expect(failure, "DeviceLostError", "Replug")
    assert seconds < 10 and in_process(listed) == [str(stick.folder)], seconds


@scenario
def rival_does_not_get_a_stick_that_is_replugged():
    stick = Stick(SMALL)
    with elkhorn.open("usb") as device:
        model = Model(device)

        def rival():
            while failure_of(lambda: held.append(elkhorn.open(stick.uri))):
                time.sleep(0.1)
            signal.pause()

        held = []
        Process(rival)
        for _ in range(3):
            stick.arm("unplug", 1, 200)
            expect(failure_of(model.run), "DeviceLostError")
            wait_for(lambda: device.healthy, "the recovery")
            model.run()


@scenario
def child_forked_during_a_recovery_opens_another_stick():
    first, second = Stick(SMALL), Stick(SMALL, port=2)
    with elkhorn.open(first.uri):
        first.arm("unplug", 0, 300)
        for runs in range(6):
            in_process(lambda: elkhorn.open(second.uri).close())
            time.sleep(0.1 * runs)


@scenario
def too_little_usbfs_memory_is_refused_before_a_run_starts_and_can_be_raised():
    stick = Stick(LARGE)
    guest.USBFS_MEMORY.write_text("2")
    with elkhorn.open("usb") as device:
        model = Model(device, LARGE)
        expect(failure_of(model.run), "DeviceFaultError", "usbfs_memory_mb")
        assert not stick.trace("message")
        guest.USBFS_MEMORY.write_text("16")
        model.verify()


@scenario
def pool_loads_firmware_into_all_its_sticks():
    sticks = [Stick(SMALL, port=port, START="bootloader") for port in (1, 2, 3)]
    with elkhorn.open("pool") as pool:
        assert [info.path for info in pool.members] == [str(stick.folder) for stick in sticks]
        Model(pool).verify()
    assert all(len(stick.trace("firmware")) == 1 for stick in sticks)


if __name__ == "__main__":
    guest.main()
