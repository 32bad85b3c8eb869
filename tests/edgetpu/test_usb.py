"""The driver through libusb, on the scripted device. Each helper runs in a process of its own."""

import queue

import pytest

import elkhorn
from support import dwn1_writer as dwn1
from support.child import call_in_child
from support.edgetpu import compiled, failure_of, interrupted, noise, same
from support.scripted_usb import script

PORTS = "/sys/bus/usb/devices/2-"


def split_concat(device):
    return device.load(compiled("split_concat"), twin="ignored by real devices")


def try_to_open(uri="usb", options=()):
    return failure_of(lambda: elkhorn.open(uri, **dict(options)))


def find_devices():
    first, by_path = elkhorn.open("usb", exclusive=True), elkhorn.open(f"usb:{PORTS}3")
    opened = [first.uri, elkhorn.open("usb").uri, elkhorn.open().uri, by_path.uri]
    return [(i.uri, i.path) for i in elkhorn.devices() if i.kind == "usb"], opened


def test_devices_are_numbered_by_port_and_a_wildcard_moves_on(stick):
    listed, opened = stick.call(find_devices, COUNT=11)
    assert listed == [(f"usb:{i}", f"{PORTS}{i + 1}") for i in range(11)]
    assert opened == ["usb:0", "usb:1", "usb:1", "usb:2"]


def open_wrongly():
    return [try_to_open(uri) for uri in ("usb:1", f"usb:{PORTS}9", "usb:first", "usb:-1")]


def test_a_misspelt_uri_is_told_from_an_absent_device(stick):
    failures = stick.call(open_wrongly)
    assert [kind for kind, _ in failures] == ["DeviceNotFoundError"] * 2 + [
        "InvalidArgumentError"
    ] * 2
    assert all("usb:0" in message.partition("ttached")[2] for _, message in failures)


def test_a_busy_device_is_left_untouched(stick):
    kind, message = stick.call(try_to_open, FAULT="busy", START="running")
    assert kind == "DeviceBusyError" and "another process" in message
    assert stick.trace() == ["usb open application", "usb close"]


def test_being_denied_gives_the_udev_rules_for_both_ids(stick):
    kind, message = stick.call(try_to_open, FAULT="denied")
    assert kind == "DevicePermissionError"
    assert all(f'=="{part}"' in message for part in ("1a6e", "089a", "18d1", "9302"))


@pytest.mark.slow
def test_a_stick_that_does_not_reappear_is_explained(stick):
    kind, message = stick.call(try_to_open, START="bootloader", ENUMERATE_MS=1e6)
    assert kind == "DeviceLostError"
    assert "id changed" in message and "all of /dev/bus/usb" in message


def abandon_runs():
    with elkhorn.open("usb") as device:
        package = split_concat(device)
        inputs = noise(package)
        package.run(inputs)
        assert failure_of(lambda: package.run(inputs, timeout=0.2))[0] == "DeadlineExceededError"
        package.run(inputs)
        interrupted(lambda: package.run(inputs), 0.1)
        device.reset()


def test_deadlines_ctrl_c_and_reset_leave_the_port_alone(stick):
    stick.call(abandon_runs, COMPUTE_US=400_000)
    assert stick.trace("usb reset") == ["usb reset"]
    assert len(stick.trace("event 4")) == len(stick.trace("run "))


def watch_the_heat():
    with elkhorn.open("usb") as device:
        warnings, package = queue.Queue(), split_concat(device)
        device.on_thermal = warnings.put
        package.run(noise(package))
        device.selftest()
        return warnings.get(timeout=20), device.stats


def test_a_thermal_warning_and_the_statistics_come_from_the_chip(stick):
    warned, stats = stick.call(watch_the_heat, FAULT="thermal_warning", CELSIUS=88, SPEED="high")
    assert warned == stats.temperature == pytest.approx(88, abs=0.25)
    assert (stats.link_speed, stats.clock_level, stats.resets) == (480e6, "high", 0)
    assert "write64 0x4c0a8 0x00000000" in stick.trace()


