"""Servers on loopback, and remote devices on them."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import elkhorn
from support.data import ROOT
from support.protocol import Connection
from support.relay import Relay
from support.server import SERVER_ITSELF, Server, clean_environment
from support.small_models import rectifier
from support.waiting import PATIENCE, wait_until


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in "DEVICE", "TOKEN", "TOKEN_IN_CLEAR", "CA", "CERT", "KEY":
        monkeypatch.delenv(f"ELKHORN_{name}", raising=False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def resources():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def model_file(tmp_path):
    (tmp_path / "rectifier.tflite").write_bytes(rectifier())
    return tmp_path / "rectifier.tflite"


@pytest.fixture
def serve(resources, model_file):
    """Without arguments, the server has `small_models.rectifier` as "rectifier"."""

    def serve(*arguments, **options):
        arguments = arguments or ("--model", f"rectifier={model_file}")
        return resources.enter_context(Server(*arguments, command=SERVER_ITSELF, **options))

    return serve


@pytest.fixture
def connect(resources):
    def connect(*servers, scheme="grpc", **options):
        addresses = ",".join(server.address for server in servers)
        device = elkhorn.open(f"{scheme}://{addresses}", **options)
        resources.callback(device.close, cancel=True)
        return device

    return connect


@pytest.fixture
def relay(serve, resources):
    relay = Relay(resources.enter_context(Connection(serve("--allow-upload").address)))
    resources.callback(lambda: relay.server.stop(None).wait(PATIENCE))
    return relay


@pytest.fixture
def freeze(resources):
    def freeze(server):
        server.process.send_signal(signal.SIGSTOP)
        resources.callback(server.process.send_signal, signal.SIGCONT)
        wait_until(lambda: "T (stopped)" in server.status)

    return freeze


@pytest.fixture
def in_private_network(model_file):
    """Runs a check of private_network.py, where nothing that it sends can leave the machine."""
    isolated = ["unshare", "--map-root-user", "--net", "--mount"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("needs a private network, with a name server of its own")

    def run(check):
        script = Path(__file__).with_name("private_network.py")
        done = subprocess.run(
            [*isolated, sys.executable, script, check, model_file],
            env=clean_environment(PYTHONPATH=str(ROOT / "tests")),
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert done.returncode == 0, done.stderr

    return run


@pytest.fixture
def deaf_address(resources):
    """Refuses connections, and cannot be taken by anything else."""
    holder = resources.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}"
