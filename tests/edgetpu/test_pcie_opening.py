"""Finding and claiming the scripted PCIe module. Each helper runs in a process of its own."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import pytest

import elkhorn
from elkhorn.cli._doctor_checks import examine
from elkhorn.cli._doctor_host import Host
from support.edgetpu import compiled, failure_of, interrupted, noise, timed
from support.scripted_pcie import set_attribute, stand_in, trace_so_far, traced
from support.waiting import wait_until

NODE = "/dev/apex_0"


def try_to_open(uri="pci:0", attributes=()):
    for name, value in attributes:
        set_attribute(name, value)
    return failure_of(lambda: elkhorn.open(uri))


def add_modules(numbers):
    for number in numbers:
        stand_in(f"/sys/class/apex/apex_{number}").mkdir()
        stand_in(f"/dev/apex_{number}").hardlink_to(stand_in(NODE))


def find_devices():
    add_modules([10, 2])
    stand_in("/sys/class/apex/apex_1").mkdir()  # with no node
    stand_in("/sys/class/apex/apex_3").mkdir()
    stand_in("/dev/apex_3").touch()  # not a character device
    listed = [(info.uri, info.path) for info in elkhorn.devices() if info.kind == "pci"]
    assert traced(elkhorn.devices) == []
    handles = [elkhorn.open(uri) for uri in (None, "pci", "pci:0", f"pci:{NODE}")]
    add_modules(range(11, 320))
    return listed, {h.uri for h in handles}, sum(i.kind == "pci" for i in elkhorn.devices())


def test_modules_are_numbered_by_node_and_share_one_claim(module):
    listed, opened, most = module.call(find_devices)
    assert listed == [("pci:0", NODE), ("pci:1", "/dev/apex_2"), ("pci:2", "/dev/apex_10")]
    assert (opened, most) == ({"pci:0"}, 3 + len(range(11, 256)))
    assert module.trace("# open") == ["# open"]


def open_renamed_node():
    """As after `docker run --device /dev/apex_1:/dev/apex_0`, with the host's apex_0 in use."""
    shutil.copytree(stand_in("/sys/class/apex/apex_0"), other := stand_in("/sys/class/apex/apex_1"))
    (other / "dev").write_text("120:1\n")
    (other / "temp").write_text("61500\n")
    set_attribute("is_device_owned", 1)
    with elkhorn.open("pci") as device:
        temperature = device.stats.temperature
    return temperature, [finding.status for finding in examine(Host(stand_in("/")), None)]


def test_a_renamed_node_has_its_own_modules_owner_and_temperature(module):
    temperature, findings = module.call(open_renamed_node, env={"QUIRK_MINOR": "1"})
    assert temperature == 61.5 and "problem" not in findings


def list_node_with_a_new_number():
    stand_in(NODE).rename(stand_in("/dev/apex_5"))
    return [info.path for info in elkhorn.devices() if info.kind == "pci"]


def test_a_node_is_listed_under_a_number_that_the_host_has_not(module):
    assert module.call(list_node_with_a_new_number) == ["/dev/apex_5"]


def open_at_default_clock():
    with elkhorn.open("pci") as device, elkhorn.open("pci", performance="max"):
        return device.stats.clock_level


def test_a_module_runs_at_full_speed_by_default(module):
    assert module.call(open_at_default_clock) == "max"
    assert module.trace("performance") == ["performance 3"]


def open_slowly():
    return timed(try_to_open), timed(lambda: interrupted(lambda: elkhorn.open("pci")))


def test_opening_does_not_wait_for_a_kernel_that_takes_38_seconds(module):
    ((kind, message), seconds), (_, until_ctrl_c) = module.call(
        open_slowly, env={"QUIRK_SLOW": "open"}
    )
    assert kind == "DeviceLostError" and "resetting it for 5 s" in message
    assert seconds < 15 and until_ctrl_c < 2


def open_wrongly():
    failures = [try_to_open(uri) for uri in ("pci:1", "pci:/dev/apex_7", "pci:apex", "pci:-1")]
    stand_in(NODE).unlink()
    return failures, try_to_open()


def test_a_misspelt_uri_is_told_from_an_absent_module_and_a_missing_node(module):
    failures, in_container = module.call(open_wrongly)
    kinds = ["DeviceNotFoundError"] * 2 + ["InvalidArgumentError"] * 2
    assert [kind for kind, _ in failures] == kinds
    assert all("Attached: pci:0" in message for _, message in failures)
    assert in_container[0] == "DeviceNotFoundError" and "container" in in_container[1]


@pytest.mark.parametrize(
    ("fault", "attributes", "error", "parts"),
    [
        ("absent", {}, "DeviceNotFoundError", [f"errno {errno.ENOENT}", "gasket"]),
        ("busy", {}, "DeviceBusyError", ["process 4242"]),
        ("denied", {}, "DevicePermissionError", [f"errno {errno.EACCES}", 'GROUP="apex"']),
        ("busy", {"is_device_owned": 0}, "DevicePermissionError", ["errno 1)", "--device"]),
        # The kernel would let root in, as the scripted device does here.
        ("", {"is_device_owned": 1, "device_owner": 77}, "DeviceBusyError", ["process 77"]),
    ],
)
def test_a_refusal_is_typed_explained_and_harmless(module, fault, attributes, error, parts):
    kind, message = module.call(try_to_open, "pci:0", list(attributes.items()), FAULT=fault)
    assert kind == error and all(part in message for part in [NODE, *parts]), message
    assert module.trace() == []


