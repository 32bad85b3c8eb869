"""The test data's scripts for faults under heavy use. Each exits with 0 while its fault is gone."""

import subprocess
import sys

import pytest

from support.data import SHARED, shared_file

SCRIPTS = sorted(path.stem for path in SHARED.glob("faults/runtime/*.py"))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_fault_of_the_runtime_is_gone(name):
    command = [sys.executable, "-B", shared_file("faults/check.py"), "runtime", name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.endswith("1 passed, 0 failed\n"), result.stdout + result.stderr
