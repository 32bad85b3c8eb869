"""The server accepts connections itself. Those that gRPC cannot take go through a relay."""

import contextlib
import socket
import ssl
import subprocess

import grpc
import numpy as np
import pytest

from support.protocol import Connection, infer_request
from support.served_models import arithmetic_request, assert_serves_arithmetic
from support.served_state import Stream
from support.server import SERVER_ITSELF, self_signed
from support.waiting import PATIENCE, wait_until

MIB = 2**20


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("certificates"), "server")


class Endpoint:
    """A server on one kind of socket, and clients of that kind."""

    def __init__(self, server, certificate, resources):
        self.server, self.certificate, self.resources = server, certificate, resources

    def connect(self):
        trust = self.certificate and grpc.ssl_channel_credentials(self.certificate.read_bytes())
        return self.resources.enter_context(Connection(self.server.address, trust))

    def open_socket(self):
        path = self.server.address.removeprefix("unix:")
        is_unix = path != self.server.address
        raw = self.resources.enter_context(
            socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET)
        )
        raw.settimeout(10 + PATIENCE)
        raw.connect(path if is_unix else self.server.socket_address)
        return raw

    def is_greeted(self):
        """Whether a new connection gets the settings that an HTTP/2 server starts with."""
        raw = self.open_socket()
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            if self.certificate:
                raw = self.resources.enter_context(handshake(raw, self.certificate))
            return raw.recv(1) != b""
        return False


def handshake(raw, authority, protocols=("h2",), adjust=lambda context: None):
    context = ssl.create_default_context(cafile=authority)
    context.set_alpn_protocols(protocols)
    adjust(context)
    return context.wrap_socket(raw, server_hostname="localhost")


@pytest.fixture
def start(serve, resources, identity, tmp_path):
    def start_on(kind, *arguments):
        certificate, key = identity
        if kind == "tls":
            arguments = (*arguments, "--tls-cert", certificate, "--tls-key", key)
        listen = f"unix:{tmp_path}/socket" if kind == "unix" else "127.0.0.1:0"
        server = serve(*arguments, listen=listen)
        return Endpoint(server, certificate if kind == "tls" else None, resources)

    return start_on


on_each_kind = pytest.mark.parametrize("kind", ["tcp", "unix", "tls"])


def test_the_server_replaces_no_function_of_the_c_library():
    def symbols(path):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True)
        fields = [line.split() for line in listing.splitlines()]
        return {name.partition("@")[0] for _, kind, name in fields if kind in "TWi"}

    libc = subprocess.check_output(["cc", "-print-file-name=libc.so.6"], text=True).strip()
    assert "accept4" in symbols(libc)
    assert symbols(SERVER_ITSELF[0]) & symbols(libc) == set()


@on_each_kind
def test_large_messages_cross_both_ways_at_once(start, kind):
    frames = np.random.default_rng(0).integers(0, 256, (6, 3, MIB), np.uint8)
    connection = start(kind).connect()
    calls = [connection.submit(infer_request("echo", {"x": frame})) for frame in frames]
    for call, frame in zip(calls, frames, strict=True):
        assert call.result().raw_output_contents[0] == frame.tobytes()


@on_each_kind
def test_a_closed_connection_frees_its_place(start, kind):
    endpoint = start(kind, "--max-connections", 2)
    first, second = endpoint.connect(), endpoint.connect()
    assert_serves_arithmetic(first)
    assert_serves_arithmetic(second)
    assert not endpoint.is_greeted()
    first.channel.close()
    wait_until(endpoint.is_greeted, "a free place")
    assert not endpoint.is_greeted()
    assert_serves_arithmetic(second)


@on_each_kind
def test_a_connection_that_the_server_ends_frees_its_place(start, kind):
    endpoint = start(kind, "--max-connections", 1)
    endpoint.open_socket().sendall(b"GET / HTTP/1.1\r\n\r\n" * 4)
    wait_until(endpoint.is_greeted, "a free place")


@on_each_kind
def test_each_connection_is_a_client(start, kind, lstm):
    endpoint = start(kind, "--model", f"lstm={lstm.path}")
    a, b = endpoint.connect(), endpoint.connect()
    assert [lstm.step(each, sequence_id=7, sequence_start=True) for each in (a, b)] == [0, 0]
    assert [lstm.step(each, sequence_id=7) for each in (a, a, b)] == [1, 2, 1]

    # The next connection is likely to get the same descriptor.
    a.channel.close()
    b.channel.close()
    assert "no sequence '7'" in endpoint.connect().submit(lstm.request(sequence_id=7)).details()


