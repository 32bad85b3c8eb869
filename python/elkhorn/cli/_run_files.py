"""Runs pictures and .npy files for `elkhorn run`, several at a time, and saves the results."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

import elkhorn
from elkhorn import vision
from elkhorn._arrays import Array
from elkhorn._errors import _OutOfMemoryError

from ._run_inputs import Input, is_array
from ._run_outputs import archive, summary
from ._run_report import Outcome, fields_of
from ._run_results import ResultFolder

_AHEAD_PER_THREAD = 4
# Three photos from a phone. A larger picture is run with no other in memory.
_MOST_PIXELS_AT_ONCE = 40_000_000


def _load_array(path: Path) -> Array:
    if path.exists() and not path.is_file():
        raise elkhorn.InvalidArgumentError("it is not a regular file")
    try:
        # Mapped, so that a header that claims terabytes allocates nothing.
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (OSError, MemoryError):
        raise
    except Exception as error:  # NumPy passes on those of Python's own parser.
        raise elkhorn.InvalidArgumentError(f"it is no .npy file of numbers: {error}") from None


class Runner:
    """Answers as `elkhorn.vision` does where it can, and with the raw outputs otherwise."""

    def __init__(
        self, package: elkhorn.Package, inputs: list[Input], options: dict[str, Any], raw: bool
    ) -> None:
        self._package = package
        self.model = None
        self.why_no_pictures = "--raw takes only .npy files"
        if raw and options:
            raise elkhorn.InvalidArgumentError("--raw decodes nothing, so takes no vision options")
        try:
            self.model = None if raw else vision.Model(package, **options)
        except elkhorn.UnsupportedError as error:
            self.why_no_pictures = f"{error}\nGive it .npy files, and no vision options."
            if options or not any(is_array(Path(each.name)) for each in inputs):
                raise elkhorn.UnsupportedError(self.why_no_pictures) from None
        if not self.model and len(package.inputs) != 1:
            raise elkhorn.UnsupportedError(
                f"a file is one input, and the model has {len(package.inputs)}: "
                f"{list(package.inputs.names)}. Run it from Python, or time it with `elkhorn bench`"
            )

    def _decode(self, model: vision.Model, path: Path, saving: bool) -> Outcome:
        result = model._run_array(_load_array(path)) if is_array(path) else model(path)
        outcome = Outcome(str(path), text=str(result), fields=fields_of(result))
        if saving:
            name = path.stem + (".jpg" if path.suffix.lower() in (".jpg", ".jpeg") else ".png")
            outcome.to_save = name, result._encoded(name)
        return outcome

    def _compute(self, path: Path, saving: bool) -> Outcome:
        if not is_array(path):
            raise elkhorn.InvalidArgumentError(self.why_no_pictures)
        if self._package.stateful:
            self._package.reset_state()
        outputs = self._package.run(_load_array(path), quantize=True, dequantize=True)
        named = list(zip(outputs.names, outputs, strict=True))
        text = "\n".join(summary(*each) for each in named)
        outcome = Outcome(str(path), text=text, fields={"outputs": named})
        if saving:
            outcome.to_save = f"{path.stem}.npz", archive(outputs)
        return outcome

    def _run(self, path: Path, saving: bool) -> Outcome:
        try:
            if path.is_dir():
                os.listdir(path)
                raise elkhorn.InvalidArgumentError(
                    "the folder has no pictures, videos or .npy files"
                )
            if self.model:
                return self._decode(self.model, path, saving)
            return self._compute(path, saving)
        except Exception as error:
            return Outcome(str(path)).fail(error)

    def _outcomes(self, inputs: list[Input], saving: bool) -> Generator[Outcome, None, None]:
        """In order. Threads read and draw some files while the device works on others."""
        threads = 1 if self._package.stateful else self._package.device._native.capacity() + 1
        executor = ThreadPoolExecutor(threads)
        started: deque[tuple[Input, Future[Outcome]]] = deque()

        def start(file: Input) -> Future[Outcome]:
            try:
                return executor.submit(self._run, Path(file.source), saving)
            except RuntimeError as error:
                raise _OutOfMemoryError(
                    f"there is too little memory to run files: {error}"
                ) from None

        def take_oldest() -> Outcome:
            oldest, running = started.popleft()
            if not running.result().lacked_memory or oldest.pixels > _MOST_PIXELS_AT_ONCE:
                return running.result()
            wait([other for _, other in started])  # They may have had the memory.
            return start(oldest).result()

        def is_full(pixels: int) -> bool:
            # Pictures wait in memory to be saved, so the threads must not get far ahead.
            pixels += sum(each.pixels for each, _ in started)
            return pixels > _MOST_PIXELS_AT_ONCE or len(started) > _AHEAD_PER_THREAD * threads

        try:
            for each in inputs:
                while started and is_full(each.pixels):
                    yield take_oldest()
                started.append((each, start(each)))
            while started:
                yield take_oldest()
        finally:
            # After Ctrl-C, closing the package ends the runs that are under way.
            executor.shutdown(wait=False, cancel_futures=True)

    def run_all(self, inputs: list[Input], folder: ResultFolder | None) -> Iterator[Outcome]:
        """Saves in the order of the inputs, so that each gets the same name every time."""
        with closing(self._outcomes(inputs, saving=bool(folder))) as outcomes:
            for outcome in outcomes:
                try:
                    if folder and outcome.to_save:
                        outcome.saved = folder.save(*outcome.to_save)
                except OSError as error:
                    yield Outcome(outcome.name, error=f"{outcome.name}: {error}")
                else:
                    outcome.to_save = None
                    yield outcome
