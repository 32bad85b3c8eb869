"""The commands on a pool and on a server."""

from pathlib import Path

import pytest
from PIL import Image

from support.dwn1_writer import compile_twin
from support.server import Server
from support.vision_models import brightest_channel


@pytest.fixture
def colours(command):
    Path("c.tflite").write_bytes(brightest_channel())
    Path("c_edgetpu.tflite").write_bytes(compile_twin(brightest_channel()))
    Image.new("RGB", (30, 20), "blue").save("blue.png")


def assert_commands_work(command, model, device):
    seen = command(f"run {model} blue.png --json --device", device)
    assert (seen.status, seen.json["results"][0]["findings"][0]["id"]) == (0, 2)
    timed = command(f"bench {model} --runs 4 --json --device", device)
    assert (timed.status, timed.json["simulated"], timed.json["runs"]) == (0, True, 4)
    assert command("doctor --json --device", device).json["findings"][-1]["status"] == "ok"
    assert command("selftest --device", device).status == 0


def test_a_pool(command, colours):
    assert_commands_work(command, "c_edgetpu.tflite --twin c.tflite", "pool:sim:74+sim:75")


def test_a_server_takes_a_file_or_a_name(command, colours):
    with Server("--model", "c=c_edgetpu.tflite", "--twin", "c=c.tflite", device="sim") as server:
        uri = f"grpc://{server.address}"
        for model in ("c_edgetpu.tflite", "c --served"):
            assert_commands_work(command, model, uri)
        status, _, err = command("run birds blue.png --served --device", uri)
        assert status == 1 and "'birds'" in err
        assert command("bench c --served --device cpu").status == 1
