"""Opens files, streams and cameras with FFmpeg, each with access to nothing else."""

import errno
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import av
from av.container import InputContainer

from ..._addresses import is_address
from ..._errors import InvalidArgumentError, file_error
from .connection import Connection

_SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "tcp", "udp", "rtp", "srt")
_TLS_SCHEMES = ("rtsps://", "https://", "rtmps://")
# Without "file", so that a server's playlist cannot name the files of this machine.
_NETWORK_PROTOCOLS = ",".join([*_SCHEMES, "tls", "crypto", "httpproxy"])
# These name other files or addresses, or else show any text as a video.
_NOT_VIDEO_FILES = {"concat", "dash", "hls", "imf", "sdp", "tty", "bin", "xbin", "adf", "idf"}


def _open_file(path: str, stack: ExitStack) -> InputContainer:
    options = {
        "protocol_whitelist": "none",  # Python reads the file, so FFmpeg need open nothing.
        "format_whitelist": ",".join(av.formats_available - _NOT_VIDEO_FILES),
    }
    file = stack.enter_context(open(path, "rb", buffering=0))  # noqa: SIM115
    try:
        return av.open(file, "r", container_options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError) as error:
        if error.errno in (errno.EIO, errno.ENOMEM):
            raise
        raise InvalidArgumentError(
            f"{path} is not a video that FFmpeg reads. It may be a playlist, or a recording that "
            "was cut off before its index was written"
        ) from None


def _open_address(address: str, name: str, connection: Connection) -> InputContainer:
    scheme, rest = address.split("://", 1)
    scheme = scheme.lower()
    if scheme not in _SCHEMES:
        raise InvalidArgumentError(f"{name}: a stream's scheme is one of {', '.join(_SCHEMES)}")
    options = {
        "protocol_whitelist": _NETWORK_PROTOCOLS,
        "rtsp_flags": "prefer_tcp",  # UDP loses packets, and does not reach into containers.
        "fpsprobesize": "0",  # Frames that are read to measure the rate arrive late.
        "tls_verify": str(int(connection.verify)),  # For any scheme, as HTTP may redirect to HTTPS.
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    # The caller gives up after the timeout. This later one frees the thread that it leaves behind.
    return av.open(
        f"{scheme}://{rest}",
        "r",
        container_options=options,
        timeout=2 * connection.timeout,
        metadata_errors="replace",
    )


def _why_not_opened(error: av.FFmpegError, source: str, connection: Connection | None) -> str:
    is_verified = connection and connection.verify and source.lower().startswith(_TLS_SCHEMES)
    if is_verified and error.errno == errno.EIO:  # FFmpeg says no more of a failed handshake.
        return (
            "TLS failed, as it does when the certificate is not trusted or is for another name. "
            "Put the certificate in $SSL_CERT_FILE, or give --no-verify (verify=False in Python)"
        )
    return str(error.strerror)


@contextmanager
def open_container(
    source: str, name: str, connection: Connection | None
) -> Iterator[InputContainer]:
    """`connection` is None for a file. PyAV's errors quote passwords, so none is passed on."""
    with ExitStack() as stack:
        try:
            if connection is None:
                container = _open_file(source, stack)
            elif is_address(source):
                container = _open_address(source, name, connection)
            else:
                container = av.open(source, "r", format="v4l2")
        except av.FFmpegError as error:
            reason = _why_not_opened(error, source, connection)
            failure = file_error(f"cannot open {name}: {reason}", error.errno)
        else:
            yield stack.enter_context(container)
            return
    raise failure
