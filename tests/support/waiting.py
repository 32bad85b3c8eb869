"""Waits for what other threads and processes do, without depending on how fast they are."""

import subprocess
import sys
import textwrap
import time

PATIENCE = 30.0


def wait_until(condition, what="the condition"):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.001)
    return value


def run_python(source, *arguments, **options):
    """Runs `source` in a new interpreter, which must succeed, and returns the finished process."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
