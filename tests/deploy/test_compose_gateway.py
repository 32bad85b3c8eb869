"""The Compose file's command, key and health check work, outside a container."""

import re
import subprocess
import sys
from pathlib import PurePath

import pytest

from deploy.examples import read
from deploy.started import KEY, WITH_KEY, expect_frigate_to_detect, options, start, unplug
from support.waiting import PATIENCE, wait_until

COMPOSE = read("compose.yaml")
GATEWAY, FRIGATE = COMPOSE["services"]["gateway"], COMPOSE["services"]["frigate"]
OPTIONS = options(GATEWAY["command"])
PORT = OPTIONS["--http"].removeprefix("0.0.0.0:")
ENDPOINT = read("frigate/config.yml")["detectors"]["coral"]["endpoint"]
SOCKETS = str(PurePath(ENDPOINT.removeprefix("ipc://")).parent)


@pytest.fixture
def sockets(tmp_path_factory):
    """A short path, as a Unix socket needs."""
    return str(tmp_path_factory.mktemp("ipc"))


def start_service(sockets):
    variables = GATEWAY["environment"].items()
    env = {name: re.sub(r"\$\{ELKHORN_TOKEN:\?.*}", KEY, value) for name, value in variables}
    return start(GATEWAY["command"], {f"0.0.0.0:{PORT}": "127.0.0.1:0", SOCKETS: sockets}, env)


def is_healthy(gateway):
    form, program, *arguments, source = GATEWAY["healthcheck"]["test"]
    assert (form, program) == ("CMD", "/opt/elkhorn/bin/python")
    assert f'"127.0.0.1:{PORT}"' in source
    command = [sys.executable, *arguments, source.replace(f"127.0.0.1:{PORT}", gateway.address)]
    return subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode == 0


def test_frigate_detects_at_its_endpoint_even_after_the_gateway_was_killed(sockets):
    with start_service(sockets) as gateway:
        gateway.kill()  # Its socket stays in the volume.
    with start_service(sockets):
        expect_frigate_to_detect(ENDPOINT.replace(SOCKETS, sockets))


def test_the_health_check_needs_no_key_and_follows_the_stick(sockets):
    with start_service(sockets) as gateway:
        assert gateway.get("/metrics").status_code == 401
        assert gateway.get("/metrics", headers=WITH_KEY).status_code == 200
        assert is_healthy(gateway)
        unplug(gateway)
        wait_until(lambda: not is_healthy(gateway), "the check to fail")
        gateway.control("sim.replug()")
        wait_until(lambda: is_healthy(gateway), "the check to pass")


def test_frigate_waits_for_the_gateway_and_shares_its_socket():
    assert FRIGATE["depends_on"] == {"gateway": {"condition": "service_healthy"}}
    assert f"sockets:{SOCKETS}" in set(GATEWAY["volumes"]) & set(FRIGATE["volumes"])
    assert "./frigate:/config" in FRIGATE["volumes"]


def test_only_http_is_published_and_only_on_loopback():
    assert GATEWAY["ports"] == [f"127.0.0.1:{PORT}:{PORT}"]


def test_the_grace_period_outlasts_the_drain():
    assert int(GATEWAY["stop_grace_period"].removesuffix("s")) > int(OPTIONS["--drain-seconds"])
