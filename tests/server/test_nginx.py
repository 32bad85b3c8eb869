"""The example configuration, in a real nginx in front of three servers."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import elkhorn
from support.data import ROOT
from support.protocol import Connection, infer_request, refused
from support.served_models import assert_serves_arithmetic
from support.served_state import Stream
from support.several_servers import assert_nothing_is_lost
from support.small_models import laborious, labour
from support.targets import LONGEST_BATCH
from support.waiting import PATIENCE, wait_until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = pytest.mark.skipif(not NGINX, reason="needs nginx")

RETRIES = {
    "maxAttempts": 3,
    "initialBackoff": "0.01s",
    "maxBackoff": "0.1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
SERVICE_CONFIG = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": RETRIES}]})

SURROUNDINGS = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    {}
}}
"""


@pytest.fixture
def servers(serve):
    return [serve("--allow-upload") for _ in range(3)]


@contextlib.contextmanager
def run_nginx(servers, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    example = (ROOT / "examples" / "serving" / "nginx.conf").read_text()
    for index, address in enumerate([f"127.0.0.1:{port}", *(each.address for each in servers)]):
        example = example.replace(f"127.0.0.1:800{index}", address)
    assert ":800" not in example
    (tmp_path / "nginx.conf").write_text(SURROUNDINGS.format(example))

    with subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            wait_until(lambda: (tmp_path / "nginx.pid").exists() or nginx.poll(), "nginx")
            assert nginx.poll() is None
            yield f"127.0.0.1:{port}"
        finally:
            nginx.terminate()
            nginx.wait(PATIENCE)


@pytest.fixture
def nginx_address(servers, tmp_path):
    with run_nginx(servers, tmp_path) as address:
        yield address


@pytest.fixture
def front(nginx_address):
    """A connection to nginx, which retries as the remote device does."""
    with Connection(nginx_address, None, [("grpc.service_config", SERVICE_CONFIG)]) as connection:
        yield connection


def test_calls_are_spread_and_large_ones_pass(front, servers, connect):
    for _ in range(30):
        assert_serves_arithmetic(front)
    assert [connect(each).call("GetStatistics").succeeded for each in servers] == [10, 10, 10]

    data = np.random.default_rng(0).integers(0, 256, (5, 2**20), np.uint8)
    request = infer_request("echo", {"x": data})
    np.testing.assert_array_equal(front.infer(request)[0], data)
    assert [reply.error_message for reply in front.stream([request] * 3)] == [""] * 3


def test_no_request_is_lost_when_a_server_is_killed(front, servers, connect):
    victim = connect(servers[0])
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(assert_serves_arithmetic, front) for _ in range(1000)]
        wait_until(lambda: victim.call("GetStatistics").succeeded >= 30)
        # Frozen first, so that it is sure to die with calls that it has not answered.
        servers[0].process.send_signal(signal.SIGSTOP)
        done = sum(call.done() for call in calls)
        wait_until(lambda: sum(call.done() for call in calls) >= min(done + 50, 992))
        servers[0].kill()
    assert [call.exception() for call in calls if call.exception()] == []


@pytest.mark.parametrize("end", ["crash", "stop"])
def test_the_remote_device_uploads_through_it_and_loses_nothing(nginx_address, servers, end):
    with elkhorn.open(f"grpc://{nginx_address}") as device:
        assert len(device.members) == 3
        assert_nothing_is_lost(device, servers[0], end)


def test_no_one_server_speaks_for_the_health_of_all(front):
    with refused("UNIMPLEMENTED"):
        next(front.watch())


def test_two_clients_behind_it_keep_their_own_sequences(serve_lstm, lstm, tmp_path):
    server = serve_lstm()
    with run_nginx([server] * 3, tmp_path) as to, Connection(to) as a, Connection(to) as b:
        assert lstm.step(a, sequence_id=7, sequence_start=True) == 0
        with refused("INVALID_ARGUMENT", "no sequence '7'"):
            lstm.step(b, sequence_id=7)
        assert lstm.step(b, sequence_id=7, sequence_start=True) == 0
        # An open stream takes the upstream connection that those calls have used.
        stream = Stream(a)
        assert lstm.outcome_of(stream.ask(lstm.request())) == 0
        assert [lstm.step(each, sequence_id=7) for each in (a, b, b, a)] == [1, 1, 2, 2]
        stream.close()


@pytest.mark.slow
def test_a_long_request_is_found_among_the_servers_behind_it(serve, tmp_path):
    servers = [serve("--allow-upload", "--max-batch", LONGEST_BATCH) for _ in range(3)]
    with run_nginx(servers, tmp_path) as address, elkhorn.open(f"grpc://{address}") as device:
        request = device.load(laborious(layers=32)).submit(labour(LONGEST_BATCH))
        try:
            with pytest.raises(TimeoutError):
                request.exception(25)  # beyond the 20 s after which a lost request fails
        finally:
            request._native.abort()
