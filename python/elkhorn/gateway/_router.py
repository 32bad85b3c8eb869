"""A ZeroMQ ROUTER socket on a thread of its own, which knows when each connection ends."""

import logging
import socket
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

import zmq
from zmq.utils.monitor import recv_monitor_message

from ._addresses import Endpoint, cannot_listen, refuse_taken_path

_log = logging.getLogger(__name__)

_LINGER_MS = 1000
_KEEPALIVE_SECONDS = 60


class Listener(Protocol):
    """Called on the router's thread. A connection is known by its file descriptor."""

    def on_message(self, connection: int, identity: bytes, frames: list[memoryview]) -> None: ...
    def on_disconnect(self, connection: int) -> None: ...
    def is_idle(self) -> bool: ...


def _guarded(step: Callable[[], None]) -> None:
    """Every detector depends on the one thread."""
    try:
        step()
    except Exception as error:
        _log.error("a ZeroMQ message could not be handled: %r", error)


class Router:
    def __init__(self, endpoints: Sequence[Endpoint], most_frame_bytes: int) -> None:
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        # With a domain, libzmq refuses ZMTP 1.0, which a web page's POST request could pass for.
        self._socket.zap_domain = b"elkhorn"
        self._socket.maxmsgsize = most_frame_bytes
        self._socket.rcvhwm = 2
        self._socket.tcp_keepalive, self._socket.tcp_keepalive_idle = 1, _KEEPALIVE_SECONDS
        self._events = self._socket.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        self._connections: set[int] = set()
        self._calls: deque[Callable[[], None]] = deque()
        self._wakeups, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self.is_draining = self._is_stopped = False
        self._thread: threading.Thread | None = None
        try:
            self.endpoints = [self._bind(endpoint) for endpoint in endpoints]
        except BaseException:
            self.close()
            raise

    def _bind(self, endpoint: Endpoint) -> str:
        if isinstance(endpoint, str):
            refuse_taken_path(endpoint)
            address = f"ipc://{endpoint}"
        else:
            self._socket.ipv6 = endpoint.is_ipv6
            address = f"tcp://{endpoint}"
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            raise cannot_listen(address, error.strerror) from None
        return self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def start(self, listener: Listener) -> None:
        self._listener = listener
        self._thread = threading.Thread(target=self._run, name="elkhorn-zmq", daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def call_soon(self, function: Callable[[], None]) -> None:
        """From any thread."""
        self._calls.append(function)
        with suppress(OSError):  # If it is full, a wake-up is on its way; if closed, none is due.
            self._waker.send(b"\0")

    def reply(self, identity: bytes, frame: bytes) -> None:
        """It never waits: ZeroMQ drops what a client is too slow for."""
        self._socket.send(identity, zmq.SNDMORE)
        self._socket.send(b"", zmq.SNDMORE)
        self._socket.send(frame)

    def is_connected(self, connection: int) -> bool:
        """A connection's last messages can arrive after the news of its end."""
        self._read_events()
        return connection in self._connections

    def drain(self) -> None:
        """Closes the socket and ends the thread, once the listener is idle."""
        self.is_draining = True
        self.call_soon(lambda: None)

    def close(self) -> None:
        self._is_stopped = True
        self.drain()
        if self._thread:
            self._thread.join()
        else:
            self._close_socket()
        self._waker.close()
        self._wakeups.close()

    def _close_socket(self) -> None:
        self._socket.disable_monitor()
        self._context.destroy(linger=_LINGER_MS)

    def _run(self) -> None:
        steps: dict[object, Callable[[], None]] = {
            self._wakeups.fileno(): self._make_calls,
            self._events: self._read_events,
            self._socket: self._receive,
        }
        poller = zmq.Poller()
        for source in steps:
            poller.register(source, zmq.POLLIN)
        while not (self._is_stopped or (self.is_draining and self._listener.is_idle())):
            for source, _ in poller.poll():
                _guarded(steps[source])
        self._close_socket()

    def _read_events(self) -> None:
        """A descriptor's end is reported before it is closed, and so before it can be reused."""
        while self._events.poll(0):
            news = recv_monitor_message(self._events)
            if news["event"] == zmq.EVENT_ACCEPTED:
                self._connections.add(news["value"])
            else:
                self._connections.discard(news["value"])
                self._listener.on_disconnect(news["value"])

    def _make_calls(self) -> None:
        self._wakeups.recv(4096)
        while self._calls:
            _guarded(self._calls.popleft())

    def _receive(self) -> None:
        identity, delimiter, *frames = self._socket.recv_multipart(zmq.NOBLOCK, copy=False)
        if len(delimiter) or not frames:
            _log.warning("dropped a ZeroMQ message that did not come straight from a REQ socket")
            return
        connection = int(frames[0].get(zmq.SRCFD))
        self._listener.on_message(connection, identity.bytes, [each.buffer for each in frames])
