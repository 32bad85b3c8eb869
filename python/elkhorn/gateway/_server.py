"""Puts the gateway together, and runs it until a signal asks it to drain."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from types import FrameType
from typing import Any, cast

import prometheus_client
import uvicorn

from .._device import Device
from .._errors import Error
from ._access import Access
from ._addresses import Endpoint, TcpAddress, listen
from ._application import Application
from ._connections import Connection
from ._frigate import FrigateService
from ._metrics import Metrics
from ._models import Catalogue
from ._picture_routes import PictureRoutes
from ._readings import Readings
from ._router import Router
from ._settings import MIB, Limits, ModelSpec, Settings
from ._status_routes import StatusRoutes
from ._workers import Workers

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02


class _Server(uvicorn.Server):
    def __init__(
        self,
        application: Application,
        router: Router,
        device: Device,
        limits: Limits,
        on_ready: Callable[[], None],
    ) -> None:
        config = uvicorn.Config(
            application,
            http=cast(Any, partial(Connection, limits)),
            loop="asyncio",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=[("X-Content-Type-Options", "nosniff")],
            timeout_keep_alive=cast(int, limits.idle_seconds),
        )
        super().__init__(config)
        self._router, self._device, self._limits, self._on_ready = router, device, limits, on_ready
        self._is_hurried = False

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would raise the signal again in the end, and so not exit with 0."""
        self._is_hurried, self.should_exit = self.should_exit, True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        _log.info("stopping")
        self._router.drain()
        deadline = time.monotonic() + self._limits.drain_seconds
        http = asyncio.create_task(super().shutdown(sockets))
        while not http.done() or self._router.is_running:
            if self._is_hurried or time.monotonic() > deadline:
                _log.warning("giving up on the requests that are left")
                for connection in list(self.server_state.connections):
                    connection.transport.abort()
                self._device._abandon()
                break
            await asyncio.sleep(_POLL_SECONDS)
        await http


def _load(models: Catalogue, spec: ModelSpec) -> None:
    try:
        model = models.load(spec).model
    except Error as error:
        error.args = (f"the model {spec.name!r}: {error}",)
        raise
    if model.detects and not model.labels:
        _log.warning("%r has no labels, which DeepStack's clients need: see --labels", spec.name)


def serve(
    settings: Settings,
    http: Sequence[TcpAddress],
    zmq: Sequence[Endpoint],
    open_device: Callable[[], Device],
    announce: Callable[[dict[str, list[str]]], None],
) -> None:
    limits = settings.limits
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    with ExitStack() as stack:
        sockets = [stack.enter_context(listen(address)) for address in http]
        device = open_device()
        stack.enter_context(device)
        stack.callback(device.cancel_all)
        device.on_thermal = lambda _: _log.warning("%s warns that it is hot", device.uri)
        readings = Readings(device)
        metrics = Metrics(readings)
        models = Catalogue(device, settings, metrics)
        for spec in settings.models:
            _load(models, spec)

        access = Access(settings, all(address.is_loopback for address in http))
        workers = Workers(device._native.capacity(), metrics, limits)
        routes = [
            *PictureRoutes(models, workers, access, limits).routes,
            *StatusRoutes(models, readings, metrics, access).routes,
        ]
        # ZeroMQ hangs up on a longer frame, so leave room to tell a client of the limit.
        most_frame_bytes = 2 * max(limits.max_upload_mib, limits.max_body_mib) * MIB
        # Last, since a start that failed later would swallow a handshake that Frigate sends once.
        router = stack.enter_context(closing(Router(zmq, most_frame_bytes)))
        router.start(stack.enter_context(closing(FrigateService(router, models, metrics, limits))))
        urls = [f"http://{TcpAddress(*each.getsockname()[:2])}" for each in sockets]
        on_ready = partial(announce, {"http": urls, "zmq": router.endpoints})
        _log.info("using %s (%s)", device.uri, device.info.name)
        _Server(Application(routes, access, metrics), router, device, limits, on_ready).run(sockets)
