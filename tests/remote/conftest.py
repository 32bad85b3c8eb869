"""Servers on loopback, and remote devices on them."""

import contextlib
import os
import socket

import pytest

import elkhorn
from support.protocol import Connection
from support.relay import Relay
from support.server import SERVER_ITSELF, Server
from support.small_models import rectifier
from support.waiting import PATIENCE


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in "DEVICE", "TOKEN", "CA", "CERT", "KEY":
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
def deaf_address(resources):
    """Refuses connections, and cannot be taken by anything else."""
    holder = resources.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}"
