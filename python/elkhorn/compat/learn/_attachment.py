"""Fits the zip archive that may end a model file, which has its labels, to new classes."""

import ast
import io
import json
import zipfile
from typing import TypeAlias

from elkhorn._errors import warn
from elkhorn.vision._labels import LabelWarning
from elkhorn.vision._metadata import read_metadata

Files: TypeAlias = dict[str, bytes]

_MAX_BYTES = 64 << 20


def detach(data: bytes) -> tuple[bytes, Files]:
    """The model without its archive, and the files in that."""
    start = len(data)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            start = min((entry.header_offset for entry in entries), default=start)
            if sum(entry.file_size for entry in entries) > _MAX_BYTES:
                raise ValueError(f"they have more than {_MAX_BYTES} bytes")
            return data[:start], {entry.filename: archive.read(entry) for entry in entries}
    except Exception as error:  # Each decompressor has exceptions of its own.
        if start < len(data):
            warn(f"the files inside the model are left out: {error!s:.200}", LabelWarning)
        return data[:start], {}


def attach(model: bytes, files: Files) -> bytes:
    """The files are not compressed, since TensorFlow Lite's metadata reader needs that."""
    if not files:
        return model
    stream = io.BytesIO(model)
    stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return stream.getvalue()


def _with_names(description: bytes, names: list[str]) -> bytes:
    """Ultralytics' description stays in its own notation, which is JSON or Python's."""
    by_id = {"names": dict(enumerate(names))}
    try:
        return json.dumps(json.loads(description) | by_id).encode()
    except ValueError:
        return repr(ast.literal_eval(description.decode().strip()) | by_id).encode()


def relabelled(files: Files, count: int, kept: int = 0) -> Files:
    """For a model with `count` classes, of which the first `kept` are the old model's.

    The others are called "class N". A label file keeps its name, which TFLITE_METADATA refers to,
    and is left out if there are no classes.
    """
    result = {}
    for name, data in files.items():
        found = read_metadata(attach(b"", {name: data}))
        if found.labels is None:
            result[name] = data
        elif count:
            old = {id: label for id, label in found.labels.names.items() if id < kept}
            names = [old.get(id, f"class {id}") for id in range(count)]
            rows = "".join(f"{label}\n" for label in names).encode()
            result[name] = _with_names(data, names) if found.is_ultralytics else rows
    return result
