"""The conformance suite through libusb, as far as a device that computes nothing allows."""

import subprocess
import sys

from support import small_models
from support.data import ROOT
from support.dwn1_writer import twin_executables
from support.scripted_usb import script


def test_the_conformance_suite_passes_on_the_scripted_stick(stick, tmp_path):
    models = (small_models.rectifier(), small_models.extremes(), small_models.laborious())
    scripts = tmp_path / "small.script"
    scripts.write_text("".join(script(e) for plain in models for e in twin_executables(plain)))
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "any_results", "tests/conformance"],
        cwd=ROOT,
        env=stick.environment([scripts], COMPUTE_US=500),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert stick.trace("error") + stick.trace("hazard") == []
