"""Copies a video file's audio into another, without decoding it."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from ..._errors import warn
from .timing import LONGEST_GAP_SECONDS, start_of


def _add_track(output: OutputContainer, stream: av.AudioStream) -> av.AudioStream:
    track = output.add_stream_from_template(stream)
    if stream.layout.name == "2 channels":  # As AVI and Matroska leave it, and MP4 refuses it.
        track.codec_context.layout = "stereo"
    return track


def _fits(stream: av.AudioStream, first: "av.Packet[Any]", format: str) -> bool:
    """A muxer refuses some audio only as it ends a file, so this writes a whole one."""
    try:
        with av.open(io.BytesIO(), "w", format) as trial:
            packet: av.Packet[Any] = av.Packet(bytes(first))
            packet.stream, packet.time_base = _add_track(trial, stream), first.time_base
            packet.pts, packet.dts, packet.duration = 0, 0, first.duration
            trial.mux(packet)
    except (av.FFmpegError, ValueError):
        return False
    return True


def _packets(source: InputContainer, stream: av.AudioStream) -> Iterator["av.Packet[Any]"]:
    """On the clock of the frames. Damage ends them, and is for the video's reader to report."""
    shift, last, following = -round(start_of(source) / (stream.time_base or 1)), None, 0
    longest_gap = LONGEST_GAP_SECONDS / (stream.time_base or 1)
    with suppress(av.FFmpegError):
        for packet in source.demux(stream):
            if packet.dts is None or not packet.size:
                continue
            if last is not None and not 0 < packet.dts + shift - last <= longest_gap:
                shift = following - packet.dts  # Two recordings were joined here.
            last = packet.pts = packet.dts = packet.dts + shift
            following = last + (packet.duration or 1)
            yield packet


class Sound:
    """The first audio track. Make it before anything is written to `output`."""

    def __init__(self, source: InputContainer, output: OutputContainer) -> None:
        self._output = output
        self._next = None
        if not source.streams.audio:
            return
        stream = source.streams.audio[0]
        self._packets = _packets(source, stream)
        if (first := next(self._packets, None)) is None:
            return
        if stream.codec_context is None or not _fits(stream, first, output.format.name):
            warn(f"the audio of {source.name} is left out: {output.format.name} cannot hold it")
            return
        self._track, self._next = _add_track(output, stream), first

    def copy_until(self, seconds: float) -> None:
        while (packet := self._next) is not None and (packet.pts or 0) * packet.time_base < seconds:
            packet.stream = self._track
            with suppress(av.InvalidDataError):  # One damaged packet must not cost the video.
                self._output.mux(packet)
            self._next = next(self._packets, None)
