"""Runs a model on each frame of a video for `elkhorn run`, and saves the marked video."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import elkhorn
from elkhorn import vision
from elkhorn._files import cannot
from elkhorn.vision._video.connection import TIMEOUT_SECONDS, Connection
from elkhorn.vision._video.frames import About, Frames
from elkhorn.vision._video.reading import open_video
from elkhorn.vision._video.writing import WRITTEN_SUFFIXES, Writer, usual_suffix

from ._run_inputs import VIDEO_SUFFIXES, Input
from ._run_report import Outcome, Report, fields_of
from ._run_results import GrowingFile, ResultFolder
from ._run_signals import Signals
from ._terminal import plain

_LONGEST_STEM = 100


def names_a_file(save: Path, inputs: list[Input]) -> bool:
    """Whether --save is the marked video's own name, as in marked.mp4, rather than a folder."""
    suffix = save.suffix.lower()
    looks_like_video = suffix in VIDEO_SUFFIXES or suffix in WRITTEN_SUFFIXES
    if not looks_like_video or save.is_dir() or not any(each.is_video for each in inputs):
        return False
    if len(inputs) > 1:
        raise elkhorn.InvalidArgumentError(
            f"--save {save} names one video, and there are {len(inputs)} inputs: give a folder"
        )
    if suffix not in WRITTEN_SUFFIXES:
        raise elkhorn.InvalidArgumentError(f"--save writes {', '.join(WRITTEN_SUFFIXES)}: {save}")
    return True


def _stem(video: Input) -> str:
    if isinstance(video.source, Path):
        return video.source.stem
    host_and_path = video.name.split("://", 1)[1].split("?")[0]
    host_and_path = re.sub(r"(/[^/]*)\.\w+$", r"\1", host_and_path)
    return re.sub(r"[^A-Za-z0-9.]+", "-", host_and_path).strip("-.")[:_LONGEST_STEM] or "stream"


class _Recording:
    """A marked video. However the run ends, its file is playable or else gone."""

    def __init__(self, target: GrowingFile, suffix: str, video: Input, about: About) -> None:
        self.target, self._is_live = target, about.is_live
        has_sound = not about.animation_format and os.path.isfile(video.source)
        sound = str(video.source) if has_sound else None
        self._frames, self._has_failed = 0, False
        self.is_whole = False
        try:
            self._writer = Writer(target.file, suffix, about, sound)
        except BaseException:
            target.close()
            raise

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._has_failed = True
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            number = error.errno if isinstance(error, OSError) else None
            raise cannot("write", self.target.path, OSError(number, reason)) from None

    def add(self, frame: vision.Frame, result: vision.Result[Any]) -> None:
        marked = result._drawn(result.image.copy())  # `draw` would enlarge a small frame.
        with self._writing():
            self._writer.add(marked, frame)
        self._frames += 1

    def finish(self) -> None:
        try:
            if self._has_failed:
                with suppress(Exception):
                    self._writer.finish(is_whole=False)
            else:
                with self._writing():
                    self._writer.finish(self.is_whole)
                    if self._frames:
                        self.target.keep()
        finally:
            # What a camera showed cannot be run again, and plays as far as it was written.
            if self._has_failed and self._is_live:
                self.target.keep_if_new()
            self.target.close()


def _release(frames: Frames) -> None:
    with suppress(ValueError):  # A thread still waits for a stalled camera, until its timeout.
        frames.close()


@dataclass
class VideoRunner:
    model: vision.Model
    report: Report
    folder: ResultFolder | None
    file_name: str | None
    """In `folder`, if the user chose it."""
    _signals: Signals = field(default_factory=Signals)

    def _record(self, folder: ResultFolder, video: Input, about: About) -> _Recording:
        name = self.file_name or _stem(video) + usual_suffix(about)
        target = folder.create(name, may_number=not self.file_name)
        return _Recording(target, Path(name).suffix.lower(), video, about)

    def _finish(self, recording: _Recording) -> None:
        with self._signals.deferred():
            recording.finish()
            if recording.target.is_kept:
                self.report.note(f"saved as {plain(recording.target.path)}")

    def _run(self, video: Input, outcome: Outcome, connection: Connection) -> None:
        with ExitStack() as stack:
            about, frames = open_video(video.source, connection)
            stack.callback(_release, frames)
            results = self.model.stream(frames, drop_stale=about.is_live)
            stack.enter_context(closing(results))
            recording = None
            if self.folder:
                with self._signals.deferred():
                    recording = self._record(self.folder, video, about)
                    stack.callback(self._finish, recording)
            bar = stack.enter_context(self.report.progress(about.frame_count, "frame"))
            for frame, result in results:
                if recording:
                    with self._signals.deferred():
                        recording.add(frame, result)
                place = {"input": outcome.name, "frame": frame.number, "time": frame.time}
                self.report.line({**place, **fields_of(result)})
                outcome.frames += 1
                bar.update()
            if recording:
                recording.is_whole = True

    def run(self, video: Input, timeout: float | None, verify: bool) -> Outcome:
        outcome = Outcome(video.name)
        try:
            with self._signals.handled():
                self._run(video, outcome, Connection(timeout or TIMEOUT_SECONDS, verify))
        except elkhorn.UnsupportedError as error:  # PyAV is missing, and pictures still run.
            outcome.fail(elkhorn.InvalidArgumentError(str(error)))
        except Exception as error:
            if self.report.has_lost_output:
                raise
            outcome.fail(error)
        return outcome
