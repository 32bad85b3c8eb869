"""Finds the files for `elkhorn run`, runs each, and saves what comes of it."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import elkhorn
from elkhorn import vision
from elkhorn._arrays import Array

from ._run_outputs import archive, for_json, summary
from ._run_results import ResultFolder

# Formats that Pillow knows by name, but that are no photos.
_NOT_PICTURES = ("EPS", "HDF5", "BUFR", "GRIB", "MPEG", "WMF", "PDF")
_AHEAD_PER_THREAD = 4


@dataclass
class Outcome:
    path: Path
    error: str = ""
    text: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    to_save: tuple[str, bytes] | None = None
    """The name that the result's file should have, and its content."""
    saved: Path | None = None

    def record(self) -> dict[str, Any]:
        """For JSON."""
        notes = {"error": self.error, "saved": self.saved}
        record = {"input": str(self.path), **{k: str(v) for k, v in notes.items() if v}}
        if "outputs" in self.fields:
            return {**record, "outputs": [for_json(*each) for each in self.fields["outputs"]]}
        return {**record, **self.fields}


def _walk(folder: Path, skipped: Path | None) -> Iterator[Path]:
    formats = Image.registered_extensions()
    suffixes = {".npy", *(suffix for suffix, kind in formats.items() if kind not in _NOT_PICTURES)}
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable.append):
        visible = (name for name in sorted(folders) if not name.startswith("."))
        folders[:] = [name for name in visible if Path(parent, name).resolve() != skipped]
        for name in sorted(names):
            if Path(name).suffix.lower() in suffixes and not name.startswith("."):
                yield Path(parent, name)
    yield from (Path(error.filename) for error in unreadable)


def find_inputs(given: list[Path], save: Path | None) -> list[Path]:
    """Folders give way to their files. One with none stays, to be reported in its turn."""
    skipped = save.resolve() if save else None
    found = []
    for path in given:
        found += (list(_walk(path, skipped)) if os.path.isdir(path) else []) or [path]
    return found


def _is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def _load_array(path: Path) -> Array:
    if path.exists() and not path.is_file():
        raise elkhorn.InvalidArgumentError("it is not a regular file")
    try:
        # Mapped, so that a header that claims terabytes allocates nothing.
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except OSError:
        raise
    except Exception as error:  # NumPy passes on those of Python's own parser.
        raise elkhorn.InvalidArgumentError(f"it is no .npy file of numbers: {error}") from None


class Runner:
    """Answers as `elkhorn.vision` does where it can, and with the raw outputs otherwise."""

    def __init__(
        self, package: elkhorn.Package, paths: list[Path], options: dict[str, Any], raw: bool
    ) -> None:
        self._package, self._paths = package, paths
        self._model = None
        self._why_no_pictures = "--raw takes only .npy files"
        if raw and options:
            raise elkhorn.InvalidArgumentError("--raw decodes nothing, so takes no vision options")
        try:
            self._model = None if raw else vision.Model(package, **options)
        except elkhorn.UnsupportedError as error:
            self._why_no_pictures = f"{error}\nGive it .npy files, and no vision options."
            if options or not any(map(_is_array, paths)):
                raise elkhorn.UnsupportedError(self._why_no_pictures) from None
        if not self._model and len(package.inputs) != 1:
            raise elkhorn.UnsupportedError(
                f"a file is one input, and the model has {len(package.inputs)}: "
                f"{list(package.inputs.names)}. Run it from Python, or time it with `elkhorn bench`"
            )
        self.task = self._model.task if self._model else None

    def _decode(self, model: vision.Model, path: Path, saving: bool) -> Outcome:
        result = model._run_array(_load_array(path)) if _is_array(path) else model(path)
        width, height = result.size
        fields = {"width": width, "height": height, "findings": result.to_list()}
        outcome = Outcome(path, text=str(result), fields=fields)
        if saving:
            name = path.stem + (".jpg" if path.suffix.lower() in (".jpg", ".jpeg") else ".png")
            outcome.to_save = name, result._encoded(name)
        return outcome

    def _compute(self, path: Path, saving: bool) -> Outcome:
        if not _is_array(path):
            raise elkhorn.InvalidArgumentError(self._why_no_pictures)
        if self._package.stateful:
            self._package.reset_state()
        outputs = self._package.run(_load_array(path), quantize=True, dequantize=True)
        named = list(zip(outputs.names, outputs, strict=True))
        text = "\n".join(summary(*each) for each in named)
        outcome = Outcome(path, text=text, fields={"outputs": named})
        if saving:
            outcome.to_save = f"{path.stem}.npz", archive(outputs)
        return outcome

    def _run(self, path: Path, saving: bool) -> Outcome:
        """A failure of the device is no fault of the file's, and ends the command."""
        try:
            if path.is_dir():
                os.listdir(path)
                raise elkhorn.InvalidArgumentError("the folder has no pictures and no .npy files")
            if self._model:
                return self._decode(self._model, path, saving)
            return self._compute(path, saving)
        except (elkhorn.DevicePermissionError, elkhorn.DeadlineExceededError):
            raise
        except (elkhorn.InvalidArgumentError, OSError) as error:
            message = str(error)
            return Outcome(path, error=message if str(path) in message else f"{path}: {message}")

    def _outcomes(self, saving: bool) -> Generator[Outcome, None, None]:
        """In order. Threads read and draw some files while the device works on others."""
        threads = 1 if self._package.stateful else self._package.device._native.capacity() + 1
        executor = ThreadPoolExecutor(threads)
        started: deque[Future[Outcome]] = deque()
        try:
            for path in self._paths:
                started.append(executor.submit(self._run, path, saving))
                # Pictures wait in memory to be saved, so the threads must not get far ahead.
                if len(started) > _AHEAD_PER_THREAD * threads:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            # After Ctrl-C, closing the package ends the runs that are under way.
            executor.shutdown(wait=False, cancel_futures=True)

    def run_all(self, save: Path | None, overwrite: bool) -> Iterator[Outcome]:
        """Saves in the order of the inputs, so that each gets the same name every time."""
        folder = ResultFolder(save, self._paths, overwrite) if save else None
        with closing(self._outcomes(saving=bool(folder))) as outcomes:
            for outcome in outcomes:
                try:
                    if folder and outcome.to_save:
                        outcome.saved = folder.save(*outcome.to_save)
                except OSError as error:
                    yield Outcome(outcome.path, error=f"{outcome.path}: {error}")
                else:
                    yield outcome
