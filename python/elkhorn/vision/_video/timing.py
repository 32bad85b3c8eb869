"""Gives decoded frames their times, and notices a file that ends before its stated length."""

import time
from typing import Any

import av
from av.container import InputContainer

# A longer step comes from damage or a clock that was set, and an MP4 could not hold it.
LONGEST_GAP_SECONDS = 3600
_USUAL_RATE = 25
# A run of JPEGs has no timestamps, and FFmpeg makes them up.
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe")
_LEAST_MISSING_SECONDS = 0.1


def start_of(container: InputContainer) -> float:
    """The timestamp, in seconds, that a player shows as 0."""
    return (container.start_time or 0) / av.time_base


class Clock:
    """Its times never go back, though timestamps do where recordings were joined."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, is_live: bool) -> None:
        self._uses_arrival = is_live and container.format.name in _UNTIMED_FORMATS
        # AVI stores only the order of decoding, so its guessed presentation times are shuffled.
        self._uses_dts = container.format.name == "avi"
        self._tick = stream.time_base or 0
        self._usual_duration = 1 / float(stream.guessed_rate or stream.average_rate or _USUAL_RATE)
        self._origin = None if is_live or self._uses_dts else start_of(container)
        self._last: tuple[float, float] | None = None

    def _stamp(self, frame: av.VideoFrame) -> float | None:
        if self._uses_arrival:
            return time.monotonic()
        ticks = frame.dts if self._uses_dts else frame.pts
        return None if ticks is None else float(ticks * self._tick)

    def place(self, frame: av.VideoFrame) -> tuple[float, float]:
        """The frame's time and duration, in seconds."""
        last_time, last_duration = self._last or (0.0, 0.0)
        seconds = last_time + last_duration
        if (stamp := self._stamp(frame)) is not None:
            step = -1 if self._origin is None else round(stamp - self._origin, 6) - last_time
            if self._origin is None or not 0 <= step <= LONGEST_GAP_SECONDS:
                self._origin = stamp - seconds
            seconds = stamp - self._origin
        stated = float(max(frame.duration or 0, 0) * self._tick)
        self._last = (
            abs(round(seconds, 6)),
            min(stated or self._usual_duration, LONGEST_GAP_SECONDS),
        )
        return self._last


class Extent:
    """Compares how far the packets reach with what the header states.

    FFmpeg takes a cut between two packets for the end. Only some formats state their length: for
    the others, FFmpeg's figure is an estimate.
    """

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._video = stream.index
        self._counts_all_streams = container.format.name in ("matroska,webm", "flv")
        self.stated = self.reached = self._longest_step = 0.0
        if self._counts_all_streams:
            self.stated = (container.duration or 0) / av.time_base + min(start_of(container), 0)
        elif container.format.name == "avi":
            self.stated = float(stream.frames * (stream.time_base or 0))
        elif container.format.name.startswith("mov,"):
            ticks = (stream.duration or 0) + min(stream.start_time or 0, 0)
            self.stated = float(ticks * (stream.time_base or 0))

    def add(self, packet: "av.Packet[Any]") -> None:
        is_video = packet.stream.index == self._video
        ticks = packet.dts if packet.pts is None else packet.pts
        if ticks is not None and (is_video or self._counts_all_streams):
            end = float((ticks + (packet.duration or 0)) * packet.time_base)
            if is_video and self.reached:
                self._longest_step = max(self._longest_step, end - self.reached)
            self.reached = max(self.reached, end)

    def is_short(self) -> bool:
        """The last frame's duration may be unknown, so that much can be missing."""
        return self.stated - self.reached > max(1.5 * self._longest_step, _LEAST_MISSING_SECONDS)
