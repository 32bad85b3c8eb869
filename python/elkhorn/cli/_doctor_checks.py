"""The checks of `elkhorn doctor`.

Wherever a driver can reach a Coral, its own refusal gives the cause and the cure: permissions, the
process that holds it, the page size, the firmware. The rest is what no driver gets to see.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import elkhorn
from elkhorn import _build, _firmware, _opening

from ._doctor_host import USB_IDS, Host, Stick

_USB_3_MEGABITS = 5000
_PASS_THE_BUS = (
    "pass the whole bus, because the stick gets a new node when its firmware is loaded:\n"
    "  docker run -v /dev/bus/usb:/dev/bus/usb --device-cgroup-rule='c 189:* rmw' ..."
)


class Finding(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    subject: str
    detail: str
    fix: str = ""


def _refusal(subject: str, error: elkhorn.Error) -> Finding:
    """A driver's message gives the cause in its first sentence, and then what to do."""
    cause, _, fix = str(error).partition(". ")
    if fix.startswith("Attached:"):
        cause, fix = str(error), "name one of those"
    if isinstance(error, elkhorn.DeviceBusyError) and not fix:
        fix = "stop that process, or share the Coral with `elkhorn serve`"
    return Finding("problem", subject, cause, fix)


def _try_opening(uri: str, subject: str) -> tuple[Finding, float | None]:
    """Also returns the megabits a second of the device's link."""
    try:
        with _opening.open_without_download(uri) as device:
            speed = device.stats.link_speed
    except elkhorn.Error as error:
        return _refusal(subject, error), None
    detail = f"{device.info.name} opens as {device.uri}"
    return Finding("ok", subject, detail), speed and speed / 1e6


def _check_build() -> Iterator[Finding]:
    left_out = _build.left_out()
    for part, packages in left_out.items():
        fix = f"install {packages}, and then install elkhorn again"
        yield Finding("warning", "build", f"this one leaves out {part}", fix)
    if not left_out:
        yield Finding("ok", "build", "no part is left out")


def _check_stick(path: str, seen: Stick | None, host: Host) -> Iterator[Finding]:
    megabits = None
    if seen and not seen.has_node:
        fix = _PASS_THE_BUS
        if not host.is_container:
            fix = f"replug the stick. If this is a container, {fix}"
        yield Finding("problem", path, f"the stick is there, but not its node, {seen.node}", fix)
    else:
        finding, megabits = _try_opening(f"usb:{path}", path)
        yield finding
    megabits = megabits or (seen.megabits if seen else None)
    if megabits and megabits < _USB_3_MEGABITS:
        yield Finding(
            "warning",
            path,
            f"the link is USB 2 or slower ({megabits:g} Mbit/s), which slows every transfer",
            "use a USB 3 port and a USB 3 cable, with no USB 2 hub between",
        )


def _check_udev_rules(host: Host) -> Iterator[Finding]:
    """A rule for one id works until the stick changes to the other."""
    rules = {
        (vendor, product): [
            rule
            for rule in host.udev_rules(vendor)
            if product in rule.text or not re.search("idProduct|ID_MODEL_ID", rule.text)
        ]
        for vendor, product in USB_IDS
    }
    for covered, other in (USB_IDS, USB_IDS[::-1]):
        if rules[covered] and not rules[other]:
            file, text = rules[covered][0]
            added = text.replace(covered[0], other[0]).replace(covered[1], other[1])
            yield Finding(
                "warning",
                "udev",
                f"{file} has a rule for {':'.join(covered)}, but none covers {':'.join(other)}. "
                "A stick changes its id when its firmware is loaded, and back when it loses power",
                f"add this line, run `sudo udevadm control --reload`, and replug:\n{added}",
            )


def _check_firmware() -> Finding:
    try:
        return Finding("ok", "firmware", str(_firmware.find()))
    except elkhorn.FirmwareMissingError as error:
        return _refusal("firmware", error)._replace(status="warning")


def _check_unbound_module(address: str, driver: str, host: Host) -> Finding:
    if driver:
        detail = f"the module belongs to the kernel driver {driver}, not to apex"
        fix = f"unless a virtual machine uses it, unbind {driver} and run `sudo modprobe apex`"
    elif host.has("/sys/module/apex"):
        detail = "the apex kernel module is loaded, but did not take the module"
        fix = "`sudo dmesg | grep -i -e apex -e gasket` says why. Try booting with pcie_aspm=off"
    else:
        detail = "the module is fitted, but the gasket and apex kernel modules are not loaded"
        fix = (
            "install gasket-dkms and this kernel's headers, and run `sudo modprobe apex`. "
            "With Secure Boot, the kernel modules must be signed"
        )
    where = " (on the host, not in this container)" if host.is_container else ""
    return Finding("problem", f"PCI {address}", detail, fix + where)


def _nothing_attached(host: Host) -> Finding:
    if host.is_container and not host.has("/dev/bus/usb"):
        detail = "none is seen, and this container has no /dev/bus/usb"
        fix = f"for a stick, {_PASS_THE_BUS}\nFor a PCIe module, add --device /dev/apex_0."
    else:
        detail = "none is on the USB or the PCI bus"
        fix = (
            "plug it in, or try another port and a cable that carries data. "
            "Give a virtual machine the port, or both 1a6e:089a and 18d1:9302."
        )
    stand_ins = "\nWithout a Coral, the devices cpu and sim work: try `elkhorn demo`."
    return Finding("problem", "Coral", detail, fix + stand_ins)


def _check_corals(host: Host) -> Iterator[Finding]:
    listed = elkhorn.devices()
    sticks: dict[str, Stick | None] = {info.path: None for info in listed if info.kind == "usb"}
    sticks |= {stick.path: stick for stick in host.sticks()}
    findings = [each for path, seen in sticks.items() for each in _check_stick(path, seen, host)]
    yield from findings
    if sticks:
        yield from _check_udev_rules(host)
    if sticks and not any("elkhorn firmware" in finding.fix for finding in findings):
        yield _check_firmware()

    for address, driver in host.pci_drivers().items():
        if driver != "apex":
            yield _check_unbound_module(address, driver, host)
    nodes = [info.path for info in listed if info.kind == "pci"]
    for node in dict.fromkeys(nodes + host.other_apex_nodes(nodes)):
        yield _try_opening(f"pci:{node}", node)[0]


def examine(host: Host, chosen: str | None) -> Iterator[Finding]:
    """`chosen` is the URI of a device to try as well, which may stand in for a Coral."""
    yield from _check_build()
    any_coral = False
    for finding in _check_corals(host):
        any_coral = True
        yield finding
    if chosen:
        yield _try_opening(chosen, chosen)[0]
    elif not any_coral:
        yield _nothing_attached(host)
