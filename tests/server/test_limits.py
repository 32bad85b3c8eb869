"""Garbage, stalls and excess are refused, with memory bounded and other clients served."""

import contextlib
import random
import socket
import subprocess
import threading
import time

import grpc
import numpy as np
import pytest

from support.protocol import infer_request, methods, refused
from support.served_models import arithmetic_request, assert_serves_arithmetic
from support.server import SERVE
from support.waiting import PATIENCE, wait_until

MIB = 2**20
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
EMPTY_SETTINGS = bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])

# A client whose transport reads no more than its program does.
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 65536)]


def echo_request(batch=1):
    return infer_request("echo", {"x": np.zeros((batch, MIB), np.uint8)})


@contextlib.contextmanager
def silence():
    """Requests for a call that sends nothing until the block ends."""
    over = threading.Event()
    try:
        yield lambda: iter(lambda: over.wait(), True)
    finally:
        over.set()


def test_the_tests_run_under_address_sanitizer(server_command):
    if server_command == SERVE:
        pytest.skip("`make test-c` builds the server with AddressSanitizer")
    assert b"libasan" in subprocess.check_output(["ldd", server_command[0]])


def test_garbage_on_the_socket(common_server, connection):
    rng = random.Random(0)
    for opening in [b"", b"GET / HTTP/1.1\r\n\r\n", HTTP2_PREFACE + EMPTY_SETTINGS] * 10:
        with socket.create_connection(common_server.socket_address, PATIENCE) as raw:
            raw.sendall(opening + rng.randbytes(rng.randrange(1, 2000)))
    assert_serves_arithmetic(connection)


def test_garbage_in_a_message(serve, connect):
    connection, rng = connect(serve("--allow-upload")), random.Random(0)
    good = arithmetic_request(id="1", priority=3, sequence_id="s").SerializeToString()
    codes = set()
    for name in [*methods().keys() - {"Watch"}] * 5 + ["ModelInfer"] * 400:
        message = bytearray(good[: rng.choice([len(good), rng.randrange(1, len(good))])])
        for _ in range(rng.randrange(3)):
            message[rng.randrange(len(message))] = rng.randrange(256)
        path = methods()[name][0]
        codes.add(connection.channel.unary_unary(path).future(bytes(message), PATIENCE).code().name)
    assert {"OK", "INVALID_ARGUMENT", "NOT_FOUND"} <= codes
    assert codes <= {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "PERMISSION_DENIED"}
    assert_serves_arithmetic(connection)


def test_a_malformed_message_is_named(connection):
    empty_input = b"\x2a\x00"
    for message, text in [
        (b"\x3a\xff\xff\xff\xff\x0f", "cut short"),
        (b"\x38\x01", "a number where a tensor's bytes belong"),
        (b"\x08" + b"\xff" * 11, "overlong number"),
        (b"\x08\x01", "not of the expected type"),
        (empty_input * (2 * MIB), "too many fields"),
        (empty_input * 200_000, "too much memory"),
    ]:
        with refused("INVALID_ARGUMENT", text):
            connection.infer(message)
    with refused("INVALID_ARGUMENT", "cut short"):
        list(connection.stream([b"\x3a\x05"]))
    with refused("INVALID_ARGUMENT", "got no request"):
        connection.method("ModelInfer", "stream_unary")(iter([]), timeout=PATIENCE)


def test_a_parameter_without_a_value_is_ignored(connection):
    entry = b"\x22\x0a\x0a\x08priority"
    assert len(connection.infer(arithmetic_request().SerializeToString() + entry)) == 2


def test_large_messages_are_refused(serve, connect):
    connection = connect(serve("--max-message-mib", 3))
    assert connection.call("DescribeModel", model="echo").max_batch == 2
    connection.infer(echo_request(2))
    with refused("RESOURCE_EXHAUSTED"):
        connection.infer(echo_request(3))
    with refused("RESOURCE_EXHAUSTED", "65536"):
        connection.call("ModelConfig", name="x" * 65536)
    with refused("INVALID_ARGUMENT", "elkhorn-client"):
        connection.infer(arithmetic_request(), metadata=[("elkhorn-client", "x" * 65)])


def test_a_compressed_message_is_refused(connection):
    with refused("UNIMPLEMENTED"):
        connection.method("ModelInfer")(echo_request(), PATIENCE, compression=grpc.Compression.Gzip)


def test_calls_are_limited(serve, connect):
    connection = connect(serve("--max-calls", 3))
    watches = [connection.watch() for _ in range(3)]
    assert [next(watch).status for watch in watches] == [1, 1, 1]
    with refused("RESOURCE_EXHAUSTED", "--max-calls"):
        connection.call("ServerLive")
    watches[0].cancel()
    wait_until(lambda: connection.submit(arithmetic_request()).exception() is None)


