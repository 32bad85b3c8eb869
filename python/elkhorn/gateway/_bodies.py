"""Reads a request's body into memory, within the limits, as a form or as it is."""

import math
from collections.abc import AsyncIterator, Callable
from io import BytesIO
from typing import cast

from python_multipart import create_form_parser
from python_multipart.multipart import Field, File
from starlette.requests import Request

from ._refusal import invalid, too_large
from ._settings import MIB

MULTIPART, URLENCODED = "multipart/form-data", "application/x-www-form-urlencoded"

_MOST_FIELDS = 32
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
    """Starlette's own reader would put large pictures on disk, and decode unnamed files as text."""
    parts: list[tuple[bytes | None, bytes]] = []

    def keep(part: Field | File) -> None:
        if len(parts) == _MOST_FIELDS:
            raise invalid(f"the form has more than {_MOST_FIELDS} fields")
        is_file = isinstance(part, File)
        value = cast(BytesIO, part.file_object).getvalue() if is_file else part.value  # type: ignore[union-attr]
        parts.append((part.field_name, value or b""))

    headers = {"Content-Type": request.headers["content-type"].encode("latin-1")}
    try:
        parser = create_form_parser(headers, keep, keep, _IN_MEMORY)
        async for chunk in chunks:
            parser.write(chunk)
        parser.finalize()
    except ValueError as error:
        raise invalid(f"the form cannot be read: {error}") from None
    fields = {(name or b"").decode("latin-1"): value for name, value in parts}
    parts.clear()  # The parser's callbacks form a cycle, which would keep the picture.
    return fields
