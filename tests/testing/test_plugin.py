"""The pytest plugin, on suites such as users write."""

import subprocess
import sys
import textwrap

import pytest

import elkhorn

pytestmark = pytest.mark.skipif(len(elkhorn.devices()) > 1, reason="an Edge TPU is attached")

# Makes sim:7 pass for the one USB stick that is attached.
PRETEND_STICK = """
    import elkhorn
    real_open = elkhorn.open
    elkhorn.devices = lambda: [elkhorn.DeviceInfo("usb:0", "usb", "", "", True)]
    elkhorn.open = lambda uri: real_open({"usb": "sim:7"}[uri])
"""
MARKED = """
    import pytest

    @pytest.mark.hardware
    def test_any(elkhorn_device):
        assert elkhorn_device.uri == "sim:7"

    @pytest.mark.hardware("usb")
    def test_usb(): pass

    @pytest.mark.hardware("pci")
    def test_pci(): pass

    @pytest.mark.hardware(count=2)
    def test_two(): pass
"""


@pytest.fixture
def run_suite(tmp_path):
    def run_suite(source, *options, conftest=""):
        (tmp_path / "test_suite.py").write_text(textwrap.dedent(source))
        (tmp_path / "conftest.py").write_text(textwrap.dedent(conftest))
        command = [sys.executable, "-m", "pytest", "-rs", "--strict-markers", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run_suite


def test_a_suite_that_does_not_use_it_imports_nothing_and_hears_nothing(run_suite):
    source = """
        import sys
        def test(): assert not {"elkhorn", "numpy"} & set(sys.modules)
    """
    output = run_suite(source, "-p", "no:hypothesispytest")
    assert "1 passed" in output and "elkhorn device" not in output


def test_marked_tests_skip_with_the_reason_or_fail_if_hardware_is_required(run_suite):
    output = run_suite(MARKED)
    assert "4 skipped" in output and "needs 1 pci Edge TPU(s), and found 0 attached" in output
    assert "elkhorn device: sim (no Edge TPU is attached)" in output
    output = run_suite(MARKED, "--require-hardware", "--elkhorn-device", "sim")
    assert "4 errors" in output and "found 0 behind sim" in output


def test_marked_tests_run_on_the_hardware_that_fits(run_suite):
    output = run_suite(MARKED, conftest=PRETEND_STICK)
    assert "2 passed, 2 skipped" in output and "elkhorn device: usb:0" in output


def test_the_fixtures_give_a_simulator_unless_a_device_is_named(run_suite):
    source = """
        def test(elkhorn_device, elkhorn_sim):
            assert elkhorn_sim.uri != elkhorn_device.uri
            print("got", elkhorn_device.kind, elkhorn_sim.device.kind)
    """
    assert "got sim sim" in run_suite(source, "-s")
    output = run_suite(source, "-s", "--elkhorn-device=cpu")
    assert "got cpu sim" in output and "elkhorn device: cpu" in output


def test_xdist_workers_never_hold_the_device_at_once(run_suite):
    source = """
        import os, time, pytest

        @pytest.mark.parametrize("_", range(8))
        def test(elkhorn_device, _):
            os.mkdir("held")
            time.sleep(0.05)
            os.rmdir("held")
    """
    assert "8 passed" in run_suite(source, "-n2", "--elkhorn-device=cpu")
