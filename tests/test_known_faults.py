"""The test data's scripts for known faults. Each exits with 0 while its fault is gone."""

import subprocess
import sys

import pytest

from support.data import SHARED, shared_file

SCRIPTS = [
    (folder, path.stem)
    for folder in ("compat", "runtime", "vision")
    for path in sorted(SHARED.glob(f"faults/{folder}/*.py"))
]


@pytest.mark.parametrize(("folder", "name"), SCRIPTS)
def test_a_fault_is_gone(folder, name):
    command = [sys.executable, "-B", shared_file("faults/check.py"), folder, name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.endswith("1 passed, 0 failed\n"), result.stdout + result.stderr
