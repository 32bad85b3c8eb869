"""`elkhorn doctor` on made-up trees of /sys, /dev and /etc, with scripted Corals behind them."""

import contextlib
import io
import json
import sys

import pytest

import elkhorn
from elkhorn import _build, cli
from elkhorn.cli import _doctor

STICK = "/sys/bus/usb/devices/2-1"
BARE, LOADED = ("1a6e", "089a"), ("18d1", "9302")
ADDRESS = "0000:03:00.0"


def rule(vendor, product):
    return f'SUBSYSTEM=="usb", ATTRS{{idVendor}}=="{vendor}", ATTRS{{idProduct}}=="{product}"'


class Tree:
    def __init__(self, root):
        self.root = root

    def write(self, path, text=""):
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")

    def plug_stick(self, ids=LOADED, speed=5000, node=True, path=STICK):
        values = dict(idVendor=ids[0], idProduct=ids[1], busnum=2, devnum=7, speed=speed)
        for name, value in values.items():
            self.write(f"{path}/{name}", value)
        if node:
            self.write("/dev/bus/usb/002/007")

    def fit_module(self, driver=None):
        folder = f"sys/bus/pci/devices/{ADDRESS}"
        self.write(f"{folder}/vendor", "0x1ac1")
        self.write(f"{folder}/device", "0x089a")
        if driver:
            self.write(f"/sys/bus/pci/drivers/{driver}/bind")
            (self.root / folder / "driver").symlink_to(f"../../drivers/{driver}")
        if driver == "apex":
            self.write("/sys/class/apex/apex_0/dev", "120:0")


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "root")


@pytest.fixture
def unreachable(tree, monkeypatch):
    """The doctor runs in this process, where no driver sees a Coral."""
    monkeypatch.setattr(_doctor, "_ROOT", tree.root)
    monkeypatch.setattr(elkhorn, "devices", list)
    monkeypatch.setattr(_build, "left_out", dict)
    monkeypatch.delenv("ELKHORN_DEVICE", raising=False)


def doctor(root, *options):
    """The exit status, and the findings that are not "ok"."""
    _doctor._ROOT = root
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = cli.main(["doctor", "--json", *options])
    report = json.loads(output.getvalue())
    assert report["ok"] == (status == 0)
    return status, [finding for finding in report["findings"] if finding["status"] != "ok"]


def assert_diagnosis(outcome, status, cause, *fixes):
    """There is one finding, and it has these words."""
    exit_status, [finding] = outcome
    assert (finding["status"], exit_status) == (status, int(status == "problem"))
    assert cause in finding["detail"]
    assert finding["fix"] and all(fix in finding["fix"] for fix in fixes), finding["fix"]


def test_a_working_stick_has_no_finding(tree, stick):
    tree.plug_stick()
    tree.write("/etc/udev/rules.d/71-edgetpu.rules", f"{rule(*BARE)}\n{rule(*LOADED)}")
    assert stick.call(doctor, tree.root) == (0, [])
    assert stick.trace("usb open") and stick.trace()[-1] == "usb close"


def test_a_forbidden_stick_gets_the_rules_for_both_ids(tree, stick):
    tree.plug_stick()
    outcome = stick.call(doctor, tree.root, FAULT="denied")
    assert_diagnosis(outcome, "problem", "no permission", rule(*BARE), rule(*LOADED), "plugdev")


@pytest.mark.parametrize(("covered", "other"), [(BARE, LOADED), (LOADED, BARE)])
def test_a_rule_for_one_id_gets_its_fellow(tree, stick, covered, other):
    tree.plug_stick()
    tree.write("/usr/lib/udev/rules.d/60-own.rules", f"{rule(*covered)}\n# {rule(*other)}")
    assert_diagnosis(stick.call(doctor, tree.root), "warning", "60-own.rules", rule(*other))


def test_a_usb_2_link_is_a_warning(tree, stick):
    tree.plug_stick(speed=480)
    outcome = stick.call(doctor, tree.root, SPEED="high")
    assert_diagnosis(outcome, "warning", "USB 2 or slower (480 Mbit/s)", "USB 3 port")


def test_a_stick_that_another_process_holds_is_left_alone(tree, stick):
    tree.plug_stick()
    outcome = stick.call(doctor, tree.root, FAULT="busy", START="running")
    assert_diagnosis(outcome, "problem", "another process", "elkhorn serve")
    assert stick.trace() == ["usb open application", "usb close"]


@pytest.mark.parametrize(
    ("start", "status"), [("bootloader", "problem"), ("application", "warning")]
)
def test_missing_firmware_matters_now_or_after_a_replug(tree, stick, start, status):
    tree.plug_stick(BARE if start == "bootloader" else LOADED)
    outcome = stick.call(doctor, tree.root, START=start, env={"ELKHORN_FIRMWARE": ""})
    assert_diagnosis(outcome, status, "apex_latest_single_ep.bin", "elkhorn firmware")
    assert not stick.cache.exists()


