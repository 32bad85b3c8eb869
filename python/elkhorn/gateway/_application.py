"""The ASGI application: it checks each request, routes it, and answers any failure in JSON."""

import logging
from collections.abc import Sequence
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from ._access import Access
from ._metrics import Metrics
from ._refusal import Refusal, describe
from ._replies import error_reply
from ._status_routes import HEALTH_PATHS

_log = logging.getLogger(__name__)


class Application:
    def __init__(self, routes: Sequence[Route], access: Access, metrics: Metrics) -> None:
        self._router = Router(routes, redirect_slashes=False)
        self._access, self._metrics = access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # The router then raises its errors, and does not answer in plain text.
        scope["path"] = scope["path"].removesuffix("/") or "/"
        try:
            if scope["path"] not in HEALTH_PATHS:
                self._access.refuse_other_sites(Request(scope))
            await self._router(scope, receive, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            await self._reply_to(error, scope)(scope, receive, send)

    def _reply_to(self, error: Exception, scope: Scope) -> Response:
        what = f"{scope['method']:.20} {scope['path']!r:.200}"
        if isinstance(error, HTTPException):
            error = Refusal(HTTPStatus(error.status_code), f"there is no route for {what}")
        if isinstance(error, Refusal):
            _log.warning("refused %s from %s: %s", what, (scope["client"] or "?")[0], error)
            self._metrics.count_refusal("http", error.status)
            return error_reply(error.status, str(error))
        _log.warning("%s failed: %s", what, describe(error))
        return error_reply(HTTPStatus.INTERNAL_SERVER_ERROR, describe(error))
