"""Reads the zip archive at the end of a model: a label file, or Ultralytics' description."""

import ast
import io
import json
import zipfile
from dataclasses import dataclass, replace
from typing import Any

from .._errors import warn
from ._labels import MAX_LABEL_BYTES, Labels, LabelWarning, given_labels, parse_labels

_MAX_FILES = 16
# Python's parser takes some hundred bytes of memory for each byte of a literal.
_MAX_DESCRIPTION_BYTES = 1 << 20


@dataclass(frozen=True)
class Metadata:
    labels: Labels | None = None
    ultralytics_task: str = ""
    """Such as "detect" or "obb". Empty if Ultralytics did not export the model."""


def _ultralytics(data: bytes) -> Metadata | None:
    """Recent exporters write JSON, and older ones the `repr` of a dict."""
    if len(data) > _MAX_DESCRIPTION_BYTES:
        raise ValueError(f"a description has more than {_MAX_DESCRIPTION_BYTES} bytes")
    fields: Any
    try:
        fields = json.loads(data)
    except ValueError:
        fields = ast.literal_eval(data.decode().strip())
    if not isinstance(fields, dict) or not isinstance(fields.get("names"), dict | list):
        return None
    names = given_labels(fields["names"], None).names
    # YOLOv5's exporter names no task.
    return Metadata(Labels(names, "the model's metadata"), str(fields.get("task", "yolov5")))


def _read(archive: zipfile.ZipFile) -> Metadata:
    names = [name for name in archive.namelist() if name.lower().endswith((".txt", ".json"))]
    label_files = []
    for name in names[:_MAX_FILES]:
        with archive.open(name) as file:
            data = file.read(MAX_LABEL_BYTES + 1)
        if len(data) > MAX_LABEL_BYTES:
            raise ValueError(f"{name!r} has more than {MAX_LABEL_BYTES} bytes")
        if data.lstrip().startswith(b"{"):
            if metadata := _ultralytics(data):
                return metadata
        elif not any(word in name.lower() for word in ("licen", "readme", "notice", ".json")):
            label_files.append((name, data))
    if not label_files:
        return Metadata()
    # The metadata writer packs the main list before its translations.
    name, data = min(label_files, key=lambda file: "label" not in file[0].lower())
    labels = parse_labels(data, f"the model's {name!r}", None)
    return Metadata(replace(labels, doubt=""))  # Here a blank row is a class, by definition.


def read_metadata(attachment: bytes) -> Metadata:
    """A damaged archive is a warning, since the model runs without it."""
    if not attachment:
        return Metadata()
    try:
        with zipfile.ZipFile(io.BytesIO(attachment)) as archive:
            return _read(archive)
    except Exception as error:  # Each decompressor and parser has exceptions of its own.
        warn(f"the labels inside the model cannot be read: {error!s:.200}", LabelWarning)
        return Metadata()