def list_sticks():
    return [info.uri for info in elkhorn.devices() if info.kind == "usb"]


def test_at_most_127_sticks_are_listed(quirky_stick):
    listed = quirky_stick.call(list_sticks, env={"QUIRK_CROWD": "1"})
    assert listed == [f"usb:{number}" for number in range(127)]


def run_model(model):
    with elkhorn.open("usb") as device:
        package = device.load(model)
        try:
            package.run(noise(package))
        except elkhorn.DeviceFaultError as error:
            return str(error)


@pytest.mark.parametrize(("sticks", "fits"), [(7, True), (32, False)])
def test_a_stick_leaves_others_their_share_of_the_kernels_memory(
    quirky_stick, tmp_path, sticks, fits
):
    layers = [dwn1.Layer("x", z=8)], [dwn1.Layer("y", z=8)]
    executable = dwn1.Executable(*layers, parameters=bytes(6 << 20))
    (tmp_path / "script").write_text(script(executable))
    share = {"QUIRK_WRITE_POOL": str((16 << 20) // sticks)}
    environment = quirky_stick.environment(scripts=[tmp_path / "script"], env=share)
    failure = call_in_child(run_model, [dwn1.package([executable])], tmp_path, environment)
    # The scripted device knows nothing of this fault, after which its core is rightly reset.
    cut_short = [] if fits else ["hazard put to sleep with work unfinished or an event unread"]
    assert quirky_stick.trace("error") + quirky_stick.trace("hazard") == cut_short
    assert failure is None if fits else "usbfs_memory_mb" in failure


def open_and_close(options):
    elkhorn.open("usb", **options).close()


def test_reload_firmware_detaches_and_loads_it(stick):
    stick.call(open_and_close, {"reload_firmware": True})
    assert [line.split()[0] for line in stick.trace("detach") + stick.trace("firmware")] == [
        "detach",
        "firmware",
    ]


def test_debug_never_starts_the_cores_or_the_sensor(stick):
    stick.call(open_and_close, {"debug": True})
    assert set(stick.trace("write64 0x44018")) == {"write64 0x44018 0x00000002"}
    assert stick.trace("write32 0x1a0d0") == []


def run_at_low_power():
    with elkhorn.open("usb", performance="max") as device:
        package = split_concat(device)
        package.preference = "low_power"
        package.run(noise(package))


def test_a_preference_reaches_the_clock_register(stick):
    stick.call(run_at_low_power)
    clocks = [line.split()[2][2] for line in stick.trace("write32 0x1a318")]
    assert (clocks[0], clocks[-1]) == ("0", "f")


def run_with_read_queue(size):
    with elkhorn.open("usb", read_queue=size) as device:
        package = split_concat(device)
        return [list(outputs) for outputs in package.map([noise(package)] * 3)]


def test_the_read_queue_does_not_change_the_results(stick):
    one, many = (stick.call(run_with_read_queue, size, PACKING="ragged") for size in (1, 256))
    assert all(map(same, one, many))


def run_beside_a_faulty_stick():
    good, bad = (split_concat(elkhorn.open(f"usb:{i}")) for i in range(2))
    bad.transfer_timeout = 1
    hung = bad.submit(noise(bad))
    good.run(noise(good))
    return type(hung.exception()).__name__, good.device.stats.resets


def test_one_sticks_fault_does_not_touch_another(stick):
    outcome = stick.call(run_beside_a_faulty_stick, COUNT=2, FAULT="hang", FAULT_DEVICE=1)
    assert outcome == ("DeadlineExceededError", 0)


def open_with_absent_firmware():
    with pytest.raises(FileNotFoundError) as raised:
        elkhorn.open("usb", firmware="absent.bin")
    return str(raised.value)


def test_an_absent_firmware_file_is_a_file_not_found_error(stick):
    assert "absent.bin" in stick.call(open_with_absent_firmware, START="bootloader")
