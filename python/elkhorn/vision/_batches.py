"""`BatchModel`: a model that turns a batch of paths into a table, as a Ray Data actor does."""

import importlib.util
import os
import platform
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .. import _core, _opening
from .._arguments import INT32_MAX, ModelSource, PathLike, integer
from .._arrays import Array
from .._device import Device
from .._errors import (
    DeadlineExceededError,
    DeviceBusyError,
    DeviceFaultError,
    DeviceLostError,
    Error,
    InvalidArgumentError,
    UnsupportedError,
    file_error,
)
from .._files import model_bytes, read_file
from ._model import Model
from ._pictures import open_picture

if TYPE_CHECKING:
    import pyarrow

_Value = TypeVar("_Value")

# Seconds between tries. Together they outlast the 25 that a stick gets to return from a reset.
_PAUSES = (0, 0.1, 0.5, 1, 2, 4, 8, 16)
_FAULTS = (DeviceFaultError, DeviceLostError, DeadlineExceededError)


def _retried(action: Callable[[], _Value], *errors: type[Error]) -> _Value:
    for pause in _PAUSES:
        with suppress(*errors):
            return action()
        time.sleep(pause)
    return action()


def _open_for(model: bytes, uri: Any, threads: int) -> Device:
    """The device that `elkhorn.load` would choose, with no more threads than its share."""
    uri = uri or os.environ.get("ELKHORN_DEVICE")
    if not uri and _core.is_compiled(model):
        return _opening.with_firmware(
            lambda: _opening.open_without_download(None, need_accelerator=True, threads=threads)
        )
    # An Edge TPU that this process has open already keeps the threads that it has.
    is_shared = uri != "cpu" and any(uri == each.uri for each in _opening.opened_devices())
    return _opening.open(uri or "cpu", threads=None if is_shared else threads)


def _column(batch: Any, name: str) -> list[Any] | None:
    """Of an Arrow table, a pandas frame or a dict of arrays."""
    if name not in getattr(batch, "column_names", batch):
        return None
    return list(batch[name].to_pylist() if hasattr(batch[name], "to_pylist") else batch[name])


def _as_text(name: str | bytes) -> str:
    """Arrow's strings are UTF-8, so any other byte of a file's name is spelled as \\xNN."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _has_entries(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False


class BatchModel:
    """Gives one row for each picture of a batch. Pass the class to Ray Data's `map_batches`.

    `model` and the options are `Model`'s, but `labels` may also be a label file's bytes. Paths are
    relative to `folder`, if there is one. `threads` is how many cores it may keep busy.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        folder: PathLike | None = None,
        threads: int = 1,
        **options: Any,
    ) -> None:
        if not importlib.util.find_spec("pyarrow"):
            raise UnsupportedError("a BatchModel needs pyarrow: pip install 'elkhorn[ray]'")
        from concurrent.futures import ThreadPoolExecutor

        from ._columns import schema_of

        threads = integer("threads", threads, 1)
        self._folder = None if folder is None else os.fsdecode(folder)
        with ExitStack() as self._resources:
            # The actor that this one replaces may not have let go of its Coral yet.
            self.model = _retried(lambda: self._load(model, threads, options), DeviceBusyError)
            """The `Model` that it runs."""
            self._schema = schema_of(self.model)
            # The CPU device has all the threads to itself. Any other takes one that only waits.
            workers = 1 if self.model.package.device.uri == "cpu" else threads + 1
            self._decoders = threading.Semaphore(threads)
            self._workers = self._resources.enter_context(ThreadPoolExecutor(workers))
            self._resources = self._resources.pop_all()

    def _load(self, source: ModelSource, threads: int, options: dict[str, Any]) -> Model:
        from tempfile import NamedTemporaryFile

        content = model_bytes(source)
        device = options.get("device")
        if not isinstance(device, Device):
            device = self._resources.enter_context(_open_for(content, device, threads))
        options = options | {"device": device}
        with ExitStack() as files:
            if isinstance(options.get("labels"), bytes):
                # A file's ids are fitted to the model's classes, and a dict's would not be.
                file = files.enter_context(NamedTemporaryFile(prefix="labels-"))
                file.write(options["labels"])
                file.flush()
                options["labels"] = file.name
            return self._resources.enter_context(Model(content, **options))

    def __call__(self, batch: Any) -> "pyarrow.Table":
        """Takes a `path` column of text or bytes, and perhaps each file's content as `bytes`.

        The columns are `path`, `width`, `height`, `findings`, `error` and `raw_path`. A picture
        that cannot be read has an `error`. A device that keeps failing raises its own.
        """
        import pyarrow

        paths = _column(batch, "path")
        if paths is None or not all(isinstance(path, str | bytes | os.PathLike) for path in paths):
            raise InvalidArgumentError(
                "a batch needs a 'path' column, with text or bytes in every row. "
                "Ray's read_binary_files adds one with include_paths=True"
            )
        contents = _column(batch, "bytes") or [None] * len(paths)
        rows = self._workers.map(self._row, map(os.fsencode, paths), contents)
        return pyarrow.Table.from_pylist(list(rows), self._schema)

    def _read(self, path: bytes, content: bytes | None) -> Array:
        if content is None:
            whole = os.path.join(self._folder or "", os.fsdecode(path))
            content = read_file("image", whole, INT32_MAX)
        if isinstance(content, bytes) and not content:
            raise InvalidArgumentError("the file is empty")
        with self._decoders:
            return open_picture(content, "rgb").pixels

    def _row(self, path: bytes, content: bytes | None) -> dict[str, Any]:
        """Holds plain data only, so that the picture is freed before the next is decoded."""
        text = _as_text(path)
        row = {"path": text, "raw_path": None if text.encode() == path else path}
        try:
            pixels = self._read(path, content)
        except Error as error:
            if isinstance(error, OSError) and self._folder and not _has_entries(self._folder):
                # Or this machine would report every picture that it is given as missing.
                raise file_error(
                    f"'{_as_text(self._folder)}' is missing, empty or closed to this user on "
                    f"{platform.node()}: every machine needs the pictures at that path",
                    error.errno,
                ) from None
            return row | {"error": _as_text(str(error))}
        [(_, result)] = _retried(lambda: list(self.model.stream([pixels], copy=False)), *_FAULTS)
        width, height = result.size
        return row | {"width": width, "height": height, "findings": result.to_list()}

    def close(self) -> None:
        """Unloads the model and ends its threads."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()