def test_one_bad_stick_among_several_is_named(tree, stick):
    status, [finding] = stick.call(doctor, tree.root, COUNT=3, FAULT="denied", FAULT_DEVICE=1)
    assert (status, finding["subject"]) == (1, "/sys/bus/usb/devices/2-2")


def test_a_working_module_has_no_finding(tree, module):
    tree.fit_module("apex")
    assert module.call(doctor, tree.root) == (0, [])
    assert module.trace()[-1] == "release"


@pytest.mark.parametrize(
    ("settings", "cause", "fix"),
    [
        ({"FAULT": "denied"}, "Permission denied", 'SUBSYSTEM=="apex"'),
        ({"FAULT": "busy"}, "/dev/apex_0", "process 4242"),
        ({"env": {"QUIRK_PAGE_SIZE": "16384"}}, "16K pages", "kernel=kernel8.img"),
    ],
)
def test_a_module_that_does_not_open_is_explained(tree, module, settings, cause, fix):
    tree.fit_module("apex")
    assert_diagnosis(module.call(doctor, tree.root, **settings), "problem", cause, fix)


def doctor_without_the_node(root):
    from support.scripted_pcie import stand_in

    stand_in("/dev/apex_0").unlink()
    return doctor(root)


def test_a_module_whose_node_is_not_in_the_container(tree, module):
    tree.fit_module("apex")
    outcome = module.call(doctor_without_the_node, tree.root)
    assert_diagnosis(outcome, "problem", "/dev/apex_0", "container")


@pytest.mark.parametrize(
    ("driver", "files", "cause", "fix"),
    [
        (None, [], "kernel modules are not loaded", "gasket-dkms"),
        (None, ["/.dockerenv"], "kernel modules are not loaded", "on the host"),
        (None, ["/sys/module/apex/version"], "did not take", "dmesg"),
        ("vfio-pci", [], "belongs to the kernel driver vfio-pci", "unbind vfio-pci"),
    ],
)
def test_a_module_without_its_kernel_driver(tree, unreachable, driver, files, cause, fix):
    tree.fit_module(driver)
    for path in files:
        tree.write(path)
    assert_diagnosis(doctor(tree.root), "problem", cause, fix)


@pytest.mark.parametrize("mark", ["/.dockerenv", "/run/.containerenv"])
def test_a_container_that_lacks_the_bus(tree, unreachable, mark, monkeypatch):
    tree.write(mark)
    assert_diagnosis(doctor(tree.root), "problem", "no /dev/bus/usb", "-v /dev/bus/usb:")

    # A container sees the host's /sys, and so the stick, but has only the nodes that it was given.
    tree.plug_stick(node=False)
    tree.write("/firmware.bin", "image")
    monkeypatch.setenv("ELKHORN_FIRMWARE", str(tree.root / "firmware.bin"))
    assert_diagnosis(doctor(tree.root), "problem", "/dev/bus/usb/002/007", "-v /dev/bus/usb:")


def test_other_devices_are_no_corals(tree, unreachable):
    tree.plug_stick(("18d1", "4ee7"))
    tree.write("/sys/bus/pci/devices/0000:00:00.0/vendor", "0x8086")
    assert_diagnosis(doctor(tree.root), "problem", "none is on the USB or the PCI bus", "cable")


def test_a_part_that_is_left_out_is_named_with_its_packages(tree, unreachable, monkeypatch):
    monkeypatch.setattr(_build, "left_out", lambda: {"the USB driver": "libusb-1.0-0-dev"})
    outcome = doctor(tree.root, "--device", "sim")
    assert_diagnosis(outcome, "warning", "leaves out the USB driver", "install libusb-1.0-0-dev")


def test_the_variable_names_a_device_to_try(tree, unreachable, monkeypatch):
    monkeypatch.setenv("ELKHORN_DEVICE", "sim:73")
    assert doctor(tree.root) == (0, [])
    monkeypatch.setenv("ELKHORN_DEVICE", "gpu")
    assert_diagnosis(doctor(tree.root), "problem", "'gpu' is not a device URI")


def test_on_a_terminal_prose_is_folded_and_a_command_is_not(
    tree, unreachable, command, monkeypatch
):
    tree.write("/.dockerenv")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    status, out, _ = command("doctor")
    assert status == 1 and "\nproblem  Coral: " in out and out.endswith("\n1 problem found.\n")
    [whole] = [line for line in out.splitlines()[1:] if len(line) > 60]
    assert whole.split()[:2] == ["docker", "run"] and whole.endswith("rmw' ...")
