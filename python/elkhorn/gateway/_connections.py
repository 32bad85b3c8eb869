"""Adds to uvicorn's HTTP connections the limits that keep a stalled client from blocking others."""

import asyncio
import math
import socket
from typing import Any, cast

from uvicorn.protocols.http.h11_impl import H11Protocol

from ._replies import error_body
from ._settings import Limits


class Connection(H11Protocol):
    """Each step has a deadline: waiting for a request, and receiving and answering one."""

    def __init__(self, limits: Limits, **options: Any) -> None:
        super().__init__(**options)
        self._limits = limits
        self._timer: asyncio.TimerHandle | None = None
        self._step_began = math.inf
        self._is_idle = True

    def _begin_step(self, is_idle: bool) -> None:
        if self._timer:
            self._timer.cancel()
        self._is_idle, self._step_began = is_idle, self.loop.time()
        seconds = self._limits.idle_seconds + (0 if is_idle else self._limits.max_run_seconds)
        self._timer = self.loop.call_later(seconds, self.transport.abort)

    def _worth(self) -> tuple[bool, float]:
        is_running = bool(self.cycle) and not (self.cycle.more_body or self.cycle.response_complete)
        return is_running, self._step_began

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._begin_step(is_idle=True)
        if len(self.connections) > self._limits.max_connections:
            # Refusing the newest would let stalled connections lock everyone out.
            oldest = min(cast(set[Connection], self.connections), key=Connection._worth)
            self.connections.remove(oldest)
            oldest.transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._is_idle:
            self._begin_step(is_idle=False)
        super().data_received(data)

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self._begin_step(is_idle=True)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        head = b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\nconnection: close"
        self.transport.write(head + b"\r\n\r\n" + error_body("the request is not valid HTTP/1.1"))
        self.transport.close()
