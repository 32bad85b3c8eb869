"""Opens a video, an animation or a stream with the reader that suits it."""

import functools
import importlib.util
import os
import re
import stat

from ..._addresses import is_address, without_secrets
from ..._arguments import PathLike, instance, path_bytes, positive, text
from ..._errors import UnsupportedError
from ..._files import cannot
from . import animation
from .connection import TIMEOUT_SECONDS, Connection
from .frames import About, Frames
from .reader_thread import read_on_thread

INSTALL_PYAV = "pip install 'elkhorn[video]'"


def has_pyav() -> bool:
    return importlib.util.find_spec("av") is not None


def is_camera(path: PathLike) -> bool:
    """Whether it is a Video4Linux node, or a link to one as in /dev/v4l/by-id."""
    return bool(re.fullmatch(r"/dev/video\d+", os.path.realpath(path)))


def name_of(source: PathLike) -> str:
    """For messages and results."""
    return without_secrets(str(source)) if is_address(source) else os.fsdecode(source)


def _check_file(path: str) -> None:
    try:
        # Opening a FIFO would wait for a writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(None, "it is not a regular file")
        open(path, "rb").close()
    except OSError as error:
        raise cannot("read", path, error) from None


def open_video(source: PathLike, connection: Connection) -> tuple[About, Frames]:
    if is_address(source):
        source, is_stream = text("source", source), True
    else:
        source = os.fsdecode(path_bytes("source", source))
        is_stream = is_camera(source)
    name = name_of(source)
    if not is_stream:
        _check_file(source)
        if animation.has_animation_format(source):
            return read_on_thread(lambda _: animation.read(source), name, None)
    try:
        from . import decoding
    except ImportError as error:
        raise UnsupportedError(f"{name}: video needs PyAV ({error}). Run: {INSTALL_PYAV}") from None
    read = functools.partial(decoding.read, source, name, connection if is_stream else None)
    return read_on_thread(read, name, connection.timeout if is_stream else None)


def read_video(
    source: PathLike, *, timeout: float = TIMEOUT_SECONDS, verify: bool = True
) -> Frames:
    """Yields the frames of a video file, an animated picture, a stream's URL or /dev/videoN.

    All but animated pictures need PyAV. A damaged file yields the frames that it has, and then
    raises `InvalidArgumentError`. A stream raises `OSError` if it takes over `timeout` seconds to
    open or to send a frame, or if its certificate is not trusted and `verify` is true. Closing the
    generator releases the source.
    """
    return open_video(
        source, Connection(positive("timeout", timeout), instance("verify", verify, bool))
    )[1]
