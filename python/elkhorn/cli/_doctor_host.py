"""Finds Corals in /sys and /dev, including those that no driver can open."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from elkhorn import _posix

USB_IDS = (("1a6e", "089a"), ("18d1", "9302"))
"""Without firmware, and with it."""

_PCI_ID = ("0x1ac1", "0x089a")
_RULE_FOLDERS = ("etc", "run", "usr/local/lib", "usr/lib", "lib")


class Stick(NamedTuple):
    path: str
    node: str
    has_node: bool
    megabits: float | None


class Rule(NamedTuple):
    file: str
    text: str


def _read(path: Path) -> str:
    """Nothing, for what is absent or forbidden."""
    try:
        return path.read_text("utf-8", "replace").strip()
    except OSError:
        return ""


class Host:
    """The machine whose /sys, /dev and /etc are under `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def has(self, path: str) -> bool:
        return os.path.exists(self._root / path.lstrip("/"))

    def _list(self, folder: str) -> list[Path]:
        try:
            return sorted((self._root / folder).iterdir())
        except OSError:
            return []

    def _name(self, path: Path) -> str:
        return f"/{path.relative_to(self._root)}"

    @property
    def is_container(self) -> bool:
        marks = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
        return any(map(self.has, marks)) or self.has("/run/secrets/kubernetes.io")

    def sticks(self) -> list[Stick]:
        found = []
        for folder in self._list("sys/bus/usb/devices"):
            if (_read(folder / "idVendor"), _read(folder / "idProduct")) in USB_IDS:
                bus, number, speed = (_read(folder / n) for n in ("busnum", "devnum", "speed"))
                node = f"/dev/bus/usb/{bus:0>3}/{number:0>3}"
                megabits = float(speed) if re.fullmatch(r"\d+(\.\d+)?", speed) else None
                found.append(Stick(self._name(folder), node, self.has(node), megabits))
        return found

    def udev_rules(self, vendor: str) -> list[Rule]:
        """The rules that name this USB vendor."""
        files = (path for top in _RULE_FOLDERS for path in self._list(f"{top}/udev/rules.d"))
        return [
            Rule(self._name(path), line.strip())
            for path in files
            if path.suffix == ".rules"
            for line in _read(path).replace("\\\n", "").splitlines()
            if vendor in line and not line.lstrip().startswith("#")
        ]

    def pci_drivers(self) -> dict[str, str]:
        """By each module's address on the bus, the kernel driver that has it, or nothing."""
        return {
            folder.name: (folder / "driver").resolve().name if (folder / "driver").exists() else ""
            for folder in self._list("sys/bus/pci/devices")
            if (_read(folder / "vendor"), _read(folder / "device")) == _PCI_ID
        }

    def other_apex_nodes(self, listed: list[str]) -> list[str]:
        """The nodes that the kernel has made for modules that are not `listed` under any name."""
        known = set(map(_posix.device_number, listed))
        return [
            f"/dev/{folder.name}"
            for folder in self._list("sys/class/apex")
            if re.fullmatch(r"apex_\d+", folder.name) and _read(folder / "dev") not in known
        ]
