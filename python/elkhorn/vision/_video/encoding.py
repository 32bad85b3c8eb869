"""Encodes pictures with PyAV, as 8-bit 4:2:0 H.264, which every player takes, or VP9 for WebM."""

import math
from contextlib import ExitStack
from fractions import Fraction
from typing import IO, Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image

from .containers import open_container
from .sound import Sound

_TICKS_PER_SECOND = 90_000  # Exact for 24, 25, 29.97, 30 and 60 frames a second.
_LEAST_TICKS = 90  # Matroska counts in milliseconds.
_BT709 = 1
# Without B-frames, packets keep their order, and so their durations.
_H264 = "libx264", {"crf": "20", "preset": "veryfast", "bf": "0"}
_VP9 = "libvpx-vp9", {"crf": "28", "deadline": "realtime", "cpu-used": "7", "lag-in-frames": "0"}
# A camera's recording cannot be made again, so it is playable at every moment.
_FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}


class VideoEncoder:
    def __init__(self, file: IO[bytes], format: str, is_live: bool, sound: str | None) -> None:
        options = _FRAGMENTS if is_live and format in ("mp4", "mov") else {}
        self._open = ExitStack()
        self._output = av.open(file, "w", format, container_options=options)
        self._open.enter_context(self._output)
        self._is_live, self._sound_path = is_live, sound
        self._stream: av.VideoStream | None = None
        self._sound: Sound | None = None
        self._reformatter = VideoReformatter()
        self._durations: dict[int | None, int] = {}  # of frames in the encoder, by their times
        self._end = 0

    def _start(self, width: int, height: int, duration: float) -> av.VideoStream:
        codec, options = _VP9 if self._output.format.name == "webm" else _H264
        if self._is_live and codec == _H264[0]:
            options = {**options, "tune": "zerolatency"}
        # Only a hint for players, since each frame has its own time.
        rate = Fraction(1 / min(max(duration, 1 / 240), 1)).limit_denominator(1001)
        stream = self._output.add_stream(codec, rate, options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        encoder.time_base = stream.time_base = Fraction(1, _TICKS_PER_SECOND)
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        encoder.color_range = ColorRange.MPEG
        encoder.bit_rate = 0
        encoder.thread_type = "AUTO"
        if self._sound_path:
            source = open_container(self._sound_path, self._sound_path, None)
            self._sound = Sound(self._open.enter_context(source), self._output)
        return stream

    def _to_yuv(self, image: Image.Image) -> av.VideoFrame:
        pixels = np.asarray(image)
        if image.width % 2 or image.height % 2:  # 4:2:0 needs even sizes.
            pixels = np.pad(pixels, ((0, image.height % 2), (0, image.width % 2), (0, 0)), "edge")
        return self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels, "rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.MPEG,
        )

    def _mux(self, packets: list["av.Packet[Any]"]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            if self._sound:
                self._sound.copy_until((packet.pts or 0) / _TICKS_PER_SECOND)
            self._output.mux(packet)

    def add(self, image: Image.Image, start: float, end: float) -> None:
        frame = self._to_yuv(image)
        self._stream = self._stream or self._start(frame.width, frame.height, end - start)
        first = max(round(start * _TICKS_PER_SECOND), self._end)
        self._end = max(round(end * _TICKS_PER_SECOND), first + _LEAST_TICKS)
        frame.pts, frame.time_base = first, Fraction(1, _TICKS_PER_SECOND)
        self._durations[first] = self._end - first
        self._mux(self._stream.encode(frame))

    def finish(self, is_whole: bool) -> None:
        with self._open:
            if self._stream:
                self._mux(self._stream.encode(None))
            if self._sound:
                self._sound.copy_until(math.inf if is_whole else self._end / _TICKS_PER_SECOND)
