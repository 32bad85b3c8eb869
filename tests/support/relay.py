"""Stands between a remote device and a server, to watch, delay or change their messages."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from support.protocol import methods
from support.waiting import PATIENCE


class Relay:
    """Passes unary calls on. A hook takes the request, its context and the server's reply."""

    def __init__(self, connection):
        self.hooks, self.calls = {}, []
        self.server = grpc.server(ThreadPoolExecutor(128))
        for name, (path, request_type, _) in methods().items():
            if name not in ("Watch", "ModelStreamInfer"):
                handler = grpc.unary_unary_rpc_method_handler(
                    self._forwarder(connection, name), request_type.FromString
                )
                self.server.add_registered_method_handlers(path.split("/")[1], {name: handler})
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def _forwarder(self, connection, name):
        def forward(request, context):
            self.calls.append(name)
            try:
                reply = connection.method(name)(request, timeout=PATIENCE)
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            replaced = self.hooks.get(name, lambda *_: None)(request, context, reply)
            return replaced if isinstance(replaced, bytes) else reply.SerializeToString()

        return forward
