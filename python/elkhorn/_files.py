"""Reads the files that users name, with errors that say which one failed."""

import os
import stat

from ._arguments import INT32_MAX, ModelSource, PathLike, path_bytes
from ._errors import InvalidArgumentError, InvalidModelError, file_error


def read_file(name: str, path: PathLike, limit: int) -> bytes:
    encoded = path_bytes(name, path)
    try:
        found = os.stat(encoded)
        if not stat.S_ISDIR(found.st_mode) and not stat.S_ISREG(found.st_mode):
            raise OSError(None, "it is not a regular file")
        if found.st_size > limit:
            raise OSError(None, f"it has {found.st_size} bytes, and the limit is {limit}")
        with open(encoded, "rb") as file:
            return file.read()
    except OSError as error:
        raise cannot("read", path, error) from None


def cannot(verb: str, path: PathLike, error: OSError) -> Exception:
    return file_error(f"cannot {verb} '{os.fsdecode(path)}': {error.strerror}", error.errno)


def model_bytes(source: ModelSource) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    return read_file("model", source, INT32_MAX)


def minisign_text(name: str, source: PathLike | bytes) -> bytes:
    """A key or a signature, given as its text or as the path of its file."""
    limit = 1 << 16
    if isinstance(source, bytes):
        text = source
    elif isinstance(source, str) and _is_minisign_text(source) and not os.path.exists(source):
        text = source.encode()
    else:
        text = read_file(name, source, limit)
    if b"\0" in text:
        error = InvalidModelError if name == "signature" else InvalidArgumentError
        raise error(f"the {name} is not the UTF-8 text that minisign writes")
    return text


def _is_minisign_text(text: str) -> bool:
    return "untrusted comment:" in text or (text.lstrip().startswith("RW") and "." not in text)
