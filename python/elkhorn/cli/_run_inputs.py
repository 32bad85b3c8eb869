"""Finds the inputs of `elkhorn run`, and tells pictures from videos before any is run."""

import itertools
import os
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, UnidentifiedImageError

import elkhorn
from elkhorn._addresses import is_address
from elkhorn.vision._video import animation, reading

from ._run_results import identity
from ._terminal import warn

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"}
    | {".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".ogv", ".mxf", ".dv", ".dav", ".y4m"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg"}
)
_ALSO_TYPESCRIPT = (".ts", ".mts")
# Formats that Pillow knows by name, but that are no photos.
_NOT_PICTURES = ("EPS", "HDF5", "BUFR", "GRIB", "MPEG", "WMF", "PDF")


@dataclass(frozen=True)
class Input:
    source: Path | str
    """A str is a stream's address, which may hold a password."""
    is_video: bool = False
    is_animation: bool = False
    """Such a video is a picture too."""
    pixels: int = 0
    """Of a picture, as its header states."""
    is_named: bool = True
    """On the command line, rather than found in a folder."""

    @property
    def name(self) -> str:
        return reading.name_of(self.source)


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _plays(path: Path) -> bool:
    """FFmpeg also opens stills, such as HEIC, so it takes two frames to make a video."""
    with suppress(elkhorn.Error, MemoryError), closing(reading.read_video(path)) as frames:
        return len(list(itertools.islice(frames, 2))) == 2
    return False


def _examine(path: Path, is_named: bool) -> Input:
    """Whatever is wrong with a file is reported in its turn."""
    if os.path.isdir(path):
        return Input(path, is_named=is_named)
    if path.suffix.lower() in VIDEO_SUFFIXES or reading.is_camera(path):
        return Input(path, is_video=True, is_named=is_named)
    with suppress(Exception):  # Each of Pillow's decoders has exceptions of its own.
        if path.is_file() and is_array(path):
            return Input(path, pixels=path.stat().st_size // 3, is_named=is_named)
        if path.is_file():
            try:
                with Image.open(path) as image:
                    moves = animation.is_animated(image)
                    return Input(path, moves, moves, image.width * image.height, is_named)
            except UnidentifiedImageError:
                return Input(path, is_video=is_named and _plays(path), is_named=is_named)
    return Input(path, is_named=is_named)


def _files_under(top: Path, skipped: Path | None) -> Iterator[Path]:
    """Visits each folder once. Links come last, so that a folder goes by its own name if it can."""
    seen = {identity(skipped)} - {identity(top)} if skipped else set()
    around = set(map(identity, top.resolve().parents))
    unreadable: list[OSError] = []
    roots = deque([top])
    while roots:
        for parent, folders, names in os.walk(roots.popleft(), onerror=unreadable.append):
            here = identity(Path(parent))
            if here in around:
                warn(f"{parent} is not followed: it leads to a folder that has {top} in it")
            if here in seen or here in around:
                folders.clear()
                continue
            seen.add(here)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            roots += filter(os.path.islink, (Path(parent, name) for name in folders))
            yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
    yield from (Path(error.filename) for error in unreadable)


def _folder_inputs(folder: Path, skipped: Path | None) -> Iterator[Input]:
    formats = Image.registered_extensions()
    suffixes = {suffix for suffix, kind in formats.items() if kind not in _NOT_PICTURES}
    suffixes |= {".npy", *VIDEO_SUFFIXES}
    for path in _files_under(folder, skipped):
        suffix = path.suffix.lower()
        if suffix in _ALSO_TYPESCRIPT and not _plays(path):
            continue
        if suffix in suffixes or os.path.isdir(path):
            yield _examine(path, is_named=False)
        elif os.path.islink(path) and not os.path.exists(path):
            warn(f"{path} is a link that leads nowhere")


def find_inputs(given: list[str], save: Path | None) -> list[Input]:
    """Folders give way to their files. One with none stays, to be reported in its turn."""
    found: list[Input] = []
    with warnings.catch_warnings(action="ignore"):  # Pillow repeats them when it decodes.
        for word in given:
            if is_address(word):
                found.append(Input(word, is_video=True))
            else:
                inside = list(_folder_inputs(Path(word), save)) if os.path.isdir(word) else []
                found += inside or [_examine(Path(word), is_named=True)]
    return found


def _without_found_videos(inputs: list[Input], reason: str) -> list[Input]:
    kept = [each for each in inputs if each.is_named or each.is_animation or not each.is_video]
    if 0 < len(kept) < len(inputs):
        count = len(inputs) - len(kept)
        warn(f"left out {count} {'videos' if count > 1 else 'video'} found in folders: {reason}")
    return kept or inputs


def choose_inputs(inputs: list[Input], wants_document: bool, decodes: bool) -> list[Input]:
    """A video that merely lies among pictures neither fails the command nor alters `--json`."""
    if not decodes:
        inputs = _without_found_videos(inputs, "only .npy files are run")
    elif not reading.has_pyav():
        inputs = _without_found_videos(inputs, f"video needs PyAV. Run: {reading.INSTALL_PYAV}")
    # A shell's pattern for pictures may match an animation too.
    has_stills = not all(each.is_video for each in inputs)
    names_video = any(
        each.is_video and each.is_named and not (each.is_animation and has_stills)
        for each in inputs
    )
    has_pictures = any(each.is_animation or not each.is_video for each in inputs)
    if wants_document and has_pictures and not names_video:
        inputs = _without_found_videos(inputs, "leave out --json to run them too, as JSON lines")
        if any(each.is_animation for each in inputs):
            warn("animations among pictures give only their first frames: leave out --json for all")
        return [Input(each.source, pixels=each.pixels) for each in inputs]
    return inputs
