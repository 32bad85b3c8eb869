"""A server with its default limits refuses what is past them, under caps on memory and time.

tests/server has the limits on calls, queues and states, with caps that suit its sanitized build.
"""

import contextlib
import queue
import socket
import subprocess

import grpc
import numpy as np
import pytest

from support.caps import MEMORY, MIB, SECONDS, caps
from support.protocol import Connection, infer_request, methods, refused
from support.served_models import A, arithmetic, arithmetic_request, assert_serves_arithmetic
from support.server import SERVE, Server, clean_environment
from support.waiting import PATIENCE

EMPTY_INPUT = b"\x2a\x00"
HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = tmp_path_factory.mktemp("served") / "arithmetic"
    model.write_bytes(arithmetic())
    # Otherwise each thread's heap reserves 64 MiB of address space.
    one_heap = {"MALLOC_ARENA_MAX": "1"}
    with Server("--model", f"arithmetic={model}", "--allow-upload", env=one_heap) as started:
        yield started


@pytest.fixture
def connection(server):
    with Connection(server.address) as opened:
        assert_serves_arithmetic(opened)
        with caps(server.process.pid):
            yield opened
            assert_serves_arithmetic(opened)


def upload_as(connection, name, signature=None):
    request = methods()["RepositoryModelLoad"][1](model_name=name)
    request.parameters["file:1/model.tflite"].bytes_param = arithmetic()
    if signature:
        request.parameters["file:1/model.tflite.minisig"].bytes_param = signature
    connection.method("RepositoryModelLoad")(request, timeout=PATIENCE)


def batch(items):
    return infer_request("arithmetic", dict.fromkeys("ab", np.repeat(A, items, 0)))


TOO_LARGE = {
    "67108864": lambda c: c.infer(bytes(64 * MIB + 1)),
    "is 65536": lambda c: c.call("ModelConfig", name="x" * 65536),
    "the limit is 60 MiB": lambda c: c.call("Upload", model=bytes(60 * MIB + 1)),
}
INVALID = {
    "too many fields": lambda c: c.infer(EMPTY_INPUT * (2**18 + 1)),
    "too much memory": lambda c: c.infer(EMPTY_INPUT * 2**18),
    "1 to 64 items, got 65": lambda c: c.infer(batch(65)),
    "at most 4096 bytes": lambda c: c.infer(arithmetic_request(id="x" * 4097)),
    "at most 128 bytes": lambda c: c.infer(arithmetic_request(sequence_id="x" * 129)),
    "the limit is 64": lambda c: c.infer(batch(1), metadata=[("elkhorn-client", "x" * 65)]),
    "255 bytes": lambda c: upload_as(c, "x" * 256),
    "1 to 16384 bytes": lambda c: upload_as(c, "signed", b"x" * 16385),
}


@pytest.mark.parametrize("complaint", TOO_LARGE | INVALID)
def test_a_call_past_a_limit_is_refused(connection, complaint):
    with refused("INVALID_ARGUMENT" if complaint in INVALID else "RESOURCE_EXHAUSTED", complaint):
        (TOO_LARGE | INVALID)[complaint](connection)


def test_a_seventeenth_name_for_an_upload_is_refused(connection):
    for number in range(16):
        upload_as(connection, f"upload{number}")
    with refused("RESOURCE_EXHAUSTED", "--max-uploads"):
        upload_as(connection, "another")


@pytest.mark.parametrize(
    ("option", "size", "complaint"),
    [
        ("--model=large=", 2**31, "the limit is 2147483647"),
        ("--token-file=", MIB + 1, "the limit is 1048576"),
        ("--token-file=", 4097, "1 to 4096 ASCII characters"),
    ],
)
def test_a_large_file_stops_the_start(file_of, option, size, complaint):
    path = file_of(size)
    with open(path, "r+b") as file:
        file.write(b"x" * 4097)
    command = ["prlimit", f"--as={4 * MEMORY}", f"--cpu={SECONDS}", *SERVE, f"{option}{path}"]
    ended = subprocess.run(
        [*command, "--allow-upload", "--device=cpu", "--threads=1", "--listen=127.0.0.1:0"],
        env=clean_environment(OPENBLAS_NUM_THREADS="1"),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert ended.returncode > 0 and complaint in ended.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opening", "seconds"), [(b"", 10), (HTTP2_OPENING, 40)], ids=["handshake", "ping"]
)
def test_a_silent_peer_is_dropped(server, opening, seconds):
    with socket.create_connection(server.socket_address, seconds + PATIENCE) as raw:
        raw.sendall(opening)
        with contextlib.suppress(ConnectionResetError):
            while raw.recv(4096):  # or times out, which fails the test
                pass


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_connection_with_no_call_is_closed(server):
    states = queue.SimpleQueue()
    with grpc.insecure_channel(server.address) as channel:
        grpc.channel_ready_future(channel).result(PATIENCE)
        channel.subscribe(states.put)
        assert states.get(timeout=PATIENCE) == grpc.ChannelConnectivity.READY
        # gRPC varies the limit by up to a tenth.
        with pytest.raises(queue.Empty):
            states.get(timeout=260)
        assert states.get(timeout=70 + PATIENCE) == grpc.ChannelConnectivity.IDLE
