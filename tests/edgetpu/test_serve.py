"""`elkhorn serve` on the scripted Coral: its firmware, its options and its health."""

import functools
import hashlib
import http.server
import os
import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest

import elkhorn
from elkhorn import _build, cli
from elkhorn.cli import _serve
from support.data import shared_file
from support.protocol import Connection, infer_request, refused
from support.server import Server
from support.waiting import PATIENCE, wait_until

SERVING, NOT_SERVING = 1, 2
CHANNELS = {"input1": 3, "inputs/rnn1": 1, "inputs/rnn2": 2}
INPUTS = {name: np.zeros((1, 8, 8, size), np.uint8) for name, size in CHANNELS.items()}

MARKED = """
import pytest

@pytest.mark.hardware("usb")
def test_usb(elkhorn_device):
    assert elkhorn_device.served_names == ["m"]

@pytest.mark.hardware("pci")
def test_pci(): pass
"""

# The command, with a download that goes to loopback.
REDIRECTED = """
import sys
from elkhorn import _build, _firmware, cli
_firmware.URL, _firmware.SHA256 = sys.argv[1:3]
sys.exit(cli.main(["serve", *sys.argv[3:]]))
"""


@pytest.fixture
def command(stick):
    """The download is the stick's stand-in firmware, for as long as that file exists."""
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=stick.firmware.parent
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{site.server_port}/{stick.firmware.name}"
        digest = hashlib.sha256(stick.firmware.read_bytes()).hexdigest()
        model = shared_file("models/split_concat_edgetpu.tflite")
        yield sys.executable, "-c", REDIRECTED, url, digest, "--model", f"m={model}"
        site.shutdown()


def environment(stick, **settings):
    image = stick.firmware.read_bytes() if stick.firmware.exists() else b""
    return stick.environment(env=stick.trusting(image) | {"no_proxy": "127.0.0.1"}, **settings)


def request():
    return infer_request("m", INPUTS)


def one_load(image):
    return [f"firmware {len(image)} {zlib.crc32(image):08x}"]


def test_a_stick_in_its_bootloader_gets_the_download(stick, command):
    env = environment(stick, START="bootloader")
    with Server(device="usb", command=command, env=env) as server:
        assert os.path.samefile(f"/proc/{server.process.pid}/exe", _serve._SERVER)
        with Connection(server.address) as connection:
            assert len(connection.infer(request())) == 5
    assert stick.trace("firmware") == one_load(stick.firmware.read_bytes())
    assert stick.trace("error") + stick.trace("hazard") == []


def test_firmware_and_performance_reach_the_device(stick, command, tmp_path):
    (tmp_path / "own.bin").write_bytes(b"own firmware" * 50)
    options = "--firmware", tmp_path / "own.bin", "--performance", "low"
    env = environment(stick, START="bootloader")
    with (
        Server(*options, device="usb:0", command=command, env=env) as server,
        Connection(server.address) as connection,
    ):
        assert connection.call("GetStatistics").clock_level == 1
    assert stick.trace("firmware") == one_load(b"own firmware" * 50)
    assert not stick.cache.exists()


def test_readiness_follows_the_stick_across_a_replug(stick, command):
    # The stick starts with firmware, so only the replug needs the file.
    env = environment(stick, FAULT="unplug", REPLUG_MS=2000)
    with (
        Server(device="usb", command=command, env=env) as server,
        Connection(server.address) as connection,
    ):
        health = connection.watch()
        assert next(health).status == SERVING
        with refused("UNAVAILABLE"):
            connection.infer(request())
        assert not connection.call("ServerReady").ready
        assert connection.call("RepositoryIndex").models[0].state == "UNAVAILABLE"
        assert connection.call("ServerLive").live
        assert [next(health).status, next(health).status] == [NOT_SERVING, SERVING]
        assert len(connection.infer(request())) == 5
    assert stick.trace("firmware") == one_load(stick.firmware.read_bytes())


def test_a_remote_device_passes_over_a_server_whose_stick_has_gone(stick, command):
    env = environment(stick, FAULT="unplug")
    with (
        Server(device="usb", command=command, env=env) as failing,
        Server(device="sim", command=command, env={"ELKHORN_SIM_PATTERN": "1"}) as sound,
        elkhorn.open(f"grpc://{failing.address},{sound.address}") as device,
        Connection(failing.address) as observer,
    ):
        package = device.load(name="m")
        assert sorted(member.kind for member in device.members) == ["sim", "usb"]
        assert len(list(package.map([INPUTS] * 10))) == 10
        assert observer.call("GetStatistics").failed > 0

        # It still answers such questions, so only its health check can keep them away.
        wait_until(lambda: [member.kind for member in device.members] == ["sim"])
        assert observer.call("DescribeServer").devices[0].kind == "usb"
        assert device.healthy


def test_the_hardware_marker_sees_the_stick_behind_a_server(stick, command, tmp_path):
    (tmp_path / "test_suite.py").write_text(MARKED)
    with Server(device="usb", command=command, env=environment(stick)) as server:
        uri = f"grpc://{server.address}"
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-rs", "--elkhorn-device", uri],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
    assert "1 passed, 1 skipped" in done.stdout
    assert f"needs 1 pci Edge TPU(s), and found 0 behind {uri}" in done.stdout


@pytest.mark.parametrize("options", [[], ["--device=usb"], ["--firmware", "absent.bin"]])
def test_without_the_file_a_working_stick_is_not_served(stick, command, options):
    stick.firmware.unlink()
    ended = subprocess.run(
        [*command, "--listen", "127.0.0.1:0", *options],
        env=environment(stick),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ended.returncode == 1
    assert ("missing or empty" if "--firmware" in options else "be fetched") in ended.stderr


def test_help_and_other_devices_need_no_firmware(stick, command):
    env = environment(stick) | {"ELKHORN_SIM_PATTERN": "1"}
    assert b"--listen" in subprocess.check_output([*command, "--help"], env=env, timeout=PATIENCE)
    with Server(device="sim", command=command, env=env):
        assert not stick.cache.exists()


def test_a_build_without_the_server_names_the_packages(monkeypatch, capsys):
    left_out = {"remote inference": "libgrpc-dev libprotobuf-c-dev"}
    monkeypatch.setattr(_build, "left_out", lambda: left_out)
    assert cli.main(["serve", "--device", "cpu"]) == 1
    assert "install libgrpc-dev libprotobuf-c-dev" in capsys.readouterr().err
