"""The driver against what the vendor's driver was recorded doing."""

import runpy
import subprocess
import sys

from support.data import shared_file


def test_every_recorded_usb_case_passes():
    check = shared_file("usb/check.py")
    cases = len(list(check.parent.glob("cases/*.json")))
    result = subprocess.run([sys.executable, "-B", check], capture_output=True, text=True)
    assert result.stdout.endswith(f"{cases} passed, 0 failed\n"), result.stdout + result.stderr


def test_every_recorded_pcie_case_and_fault_passes():
    check = shared_file("pcie/check.py")
    checks = len(list(check.parent.glob("cases/*.json"))) + len(runpy.run_path(check)["FAULTS"])
    command = [sys.executable, "-B", check, "--faults"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.endswith(f"{checks} passed, 0 failed\n"), result.stdout + result.stderr
