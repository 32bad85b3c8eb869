"""The conformance suite on each bus, as far as devices that compute nothing allow."""

import subprocess
import sys

from support import scripted_pcie, scripted_usb, small_models
from support.data import ROOT
from support.dwn1_writer import twin_executables


def script_for_small_models(script):
    models = (small_models.rectifier(), small_models.extremes(), small_models.laborious())
    return "".join(script(executable) for plain in models for executable in twin_executables(plain))


def run_suite(environment):
    command = [sys.executable, "-m", "pytest", "-q", "-m", "any_results", "tests/conformance"]
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_conformance_suite_passes_on_the_scripted_stick(stick, tmp_path):
    scripts = tmp_path / "small.script"
    scripts.write_text(script_for_small_models(scripted_usb.script))
    run_suite(stick.environment([scripts], COMPUTE_US=500))
    assert stick.trace("error") + stick.trace("hazard") == []


def test_the_conformance_suite_passes_on_the_scripted_module(module):
    run_suite(module.environment(script_for_small_models(scripted_pcie.script), LATENCY_US=250))
    assert module.trace("done") and module.trace("error") == []
