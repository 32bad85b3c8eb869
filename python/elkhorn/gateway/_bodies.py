"""Reads a request's body into memory, within the limits, as a form or as it is."""

import math
from collections.abc import AsyncIterator, Callable
from io import BytesIO
from typing import cast
from urllib.parse import parse_qsl

from python_multipart import create_form_parser
from starlette.requests import Request

from ._refusal import invalid, too_large
from ._settings import MIB

MULTIPART, URLENCODED = "multipart/form-data", "application/x-www-form-urlencoded"

_MOST_FIELDS = 32
_MOST_URLENCODED_BYTES = 1 << 14  # Such a form has a key at most, and no picture.
_IN_MEMORY = {"MAX_MEMORY_FILE_SIZE": math.inf, "MAX_FIELD_SIZE": math.inf}


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_chunks(
    request: Request, most_mib: int, reserve: Callable[[int, float], None]
) -> AsyncIterator[bytes]:
    stated, size = int(request.headers.get("content-length", 0)), 0
    chunks = request.stream()
    while max(stated, size) <= most_mib * MIB:
        if not (chunk := await anext(chunks, b"")):
            return
        size += len(chunk)
        reserve(min(size, most_mib * MIB), 0)
        yield chunk
    raise too_large(f"the body is larger than {most_mib} MiB (--max-body-mib)")


async def read_whole(chunks: AsyncIterator[bytes]) -> bytes:
    body = BytesIO()
    async for chunk in chunks:
        body.write(chunk)
    return body.getvalue()


async def read_form(request: Request, chunks: AsyncIterator[bytes]) -> dict[str, bytes]:
    if media_type(request) == MULTIPART:
        return await _read_multipart(request.headers["content-type"], chunks)
    pairs = parse_qsl((await read_whole(chunks))[:_MOST_URLENCODED_BYTES].decode("latin-1"))
    return {name: value.encode() for name, value in pairs}


async def _read_multipart(content_type: str, chunks: AsyncIterator[bytes]) -> dict[str, bytes]:
    """Starlette's own reader would put large pictures on disk, and decode unnamed files as text."""
    parts: list[tuple[bytes | None, bytes | None]] = []

    def keep(name: bytes | None, value: bytes | None) -> None:
        if len(parts) == _MOST_FIELDS:
            raise invalid(f"the form has more than {_MOST_FIELDS} fields")
        parts.append((name, value))

    try:
        form = create_form_parser(
            {"Content-Type": content_type.encode("latin-1")},
            lambda field: keep(field.field_name, field.value),
            lambda file: keep(file.field_name, cast(BytesIO, file.file_object).getvalue()),
            _IN_MEMORY,
        )
        try:
            async for chunk in chunks:
                form.write(chunk)
            form.finalize()
        finally:
            form.parser = None  # Its callbacks form a cycle, which would keep the picture.
    except ValueError as error:
        raise invalid(f"the form cannot be read: {error}") from None
    return {(name or b"").decode("latin-1"): value or b"" for name, value in parts}
