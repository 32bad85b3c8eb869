"""Writes HTTP replies. Errors are JSON too, since anything else ends Frigate's detector."""

import json
from http import HTTPStatus

from starlette.responses import Response


def to_json(document: object) -> bytes:
    return json.dumps(document, allow_nan=False, separators=(",", ":")).encode()


def json_reply(body: bytes, status: int = HTTPStatus.OK) -> Response:
    return Response(body, status, media_type="application/json")


def error_body(why: str) -> bytes:
    return to_json({"success": False, "error": why})


def error_reply(status: int, why: str) -> Response:
    reply = json_reply(error_body(why), status)
    if status == HTTPStatus.UNAUTHORIZED:
        reply.headers["WWW-Authenticate"] = "Bearer"
    return reply
