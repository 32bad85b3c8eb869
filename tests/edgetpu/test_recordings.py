"""The driver against what the vendor's driver was recorded doing."""

import subprocess
import sys

from support.data import shared_file


def test_every_recorded_usb_case_passes():
    check = shared_file("usb/check.py")
    cases = len(list(check.parent.glob("cases/*.json")))
    result = subprocess.run([sys.executable, "-B", check], capture_output=True, text=True)
    assert result.stdout.endswith(f"{cases} passed, 0 failed\n"), result.stdout + result.stderr
