"""`elkhorn bench`. Only lower bounds on times are checked, which no slow machine can break."""

from pathlib import Path

import pytest

from elkhorn.sim import Simulator
from support.small_models import laborious

COMPUTE = 0.004


def test_the_figures_follow_a_simulated_devices_delay(command):
    with Simulator(compute=COMPUTE) as sim:
        ended = command("bench m_edgetpu.tflite --runs 7 --json --device", sim.uri)
    result, latency = ended.json, ended.json["latency"]
    assert (ended.status, result["device"], result["runs"]) == (0, sim.uri, 7)
    assert result["simulated"]
    assert COMPUTE <= latency["min"] <= latency["p50"] <= latency["p99"] <= latency["max"]
    assert 0 < result["throughput"] <= 1 / COMPUTE
    step, rest = result["breakdown"]
    assert (step["where"], rest["where"]) == ("accelerator", "other")
    assert step["seconds"] >= COMPUTE and step["share"] + rest["share"] == pytest.approx(1)


def test_a_plain_model_gets_the_cpu_and_its_operators_are_ranked(command):
    Path("work.tflite").write_bytes(laborious())
    status, out, err = command("bench work.tflite --seconds 0.01 --threads 1")
    figures, _, breakdown = out.partition("Where the time goes")
    assert (status, err) == (0, "") and figures.startswith("work.tflite on cpu\n")
    assert all(word in figures for word in ("p50", "p99", "inferences a second"))
    assert all(name in breakdown for name in ("CONV_2D", "REDUCE_MAX", "outside the steps"))


def test_the_variable_chooses_the_device_and_a_simulated_one_is_owned_up_to(command, monkeypatch):
    monkeypatch.setenv("ELKHORN_DEVICE", "sim:72")
    status, out, _ = command("bench m_edgetpu.tflite --twin m.tflite --runs 1")
    assert status == 0 and "on sim:72\n" in out and "say nothing about a Coral" in out


@pytest.mark.slow
def test_a_device_that_is_lost_has_its_own_status(command):
    with Simulator() as sim:
        sim.inject("unplug", after=4)
        status, out, _ = command("bench m_edgetpu.tflite --runs 9 --device", sim.uri)
    assert (status, out) == (4, "")
