"""A server keeps serving, and stops when it is told to, whether or not its output is read."""

import contextlib
import json
import os
import pty
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.protocol import Connection, refused
from support.served_models import assert_serves_arithmetic
from support.server import clean_environment
from support.waiting import PATIENCE, wait_until

# Lines of over 300 bytes: more than the server's queue and any of these channels hold together.
REFUSALS = 2000
CHANNELS = {
    "pipe": os.pipe,
    "socket": lambda: [end.detach() for end in socket.socketpair()],  # as under systemd
    "terminal": pty.openpty,
}


@pytest.fixture
def start(resources, server_command, model_options, tmp_path):
    """Returns the process, and a connection to it."""

    def start(*options, env=(), **streams):
        path = tmp_path / "socket"
        process = subprocess.Popen(
            [*server_command, *model_options, "--device=cpu", f"--listen=unix:{path}", *options],
            env=clean_environment(**dict(env)),
            **streams,
        )
        resources.enter_context(process)
        resources.callback(process.kill)
        wait_until(path.exists, "the server to listen")
        connection = resources.enter_context(Connection(f"unix:{path}"))
        wait_until(lambda: connection.method("ServerLive").future(b"").exception() is None)
        return process, connection

    return start


@pytest.fixture
def open_channel(resources):
    def open_channel(kind):
        ends = CHANNELS[kind]()
        for end in ends:
            resources.callback(os.close, end)
        return ends

    return open_channel


def provoke_refusals(connection):
    for _ in range(REFUSALS):
        with refused("NOT_FOUND"):
            connection.call("ModelConfig", name="x" * 300)


def assert_serves_and_stops(process, connection):
    assert_serves_arithmetic(connection)
    process.terminate()
    assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("kind", CHANNELS)
def test_an_unread_log_stops_nothing(start, open_channel, kind):
    _, log = open_channel(kind)
    process, connection = start("--verbose", stderr=log)
    provoke_refusals(connection)
    assert_serves_and_stops(process, connection)
    assert os.get_blocking(log)


def test_grpcs_own_lines_stop_nothing(start):
    tracing = {"GRPC_VERBOSITY": "DEBUG", "GRPC_TRACE": "api,http"}
    process, connection = start(stderr=subprocess.PIPE, env=tracing)
    for _ in range(300):
        assert_serves_arithmetic(connection)
    assert_serves_and_stops(process, connection)
    assert len(process.stderr.read()) > 50_000


def test_the_log_says_how_many_lines_it_dropped(start):
    process, connection = start("--verbose", stderr=subprocess.PIPE, text=True)
    provoke_refusals(connection)
    with ThreadPoolExecutor(1) as reader:
        lines = []
        reader.submit(lines.extend, process.stderr)
        try:
            wait_until(lambda: any("dropped" in line for line in lines))
            assert_serves_and_stops(process, connection)
        finally:
            process.kill()
    log = "".join(lines)
    dropped = sum(map(int, re.findall(r"^elkhorn serve: dropped (\d+) lines", log, re.MULTILINE)))
    kept = re.findall(r"^elkhorn serve: (refused .*'x{300}'|stopping)$", log, re.MULTILINE)
    assert dropped + len(kept) == REFUSALS + 1


def test_a_log_that_was_closed_stops_nothing(start):
    process, connection = start("--verbose", stderr=subprocess.PIPE)
    process.stderr.close()
    provoke_refusals(connection)
    assert_serves_and_stops(process, connection)


@pytest.mark.parametrize("read_later", [False, True])
def test_a_full_standard_output_stops_nothing(start, open_channel, read_later):
    reader, writer = open_channel("pipe")
    os.set_blocking(writer, False)
    size = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            size += os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    process, connection = start("--json", stdout=writer)
    if read_later:
        with open(reader, "rb", closefd=False) as output:
            output.read(size)
            assert json.loads(output.readline())["listening"][0].endswith("/socket")
    assert_serves_and_stops(process, connection)


def test_an_abort_still_ends_the_server(start):
    process, _ = start(stderr=subprocess.PIPE, env={"ASAN_OPTIONS": "handle_abort=0"})
    subprocess.run(["prlimit", f"--pid={process.pid}", "--core=0"], check=True)
    process.send_signal(signal.SIGABRT)
    assert process.wait(PATIENCE) == -signal.SIGABRT
