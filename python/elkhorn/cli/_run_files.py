"""Finds the files for `elkhorn run`, runs each, and saves what comes of it."""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import elkhorn
from elkhorn import vision
from elkhorn._arrays import Array

# Formats that Pillow knows by name, but that are no photos.
_NOT_PICTURES = ("EPS", "HDF5", "BUFR", "GRIB", "MPEG", "WMF", "PDF")
_LONGEST_LIST = 20


@dataclass
class Outcome:
    path: Path
    error: str = ""
    text: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    saved: Path | None = None

    def record(self) -> dict[str, Any]:
        """For JSON."""
        notes = {"error": self.error, "saved": self.saved}
        record = {"input": str(self.path), **{k: str(v) for k, v in notes.items() if v}}
        if "outputs" in self.fields:
            return {**record, "outputs": [_plain(*each) for each in self.fields["outputs"]]}
        return {**record, **self.fields}


def _plain(name: str, array: Array) -> dict[str, Any]:
    values = array.astype(object)
    values[~np.isfinite(array)] = None  # JSON has no NaN.
    return {"name": name, "shape": array.shape, "values": values.tolist()}


def _summary(name: str, array: Array) -> str:
    values = np.array2string(array.ravel(), 1000, precision=4, threshold=_LONGEST_LIST)
    largest = f", largest at {array.argmax()}" if array.size > 1 else ""
    return f"{name!r} {array.shape}{largest}: {values}"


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


def _destinations(paths: list[Path], folder: Path, suffix: str | None) -> Iterator[Path]:
    """A name for each input's result, which is neither another's nor that of an input."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = {os.path.realpath(path) for path in paths}
    numbers: dict[str, Iterator[int]] = {}
    for path in paths:
        ending = suffix or (".jpg" if path.suffix.lower() in (".jpg", ".jpeg") else ".png")
        destination = folder / f"{path.stem}{ending}"
        counter = numbers.setdefault(destination.name, itertools.count(2))
        while os.path.realpath(destination) in taken:
            destination = folder / f"{path.stem}-{next(counter)}{ending}"
        taken.add(os.path.realpath(destination))
        yield destination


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

    def _see(self, model: vision.Model, path: Path, save: Path | None) -> Outcome:
        result = model._answer_array(_load_array(path)) if _is_array(path) else model(path)
        if save:
            result.save(save)
        width, height = result.size
        fields = {"width": width, "height": height, "findings": result.to_list()}
        return Outcome(path, text=str(result), fields=fields, saved=save)

    def _compute(self, path: Path, save: Path | None) -> Outcome:
        if not _is_array(path):
            raise elkhorn.InvalidArgumentError(self._why_no_pictures)
        if self._package.stateful:
            self._package.reset_state()
        outputs = self._package.run(_load_array(path), quantize=True, dequantize=True)
        if save:
            np.savez(save, *outputs)
        named = list(zip(outputs.names, outputs, strict=True))
        text = "\n".join(_summary(*each) for each in named)
        return Outcome(path, text=text, fields={"outputs": named}, saved=save)

    def _run(self, path: Path, save: Path | None) -> Outcome:
        """A failure of the device is no fault of the file's, and ends the command."""
        try:
            if path.is_dir():
                os.listdir(path)
                raise elkhorn.InvalidArgumentError("the folder has no pictures and no .npy files")
            return self._see(self._model, path, save) if self._model else self._compute(path, save)
        except (elkhorn.DevicePermissionError, elkhorn.DeadlineExceededError):
            raise
        except (elkhorn.InvalidArgumentError, OSError) as error:
            message = str(error)
            return Outcome(path, error=message if str(path) in message else f"{path}: {message}")

    def run_all(self, folder: Path | None) -> Iterator[Outcome]:
        """In order. Threads read, draw and save some files while the device works on others."""
        paths, suffix = self._paths, None if self._model else ".npz"
        saves = list(_destinations(paths, folder, suffix)) if folder else [None] * len(paths)
        threads = 1 if self._package.stateful else self._package.device._native.capacity() + 1
        with ThreadPoolExecutor(threads) as executor:
            try:
                yield from executor.map(self._run, paths, saves)
            finally:
                executor.shutdown(cancel_futures=True)
