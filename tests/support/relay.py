"""Stands between a remote device and a server, to watch, delay or change their messages."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import grpc

from support.protocol import methods
from support.waiting import PATIENCE


class Relay:
    """Passes calls on. A hook takes the request, its context and the server's reply."""

    def __init__(self, connection):
        self.hooks, self.calls = {}, []
        self._connection = connection
        self.server = grpc.server(ThreadPoolExecutor(128))
        for name, (path, request_type, _) in methods().items():
            if name == "ModelStreamInfer":
                kind, forward = grpc.stream_stream_rpc_method_handler, self._forward_stream
            else:
                kind, forward = grpc.unary_unary_rpc_method_handler, partial(self._forward, name)
            if name != "Watch":
                handlers = {name: kind(forward, request_type.FromString)}
                self.server.add_registered_method_handlers(path.split("/")[1], handlers)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def _hooked(self, name, request, context, reply):
        replaced = self.hooks.get(name, lambda *_: None)(request, context, reply)
        return replaced if isinstance(replaced, bytes) else reply.SerializeToString()

    def _forward(self, name, request, context):
        self.calls.append(name)
        try:
            reply = self._connection.method(name)(request, timeout=PATIENCE)
        except grpc.RpcError as error:
            context.set_trailing_metadata(error.trailing_metadata())
            context.abort(error.code(), error.details())
        return self._hooked(name, request, context, reply)

    def _forward_stream(self, requests, context):
        name, outgoing = "ModelStreamInfer", SimpleQueue()
        replies = self._connection.stream(iter(outgoing.get, None))
        try:
            for request in requests:
                self.calls.append(name)
                outgoing.put(request)
                yield self._hooked(name, request, context, next(replies))
        finally:
            outgoing.put(None)


class MutingRelay:
    """Passes bytes on. Once `muted` is set, the client gets answers to its pings and no others."""

    _HEADER_BYTES = 9
    _FRAMES_OF_CALLS = (0, 1, 3)  # HTTP/2's DATA, HEADERS and RST_STREAM

    def __init__(self, server):
        self.muted = threading.Event()
        self._sockets = [listener := socket.create_server(("127.0.0.1", 0))]
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self._start(self._accept, listener, server.socket_address)

    @staticmethod
    def _start(work, *arguments):
        def until_closed():
            with suppress(OSError):
                work(*arguments)

        threading.Thread(target=until_closed, daemon=True).start()

    def _accept(self, listener, address):
        while True:
            client, server = listener.accept()[0], socket.create_connection(address)
            self._sockets += client, server
            self._start(self._copy, client, server)
            self._start(self._copy_frames, server, client)

    def _copy(self, source, sink):
        while data := source.recv(1 << 16):
            sink.sendall(data)

    def _copy_frames(self, source, sink):
        with source.makefile("rb") as reader:
            while len(header := reader.read(self._HEADER_BYTES)) == self._HEADER_BYTES:
                body = reader.read(int.from_bytes(header[:3]))
                if not (self.muted.is_set() and header[3] in self._FRAMES_OF_CALLS):
                    sink.sendall(header + body)

    def close(self):
        for each in self._sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
