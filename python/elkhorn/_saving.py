"""Writes files atomically, and refuses to overwrite unrelated ones."""

import errno
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from . import _posix
from ._arguments import PathLike, path_bytes
from ._errors import file_error
from ._files import cannot

Content: TypeAlias = bytes | memoryview

_MOST_LINKS = 40  # as in Linux
_ENDS_BYTES = 256

# A folder that is closed to us, or a file that is mounted on its own, as in a container.
_CANNOT_RENAME = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)


@contextmanager
def _writing(path: PathLike) -> Iterator[bytes]:
    encoded = path_bytes("path", path)
    try:
        yield encoded
    except OSError as error:
        raise cannot("write", path, error) from None


def _follow_links(path: bytes) -> bytes | None:
    """The name that `open` would write to, or None for an open descriptor such as /dev/stdout."""
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(path))
        if _posix.is_descriptor_folder(folder):
            return None
        if not os.path.islink(path):
            return path
        path = os.path.join(folder, os.readlink(path))
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _regular_target(path: bytes) -> bytes | None:
    """None unless `path` leads to a regular file, or to a name that is free."""
    target = _follow_links(path)
    return target if target and (os.path.isfile(target) or not os.path.exists(target)) else None


def _is_standard_stream(path: bytes) -> bool:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return True
    return False


def _create(path: bytes, content: Content, like: os.stat_result | None = None) -> None:
    """Fails if the name is taken, and leaves nothing behind if it fails later."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if like else 0o666)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if like:
                _posix.copy_owner_and_mode(like, descriptor)
                os.fsync(descriptor)  # before the old content is let go
    except BaseException:
        os.unlink(path)
        raise


def _write_and_rename(target: bytes, content: Content, old: os.stat_result | None) -> None:
    beside = os.path.join(os.path.dirname(target), f".elkhorn-{os.urandom(8).hex()}".encode())
    _create(beside, content, old)
    try:
        os.replace(beside, target)
    except OSError:
        os.unlink(beside)
        raise


def _write_in_place(descriptor: int, content: Content, old_size: int) -> None:
    """Grows the file first, so that a full disk is met while the old content is whole."""
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.seek(old_size)
            file.write(content[old_size:])
    except BaseException:
        os.ftruncate(descriptor, old_size)
        raise
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        file.write(content[:old_size])
        file.truncate(len(content))


def _replace(target: bytes, content: Content) -> None:
    # Renaming alone would also replace a file that is read-only.
    descriptor = os.open(target, os.O_WRONLY)
    try:
        old = os.fstat(descriptor)
        try:
            _write_and_rename(target, content, old)
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
            _write_in_place(descriptor, content, old.st_size)
    finally:
        os.close(descriptor)


def write_file(path: PathLike, content: Content) -> None:
    """Replaces whatever file is there, but only once all of `content` is written."""
    with _writing(path) as encoded:
        if not (target := _regular_target(encoded)):
            # The shell may have opened our output with >>, and what is in it must stay.
            with open(encoded, "ab" if _is_standard_stream(encoded) else "wb") as stream:
                stream.write(content)
        elif os.path.exists(target):
            _replace(target, content)
        else:
            _write_and_rename(target, content, None)


def holds_other_data(path: PathLike, own: bytes) -> bool:
    """Whether a file is there that is neither empty nor an earlier output of the caller's.

    `own` is a pattern for the start and the end of such an output, with `.*` between them.
    """
    with _writing(path) as encoded:
        target = _regular_target(encoded)
        if not target or not os.path.exists(target):
            return False
        with open(target, "rb") as file:
            ends = file.read(_ENDS_BYTES)
            file.seek(max(len(ends), os.path.getsize(target) - _ENDS_BYTES))
            ends += file.read(_ENDS_BYTES)
    return bool(ends) and not re.fullmatch(own, ends, re.DOTALL)


def refuse_other_data(path: PathLike, own: bytes, kind: str, remedy: str) -> None:
    if holds_other_data(path, own):
        raise file_error(
            f"'{os.fsdecode(path)}' exists, and is not {kind} that elkhorn wrote. {remedy}",
            errno.EEXIST,
        )


def numbered_names(path: str) -> Iterator[str]:
    """a.png, a-2.png, a-3.png and so on."""
    stem, suffix = os.path.splitext(path)
    return itertools.chain([path], (f"{stem}-{number}{suffix}" for number in itertools.count(2)))


def _holds(path: bytes, content: Content) -> bool:
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) == len(content):
            with open(path, "rb") as file:
                return file.read() == content
    return False


def write_if_free(path: PathLike, content: Content) -> bool:
    """Replaces nothing. True if the file now holds `content`, which it may have done already."""
    with _writing(path) as encoded:
        try:
            _create(encoded, content)
        except FileExistsError:
            return _holds(encoded, content)
    return True
