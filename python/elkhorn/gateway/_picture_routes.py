"""The HTTP routes that take a picture: DeepStack's, the plain one, and the page's."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from . import _findings
from ._access import Access
from ._bodies import MULTIPART, URLENCODED, media_type, read_chunks, read_form, read_whole
from ._budget import Budget
from ._models import Catalogue
from ._refusal import invalid
from ._replies import json_reply, to_json
from ._settings import MIB, Limits
from ._workers import Job, Workers

_DEEPSTACK_THRESHOLD = 0.4

_Fields = Mapping[str, bytes]


def _threshold(fields: _Fields, name: str = "threshold") -> float | None:
    """.NET's clients write a decimal comma in some countries."""
    if not (text := fields.get(name, b"").strip()):
        return None
    with suppress(ValueError):
        if 0 <= (value := float(text.replace(b",", b"."))) <= 1:
            return value
    raise invalid(f"{name} is {text[:40].decode('latin-1')!r}, and must be a number from 0 to 1")


def _picture_file(fields: _Fields) -> bytes:
    if file := fields.get("image"):
        return file
    raise invalid("there is no picture: send it in a multipart form, as the field 'image'")


class PictureRoutes:
    def __init__(self, models: Catalogue, workers: Workers, access: Access, limits: Limits) -> None:
        self._models, self._workers, self._access, self._limits = models, workers, access, limits
        total = max(limits.max_memory_mib, limits.max_body_mib) * MIB
        self._memory = Budget(total, MIB, "other requests fill the memory (--max-memory-mib)")
        self.routes = [
            Route("/v1/vision/detection", self._detect, methods=["POST"]),
            Route("/v1/vision/custom/list", self._list_detectors, methods=["GET", "POST"]),
            Route("/v1/vision/custom/{name:path}", self._detect, methods=["POST"]),
            Route("/v1/run", self._run, methods=["POST"]),
            Route("/v1/run/{name:path}", self._run, methods=["POST"]),
            Route("/page/draw", self._draw, methods=["POST"]),
        ]

    @asynccontextmanager
    async def _fields(self, request: Request, *form_types: str) -> AsyncIterator[_Fields]:
        """Of the query and the form, once the key is checked. Any other body is the picture."""
        fields = {name: value.encode() for name, value in request.query_params.items()}
        with self._memory.share() as reserve:
            chunks = read_chunks(request, self._limits.max_body_mib, reserve)
            if media_type(request) in form_types:
                form = await read_form(request, chunks)
                self._access.require_key(request, form.get("api_key", b""))
            else:
                self._access.require_key(request)
                form = {"image": await read_whole(chunks)}
            yield fields | form

    async def _list_detectors(self, request: Request) -> Response:
        async with self._fields(request, MULTIPART, URLENCODED):
            names = [each.name for each in self._models.models if each.spec and each.model.detects]
            return json_reply(to_json({"success": True, "models": names}))

    async def _detect(self, request: Request) -> Response:
        async with self._fields(request, MULTIPART, URLENCODED) as fields:
            served = self._models.find(request.path_params.get("name"))
            served.require_detector()
            if (threshold := _threshold(fields, "min_confidence")) is None:
                options = served.spec.options if served.spec else {}
                threshold = options.get("threshold", _DEEPSTACK_THRESHOLD)
            job = Job(served, _picture_file(fields), threshold, _findings.as_predictions)
            return json_reply(await self._workers.run(request, job))

    async def _run(self, request: Request) -> Response:
        # `curl --data-binary` calls any body a URL-encoded form.
        async with self._fields(request, MULTIPART) as fields:
            served = self._models.find(request.path_params.get("name"))
            job = Job(served, _picture_file(fields), _threshold(fields), _findings.as_list)
            return json_reply(await self._workers.run(request, job))

    async def _draw(self, request: Request) -> Response:
        async with self._fields(request, MULTIPART) as fields:
            served = self._models.find(request.query_params.get("model"), or_upload=True)
            job = Job(served, _picture_file(fields), _threshold(fields), _findings.as_drawing)
            return json_reply(await self._workers.run(request, job))