def open_beside_a_lock():
    with stand_in(NODE).open() as node:
        fcntl.flock(node, fcntl.LOCK_EX)
        return try_to_open()


def test_losing_a_race_for_the_module_writes_nothing_to_it(module):
    kind, message = module.call(open_beside_a_lock)
    assert kind == "DeviceBusyError" and "flock" in message
    assert module.trace() == ["acquire", "# open", "# close", "release"]


def is_reserved():
    folder = os.open(stand_in("/sys/class/apex/apex_0"), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(folder)
    return False


def look_during_a_recovery():
    with elkhorn.open("pci") as device:
        package = device.load(compiled("split_concat"))
        set_attribute("status", "DEAD")
        failure_of(lambda: package.run(noise(package)))
        wait_until(lambda: len(trace_so_far("release")) > 1)
        during = is_reserved()
    wait_until(lambda: not is_reserved())
    return during


def test_a_module_stays_reserved_while_a_recovery_has_its_node_closed(module):
    assert module.call(look_during_a_recovery, FAULT="fatal:1")


def open_beside_a_recovery():
    fcntl.flock(os.open(stand_in("/sys/class/apex/apex_0"), os.O_RDONLY), fcntl.LOCK_EX)
    return try_to_open()


def test_a_reserved_module_is_busy_and_its_node_is_not_opened(module):
    assert module.call(open_beside_a_recovery)[0] == "DeviceBusyError"
    assert module.trace() == []


def test_a_module_without_interrupts_is_explained(module):
    kind, message = module.call(try_to_open, "pci", [("status", "LAMED")])
    assert kind == "UnsupportedError" and "MSI-X" in message and "dtoverlay" in message
    assert module.trace()[-1] == "release"


def open_with_pages(size):
    os.environ["QUIRK_PAGE_SIZE"] = str(size)
    return try_to_open(), [info.uri for info in elkhorn.devices()], elkhorn.open().uri


@pytest.mark.parametrize("kib", [16, 64])
def test_larger_pages_are_refused_before_opening_with_the_cure(module, kib):
    (kind, message), listed, default = module.call(open_with_pages, kib * 1024)
    assert kind == "UnsupportedError"
    assert f"{kib}K pages" in message and "kernel=kernel8.img" in message
    assert ("pci:0" in listed, default) == (True, "cpu")
    assert module.trace() == []


def descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def fail_once_and_open_again():
    elkhorn.devices()
    failure = try_to_open()
    elkhorn.open("pci").close()
    before = descriptors()
    elkhorn.open("pci").close()
    return *failure, descriptors() - before


@pytest.mark.parametrize(
    ("request_number", "step"),
    [
        ("40107f00", "ungating the clock"),
        ("4020dc07", "partitioning the page table"),
        ("c020dc0b", "allocating the queue"),
        ("4028dc0c", "mapping a buffer"),
        ("4010dc01", "routing an interrupt"),
    ],
)
def test_a_failed_start_names_step_path_and_errno_and_lets_go(module, request_number, step):
    refusal = {"QUIRK_REFUSE": f"{request_number} {errno.EIO} 1"}
    kind, message, leaked = module.call(fail_once_and_open_again, env=refusal)
    assert (kind, leaked) == ("DeviceFaultError", 0)
    assert f"{step} failed on {NODE}: {os.strerror(errno.EIO)} (errno {errno.EIO})" in message
    assert len(module.trace("release")) == 3


def run_once():
    with elkhorn.open("pci") as device:
        package = device.load(compiled("split_concat"))
        package.run(noise(package))


@pytest.mark.parametrize("request_number", ["4028dc0c", "40047f01"], ids=["flags", "performance"])
def test_an_older_kernel_driver_works(module, request_number):
    module.call(run_once, env={"QUIRK_REFUSE": f"{request_number} {errno.ENOTTY} 1000"})
    assert len(module.trace("done")) == 2


def open_halted():
    with elkhorn.open("pci", debug=True) as device:
        package = device.load(compiled("split_concat"))
        return failure_of(lambda: package.run(noise(package)))


def test_debugging_leaves_the_cores_halted(module):
    assert module.call(open_halted)[0] == "UnsupportedError"
    assert set(module.trace("set run_scalar_core")) == {"set run_scalar_core 0x2"}


def holds_node():
    links = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    maps = Path("/proc/self/maps").read_text().splitlines()
    # The mapping at offset 0 is the scripted device's own.
    offsets = [int(line.split()[2], 16) for line in maps if NODE in line]
    return any(NODE in link for link in links), any(offsets)


def fork_with_it_open():
    with elkhorn.open("pci") as device:
        package = device.load(compiled("split_concat"))
        package.run(noise(package))
        if os.fork() == 0:
            os._exit(any(holds_node()))
        status = os.wait()[1]
        package.run(noise(package))
        return holds_node(), status


def test_a_forked_child_has_no_hold_on_the_module(module):
    assert module.call(fork_with_it_open) == ((True, True), 0)
