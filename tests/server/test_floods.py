"""When memory runs short, the clients that use the most are refused, and the others are served."""

import contextlib
import select
import socket
import threading
import time

import grpc
import numpy as np
import pytest

from support.protocol import Connection, infer_request, methods
from support.served_models import arithmetic, arithmetic_request
from support.server import SERVE
from support.waiting import PATIENCE, wait_until

MIB = 2**20
# gRPC may then buffer 256 MiB. The log tells of refusals that a stalled client cannot report yet.
OPTIONS = ("--max-streams", 16, "--verbose")
REFUSAL = "more than its share"


class StallingLink:
    """Passes one connection on, and stops reading from the client after `allowance` bytes."""

    def __init__(self, server, allowance):
        if server.address.startswith("unix:"):
            self.far = socket.socket(socket.AF_UNIX)
            self.far.connect(server.address.removeprefix("unix:"))
        else:
            host, port = server.socket_address
            self.far = socket.create_connection((host.strip("[]"), port))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.allowance, self.closing = allowance, False
        self.thread = threading.Thread(target=self._copy)
        self.thread.start()

    def _copy(self):
        with contextlib.suppress(OSError), self.listener.accept()[0] as near:
            while not self.closing:
                sources = [self.far, near] if self.allowance > 0 else [self.far]
                for source in select.select(sources, [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (self.far if source is near else near).sendall(data)
                    self.allowance -= len(data) if source is near else 0

    def resume(self):
        self.allowance = float("inf")

    def close(self):
        self.closing = True
        self.thread.join()
        self.far.close()
        self.listener.close()


@pytest.fixture
def send_partly(resources):
    """Starts a call, and returns it and its link once that has stalled or a call is refused."""

    def send(server, allowance, start_call):
        refusals = server.log.count(REFUSAL)
        link = resources.enter_context(contextlib.closing(StallingLink(server, allowance)))
        call = start_call(resources.enter_context(Connection(link.address)))
        resources.callback(link.resume)
        wait_until(lambda: link.allowance <= 0 or server.log.count(REFUSAL) > refusals)
        return call, link

    return send


def echo_request(mebibytes):
    return infer_request("echo", {"x": np.zeros((mebibytes, MIB), np.uint8)}).SerializeToString()


def heavy_message(method):
    if method == "Upload":
        return methods()[method][1](model=arithmetic() + bytes(40 * MIB)).SerializeToString()
    return echo_request(40)


def start(connection, method, message):
    if method == "ModelStreamInfer":
        return connection.stream([message])
    return connection.method(method).future(message, timeout=PATIENCE)


@pytest.mark.parametrize(
    ("method", "listen"),
    [
        ("Upload", "127.0.0.1:0"),
        ("ModelInfer", "[::1]:0"),
        ("ModelInfer", "unix:{}/socket"),
        ("ModelStreamInfer", "127.0.0.1:0"),
        ("Check", "127.0.0.1:0"),
    ],
)
def test_heavy_senders_are_refused_and_a_slow_bystander_is_not(
    serve, connect, send_partly, tmp_path, method, listen
):
    server = serve("--allow-upload", *OPTIONS, listen=listen.format(tmp_path), command=SERVE)
    go_on = threading.Event()

    def two_requests():
        yield arithmetic_request()
        go_on.wait(PATIENCE)
        yield arithmetic_request()

    quiet_stream = connect(server).stream(two_requests())
    assert not next(quiet_stream).error_message
    bystander, link = send_partly(server, MIB, lambda c: c.submit(echo_request(2)))

    message = heavy_message(method)
    heavy = [send_partly(server, 30 * MIB, lambda c: start(c, method, message)) for _ in range(12)]
    # Five fit in two thirds of the quota.
    wait_until(lambda: server.log.count(REFUSAL) >= 7, "refusals")
    link.resume()
    go_on.set()
    assert bystander.exception() is None
    assert [reply.error_message for reply in quiet_stream] == [""]

    told = 0
    for call, link in heavy:
        link.resume()
        with contextlib.suppress(grpc.RpcError):
            list(call) if method == "ModelStreamInfer" else call.result()
        told += call.code().name == "RESOURCE_EXHAUSTED" and REFUSAL in call.details()
    assert 7 <= told < len(heavy)


@pytest.mark.slow
def test_heavy_senders_that_keep_trying_harm_no_bystander(serve, connect, resources):
    server, message = serve(*OPTIONS, command=SERVE), echo_request(50)
    # Enough for the handshake, whose limit a busy machine could otherwise pass before the loop.
    links = [
        resources.enter_context(contextlib.closing(StallingLink(server, 4096))) for _ in range(8)
    ]
    heavy = [resources.enter_context(Connection(link.address)) for link in links] * 6
    calls = [connection.submit(message, timeout=None) for connection in heavy]
    for link in links:
        resources.callback(link.resume)
    bystander, endings = connect(server), set()
    for _ in range(300):
        for link in links:
            link.allowance = MIB
        wait_until(lambda: sum(link.allowance > 0 for link in links) < len(links) // 2)
        bystander.infer(echo_request(1))
        for index, call in enumerate(calls):
            if call.done():
                endings.add(call.code().name == "OK" or "share" in call.details() or call.details())
                calls[index] = heavy[index].submit(message, timeout=None)
    assert endings == {True}


@pytest.mark.slow
def test_a_request_survives_a_link_that_holds_up_pings(serve, send_partly):
    call, link = send_partly(serve(), MIB // 4, lambda c: c.submit(echo_request(8)))
    time.sleep(12)
    link.resume()
    assert call.exception() is None


@pytest.mark.slow
def test_a_unix_connection_is_still_measured_after_two_gibibytes(serve, resources, tmp_path):
    """The kernel's count for such a socket has 31 bits."""
    server = serve(*OPTIONS, listen=f"unix:{tmp_path}/socket", command=SERVE)
    link = resources.enter_context(contextlib.closing(StallingLink(server, float("inf"))))
    connection = resources.enter_context(Connection(link.address))
    resources.callback(link.resume)
    message = infer_request("absent", {"x": np.zeros(60 * MIB, np.uint8)}).SerializeToString()
    for _ in range(36):
        assert connection.submit(message).code().name == "NOT_FOUND"
    link.allowance = 400 * MIB
    streams = [connection.stream([message]) for _ in range(12)]
    wait_until(lambda: REFUSAL in server.log, "a refusal")
    link.resume()
    for stream in streams:
        stream.cancel()


def test_a_clients_connections_count_together(serve, send_partly):
    """As behind a proxy, where each call has a connection of its own."""
    server, message = serve(*OPTIONS, command=SERVE), echo_request(14)
    bystander, link = send_partly(server, 11 * MIB, lambda c: c.submit(message))
    for number in range(20):
        name = [("elkhorn-client", f"heavy {number // 2}")]
        send_partly(server, 9 * MIB, lambda c, name=name: c.submit(message, metadata=name))
    wait_until(lambda: REFUSAL in server.log, "a refusal")
    link.resume()
    assert bystander.exception() is None


def test_unread_replies_of_several_clients_leave_room_for_a_light_one(serve, connect):
    # Each of these takes 4 MiB, so eight would leave less than the 2 MiB that the light one needs.
    server, request = serve("--max-memory-mib", 33), echo_request(2)
    small_window = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 65536)]
    other, calls = connect(server), []

    def settled():
        ended = sum(call.done() for call in calls)
        return other.call("GetStatistics").succeeded + ended == len(calls)

    for _ in range(4):
        unread = connect(server, None, small_window).method("ModelInfer", "unary_stream")
        for _ in range(2):
            calls.append(unread(request, timeout=PATIENCE))
            wait_until(settled)
    other.infer(echo_request(1))
    assert "leave the others too little" in calls[-1].details()
