"""The HTTP routes that report on the gateway: the page, the metrics and the health checks."""

import re
from collections.abc import Callable
from http import HTTPStatus
from importlib import resources
from typing import Any

from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .. import __version__
from ._access import Access
from ._metrics import Metrics
from ._models import Catalogue
from ._readings import Readings
from ._replies import error_reply, json_reply, to_json

HEALTH_PATHS = ("/healthz", "/readyz")

_PAGE_FILES = {
    "/": ("index.html", "text/html"),
    "/page/page.css": ("page.css", "text/css"),
    "/page/page.js": ("page.js", "text/javascript"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
}


def _page_file(name: str, media_type: str) -> Callable[[Request], Response]:
    file = resources.files(__package__) / "page" / name
    return lambda _: Response(file.read_bytes(), headers=_PAGE_HEADERS, media_type=media_type)


def _deny_updates(_: Request) -> Response:
    """Blue Iris is reported to take CodeProject.AI for absent unless it gets all these fields."""
    major, minor, patch = map(int, re.findall(r"\d+", __version__)[:3])
    version = {"major": major, "minor": minor, "patch": patch, "build": 0, "securityUpdate": False}
    described = version | dict.fromkeys(("preRelease", "file", "releaseNotes"), "")
    versions = dict.fromkeys(("version", "current", "latest"), described)
    return json_reply(to_json({"success": True, "updateAvailable": False, **versions}))


class StatusRoutes:
    """Starlette runs a plain function on a thread, where it may wait for a remote device."""

    def __init__(
        self, models: Catalogue, readings: Readings, metrics: Metrics, access: Access
    ) -> None:
        self._models, self._readings, self._metrics = models, readings, metrics
        self._access = access
        self.routes = [
            *(Route(path, _page_file(*file)) for path, file in _PAGE_FILES.items()),
            *(Route(path, self._health) for path in HEALTH_PATHS),
            Route("/v1/server/status/ping", self._health),
            Route("/v1/status/updateavailable", _deny_updates),
            Route("/page/status", self._status),
            Route("/metrics", self._scrape),
        ]

    async def _health(self, request: Request) -> Response:
        if request.scope["path"] == "/readyz" and not self._readings.device.healthy:
            return error_reply(HTTPStatus.SERVICE_UNAVAILABLE, "the device has failed")
        return json_reply(to_json({"success": True}))

    def _scrape(self, request: Request) -> Response:
        self._access.require_key(request)
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._metrics.registry), headers={"Content-Type": media_type})

    def _status(self, request: Request) -> Response:
        self._access.require_key(request)
        status = {
            "version": __version__,
            "devices": [self._readings.take()],
            "seconds": self._readings.seconds,
            "models": self._describe_models(),
        }
        return json_reply(to_json(status))

    def _describe_models(self) -> list[dict[str, Any]]:
        totals = self._metrics.totals()
        return [
            {
                "name": served.name,
                "task": served.model.task,
                "head": served.model.head,
                "width": served.model.width,
                "height": served.model.height,
                "device": self._readings.device.uri,
                "uploaded": served.spec is None,
                "requests": totals[served.name, "ok"] + totals[served.name, "failed"],
                "failures": totals[served.name, "failed"],
                "pending": totals[served.name, "pending"],
                "detectors": served.detectors,
            }
            for served in self._models.models
        ]