@on_each_kind
def test_a_drain_tells_an_open_stream(start, kind):
    endpoint = start(kind)
    stream = Stream(endpoint.connect())
    assert not stream.ask(arithmetic_request()).error_message
    endpoint.server.stop()
    assert "shutting down" in stream.replies.details()
    stream.requests.put(None)


def test_a_unix_socket_is_removed_on_exit(start, tmp_path):
    server = start("unix").server
    assert (tmp_path / "socket").exists()
    server.stop()
    assert not (tmp_path / "socket").exists()


@pytest.mark.slow
def test_a_client_that_never_sends_its_opening_is_dropped(start):
    unix, tls = start("unix"), start("tls")
    working = [unix.connect(), tls.connect()]
    streams = [Stream(connection) for connection in working]
    assert not any(stream.ask(arithmetic_request()).error_message for stream in streams)
    silent = [unix.open_socket(), tls.open_socket(), handshake(tls.open_socket(), tls.certificate)]
    for raw in silent:
        with raw, contextlib.suppress(ConnectionResetError):
            while raw.recv(4096):  # or times out, which fails the test
                pass
    for stream in streams:
        assert not stream.ask(arithmetic_request()).error_message
        stream.close()


def test_tls_has_the_versions_and_ciphers_of_http2(start):
    endpoint = start("tls")

    def negotiate(version, ciphers="ALL", protocols=("http/1.1", "h2")):
        def adjust(context):
            context.maximum_version = version
            context.set_ciphers(ciphers)

        with handshake(endpoint.open_socket(), endpoint.certificate, protocols, adjust) as session:
            return session.version(), session.selected_alpn_protocol()

    assert negotiate(ssl.TLSVersion.TLSv1_3) == ("TLSv1.3", "h2")
    assert negotiate(ssl.TLSVersion.TLSv1_2) == ("TLSv1.2", "h2")
    with pytest.raises(ssl.SSLError, match="handshake failure"):
        negotiate(ssl.TLSVersion.TLSv1_2, ciphers="ECDHE-ECDSA-AES128-SHA256")
    with pytest.raises(ssl.SSLError, match="no application protocol"):
        negotiate(ssl.TLSVersion.TLSv1_3, protocols=["http/1.1"])


def test_tls_sends_the_whole_chain(serve, resources, tmp_path):
    issuer = root = self_signed(tmp_path, "root")
    chain = b""
    for name in "intermediate", "leaf":
        issuer = self_signed(tmp_path, name, issuer)
        chain = issuer[0].read_bytes() + chain
    (tmp_path / "chain.pem").write_bytes(chain)
    server = serve("--tls-cert", tmp_path / "chain.pem", "--tls-key", issuer[1])
    assert_serves_arithmetic(Endpoint(server, root[0], resources).connect())


@pytest.fixture
def call_as(connect, identity):
    """The name of the status that a client with this certificate and key gets."""

    def call(server, own):
        certificate, key = (path.read_bytes() for path in own)
        credentials = grpc.ssl_channel_credentials(identity[0].read_bytes(), key, certificate)
        return connect(server, credentials).submit(arithmetic_request()).code().name

    return call


def test_a_client_may_be_certified_by_any_listed_authority(start, call_as, tmp_path):
    authorities = [self_signed(tmp_path, name) for name in ("first", "second", "unlisted")]
    (tmp_path / "listed.pem").write_bytes(b"".join(pem.read_bytes() for pem, _ in authorities[:2]))
    server = start("tls", "--tls-client-ca", tmp_path / "listed.pem").server
    codes = [call_as(server, self_signed(tmp_path, "own", authority)) for authority in authorities]
    assert codes == ["OK", "OK", "UNAVAILABLE"]


@pytest.mark.parametrize("listed", ["intermediate", "client"])
def test_a_listed_certificate_needs_no_root(start, call_as, tmp_path, listed):
    root = self_signed(tmp_path, "root")
    client = self_signed(tmp_path, "client", self_signed(tmp_path, "intermediate", root))
    server = start("tls", "--tls-client-ca", tmp_path / f"{listed}.pem").server
    assert call_as(server, client) == "OK"
    assert call_as(server, self_signed(tmp_path, "other", root)) == "UNAVAILABLE"


def test_a_verbose_server_says_why_a_handshake_failed(start, call_as, identity, tmp_path):
    endpoint = start("tls", "--tls-client-ca", identity[0], "--verbose")
    server = endpoint.server
    call_as(server, self_signed(tmp_path, "own", self_signed(tmp_path, "unlisted")))
    endpoint.connect().submit(arithmetic_request()).code()
    for reason in "unable to get local issuer certificate", "peer did not return a certificate":
        line = f"the TLS handshake failed: {reason}"
        wait_until(lambda line=line: line in server.log, line)