def test_streams_are_limited_for_each_connection(serve, connect):
    server = serve("--max-streams", 3)
    connection = connect(server)
    watches = [connection.watch() for _ in range(3)]
    assert [next(watch).status for watch in watches] == [1, 1, 1]
    with refused("DEADLINE_EXCEEDED"):
        connection.infer(arithmetic_request(), timeout=0.3)
    assert_serves_arithmetic(connect(server))


def is_greeted(raw):
    """An HTTP/2 server speaks first."""
    return raw.recv(1) != b""


@pytest.mark.parametrize("limit", ["--max-connections", "open files"])
def test_connections_are_limited(serve, connect, server_command, limit):
    if limit == "open files":
        server = serve(command=("prlimit", "--nofile=64", *server_command))
    else:
        server = serve(limit, 20)
    established = connect(server)
    assert_serves_arithmetic(established)
    with contextlib.ExitStack() as sockets:
        greeted = [
            is_greeted(
                sockets.enter_context(socket.create_connection(server.socket_address, PATIENCE))
            )
            for _ in range(100)
        ]
        assert_serves_arithmetic(established)
    assert 0 < sum(greeted) < 64 if limit == "open files" else sum(greeted) == 19
    wait_until(lambda: connect(server).submit(arithmetic_request()).exception() is None)


def settled(read):
    """The value of `read()` once it is above 0 and has stopped changing."""
    value = wait_until(read)
    while True:
        time.sleep(0.3)
        value, last = read(), value
        if value == last:
            return value


def test_a_stalled_reader_holds_only_its_own_stream(serve, connect):
    server = serve()
    other, request = connect(server), echo_request().SerializeToString()
    stalled = connect(server, None, SMALL_WINDOW).stream([request] * 60)
    assert settled(lambda: other.call("GetStatistics").succeeded) <= 20
    assert_serves_arithmetic(other)
    assert [reply.error_message for reply in stalled] == [""] * 60


def test_unread_replies_count_against_a_clients_memory(serve, connect):
    server = serve("--max-memory-mib", 20)
    other, stalled = connect(server), connect(server, None, SMALL_WINDOW)
    unread = stalled.method("ModelInfer", "unary_stream")
    calls = [unread(echo_request(), timeout=PATIENCE) for _ in range(2)]
    wait_until(lambda: other.call("GetStatistics").succeeded == 2)
    with refused("RESOURCE_EXHAUSTED", "share of the server's memory"):
        stalled.infer(echo_request())
    other.infer(echo_request())
    with refused("RESOURCE_EXHAUSTED", "--max-memory-mib"):
        other.infer(echo_request(10))
    assert [len(list(call)) for call in calls] == [1, 1]
    wait_until(lambda: stalled.submit(echo_request()).exception() is None)


def test_a_client_sends_two_requests_at_a_time(serve, connect):
    server = serve()
    stalled = connect(server)
    with silence() as nothing:
        unsent = [
            stalled.method("ModelInfer", "stream_unary").future(nothing(), PATIENCE)
            for _ in range(2)
        ]
        wait_until(lambda: stalled.submit(arithmetic_request(), timeout=0.5).exception())
        assert_serves_arithmetic(connect(server))
        waiting = stalled.submit(arithmetic_request())
        unsent[0].cancel()
        assert waiting.exception() is None


def test_a_stalled_call_is_ended(serve, connect):
    server = serve("--idle-seconds", 1, "--max-calls", 2)
    stalled, other = connect(server, None, SMALL_WINDOW), connect(server)
    unread = stalled.stream([echo_request()] * 8)
    with silence() as nothing, refused("DEADLINE_EXCEEDED", "stalled"):
        other.method("ModelInfer", "stream_unary")(nothing(), timeout=PATIENCE)

    watch = other.watch()
    next(watch)
    wait_until(lambda: other.submit(arithmetic_request()).exception() is None, "a free call")
    with pytest.raises(grpc.RpcError):
        list(unread)


def test_a_huge_message_is_not_buffered_whole(serve, connect):
    server = serve("--max-streams", 16, command=SERVE)  # which makes the quota 256 MiB
    connection = connect(server)
    with refused("RESOURCE_EXHAUSTED"):
        connection.infer(bytes(600 * MIB))
    assert server.memory("VmHWM") < 400 * MIB
    assert_serves_arithmetic(connect(server))


@pytest.mark.slow
def test_a_flood_of_large_messages_harms_no_other_client(serve, connect):
    server = serve(command=SERVE)
    flooder, other = connect(server), connect(server)
    large, frame = echo_request(12).SerializeToString(), echo_request().SerializeToString()
    flood = [flooder.submit(large) for _ in range(100)]
    while not all(call.done() for call in flood):
        other.infer(frame)
    assert all(call.code().name == "OK" or "share" in call.details() for call in flood)


def test_memory_stays_flat(serve, connect):
    server = serve(command=SERVE)
    connection, request = connect(server), arithmetic_request().SerializeToString()

    def memory_after(count):
        for _ in range(count // 50):
            for future in [connection.submit(request) for _ in range(50)]:
                future.result()
        return server.memory()

    warm = memory_after(2000)
    assert memory_after(8000) - warm < MIB
