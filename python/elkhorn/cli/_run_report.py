"""Prints the results of `elkhorn run` as text, one JSON document or JSON lines, with progress."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

import elkhorn
from elkhorn import vision

from . import _conventions
from ._run_outputs import for_json
from ._terminal import complain, plain, say, say_json, warn


def fields_of(result: vision.Result[Any]) -> dict[str, Any]:
    width, height = result.size
    return {"width": width, "height": height, "findings": result.to_list()}


@dataclass
class Outcome:
    """What came of an input."""

    name: str
    error: str = ""
    text: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    to_save: tuple[str, bytes] | None = None
    """The name that the result's file should have, and its content."""
    saved: Path | None = None
    frames: int = 0
    """How many of a video's were reported."""
    lacked_memory: bool = False

    def fail(self, error: Exception) -> "Outcome":
        """Raises an error that is no fault of the input's, such as the device's, to end the run."""
        is_ours = isinstance(error, elkhorn.Error)
        is_about_input = isinstance(error, elkhorn.InvalidArgumentError | OSError | MemoryError)
        is_device = isinstance(error, elkhorn.DevicePermissionError | elkhorn.DeadlineExceededError)
        if is_device or (is_ours and not is_about_input):
            raise error
        self.lacked_memory = isinstance(error, MemoryError)
        if self.lacked_memory and not is_ours:
            message = "there is not enough memory for it"
        else:
            message = str(error) if is_about_input else f"{type(error).__name__}: {error}"
        self.error = message if self.name in message else f"{self.name}: {message}"
        return self

    def record(self) -> dict[str, Any]:
        """For JSON."""
        notes = {"error": self.error, "saved": self.saved}
        record = {"input": self.name, **{k: str(v) for k, v in notes.items() if v}}
        if "outputs" in self.fields:
            return {**record, "outputs": [for_json(*each) for each in self.fields["outputs"]]}
        return {**record, **self.fields}


class Report:
    def __init__(self, form: Literal["text", "document", "lines"], shows_progress: bool) -> None:
        self._form, self._shows_progress = form, shows_progress
        self._records: list[dict[str, Any]] = []
        self._count = self._failures = 0
        self._has_results = False
        self.has_lost_output = False
        """Standard output is closed or full, which is no fault of an input's."""
        self._bars: list[tqdm[Any]] = []

    @contextmanager
    def progress(self, total: int | None, unit: str) -> Iterator["tqdm[Any]"]:
        hidden = not self._shows_progress or total == 1
        with tqdm(total=total, unit=unit, leave=False, disable=hidden or None) as bar:
            self._bars.append(bar)
            usual, warnings.showwarning = warnings.showwarning, self._show_warning
            try:
                yield bar
            finally:
                warnings.showwarning = usual
                self._bars.pop()

    def _show_warning(self, message: Warning | str, *_: Any, **__: Any) -> None:
        with self._between_bars():
            warn(message)

    @contextmanager
    def _between_bars(self) -> Iterator[None]:
        with ExitStack() as redrawing:
            for bar in self._bars:
                bar.clear()
                redrawing.callback(bar.refresh)
            yield

    def line(self, record: dict[str, Any]) -> None:
        with ExitStack() as stack:
            if sys.stdout and sys.stdout.isatty():
                stack.enter_context(self._between_bars())
            try:
                # In one write, so that a signal cannot part a line from its end.
                print(json.dumps(record) + "\n", end="", flush=True)
            except OSError:
                self.has_lost_output = True
                raise

    def note(self, message: str) -> None:
        with self._between_bars():
            complain(message)

    def add(self, outcome: Outcome) -> None:
        self._count += 1
        self._failures += bool(outcome.error)
        self._has_results |= bool(outcome.frames or not outcome.error)
        if self._form == "document":
            self._records.append(outcome.record())
        if outcome.error:
            self.note(outcome.error)
        elif self._form == "lines" and outcome.fields:
            self.line(outcome.record())
        elif self._form == "text":
            saved = [f"saved as {outcome.saved}"] if outcome.saved else []
            with self._between_bars():
                say("\n  ".join(map(plain, [outcome.name, *outcome.text.splitlines(), *saved])))

    def finish(self, about: dict[str, Any]) -> int:
        """Gives the exit status."""
        if self._form == "document":
            say_json({**about, "results": self._records})
        if self._failures and self._count > 1:
            complain(f"{self._failures} of {self._count} inputs failed")
        if not self._has_results:
            return _conventions.FAILED
        return _conventions.PARTLY_FAILED if self._failures else _conventions.OK
