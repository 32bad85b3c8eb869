"""Decodes a file or a stream with PyAV, as far as it can be decoded."""

import errno
import threading
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

from ..._addresses import is_address
from ..._errors import InvalidArgumentError, file_error
from .connection import Connection
from .containers import open_container
from .frames import About, Frame
from .pixels import Converter
from .reader_thread import Reading
from .timing import Clock, Extent

_MOST_PIXELS = 8192 * 8192


def _main_stream(container: InputContainer, name: str) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise InvalidArgumentError(f"{name} has no video in it")
    best = container.streams.best("video")
    stream = next((each for each in streams if each is best), streams[0])
    if stream.codec_context is None:
        raise InvalidArgumentError(f"{name} is in a codec that PyAV's FFmpeg cannot decode")
    stream.codec_context.options = {"max_pixels": str(_MOST_PIXELS)}
    return stream


def _is_live(container: InputContainer) -> bool:
    """A server may also offer a recording, which has a duration or at least a size."""
    has_size = (container.size or 0) > 0 and container.format.name not in ("hls", "dash")
    return not (container.duration or has_size)


def _frame_count(container: InputContainer, stream: av.VideoStream) -> int | None:
    estimate = (container.duration or 0) / av.time_base * (stream.average_rate or 0)
    return stream.frames or round(estimate) or None


class _Decoder:
    """Carries on past damage, and remembers the first."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, is_live: bool) -> None:
        self._container, self._stream, self._is_live = container, stream, is_live
        self._extent = Extent(container, stream)
        # MPEG-TS marks a packet wherever two recordings were joined.
        self._trusts_marks = container.format.name != "mpegts"
        self._damage = ""
        self.read_failure: tuple[str, int | None] | None = None
        self.count = 0

    def _note(self, damage: str) -> None:
        self._damage = self._damage or f"is damaged near frame {self.count}: {damage}"

    def _decode(self, packet: "av.Packet[Any] | None") -> Iterator[av.VideoFrame]:
        try:
            frames = self._stream.decode(packet)
        except MemoryError:
            raise MemoryError from None
        except av.FFmpegError as error:
            self._note(str(error.strerror))
            return
        for frame in frames:
            if frame.is_corrupt:
                self._note("part of the picture is missing")
            yield frame
            self.count += 1

    def frames(self, stopped: threading.Event) -> Iterator[av.VideoFrame]:
        try:
            for packet in self._container.demux():
                if stopped.is_set():
                    return
                self._extent.add(packet)
                # An empty packet would tell the decoder that the video is over.
                if packet.stream.index == self._stream.index and packet.size:
                    if packet.is_corrupt and self._trusts_marks:
                        self._note("a packet is incomplete")
                    yield from self._decode(packet)
        except (av.FFmpegError, OSError) as error:
            if isinstance(error, av.InvalidDataError) and not self._is_live:
                self._note(str(error.strerror))
            else:
                self.read_failure = str(error.strerror), error.errno
        yield from self._decode(None)

    def fault(self) -> str:
        if self._extent.is_short():
            reached, stated = self._extent.reached, self._extent.stated
            return f"is cut short: it ends at {reached:.2f} s of {stated:.2f} s"
        return self._damage


def read(
    source: str, name: str, connection: Connection | None, stopped: threading.Event
) -> Reading:
    """`connection` is None for a file."""
    with open_container(source, name, connection) as container:
        stream = _main_stream(container, name)
        is_live = connection is not None and _is_live(container)
        has_no_length = is_address(source) and (is_live or (container.size or 0) <= 0)
        yield About(_frame_count(container, stream), is_live)
        decoder, convert = _Decoder(container, stream, is_live), Converter(stream)
        clock = Clock(container, stream, is_live)
        for frame in decoder.frames(stopped):
            seconds, duration = clock.place(frame)
            try:
                pixels = convert(frame)
            except (av.FFmpegError, ValueError) as error:
                raise InvalidArgumentError(
                    f"{name}: frame {decoder.count} cannot be converted to RGB: {error}"
                ) from None
            yield Frame(pixels, decoder.count, seconds, duration)
    if decoder.read_failure:
        reason, number = decoder.read_failure
        # FFmpeg gives EIO when an HTTP response of no stated length ends.
        if not (has_no_length and number == errno.EIO):
            if is_address(source) and not is_live and not decoder.count:
                reason += ". The server may lack the ranges that this file needs: download it first"
            raise file_error(f"cannot read {name} after {decoder.count} frames: {reason}", number)
    if not decoder.count:
        raise InvalidArgumentError(
            f"{name} has no frame that can be decoded: it is empty or damaged, or its frames have "
            f"over {_MOST_PIXELS} pixels"
        )
    # A camera is joined in mid-picture and loses packets, which is no failure.
    if not is_live and (fault := decoder.fault()):
        raise InvalidArgumentError(f"{name} {fault}. {decoder.count} frames were read")
