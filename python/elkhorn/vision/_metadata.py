"""What a model's file says of itself. Its zip archive has labels, or Ultralytics' description."""

import ast
import io
import json
import zipfile
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import warn
from ._labels import MAX_LABEL_BYTES, Labels, LabelWarning, given_labels, parse_labels
from ._tflite_metadata import Normalization, normalizations

_MAX_FILES = 16
# Python's parser takes some hundred bytes of memory for each byte of a literal.
_MAX_DESCRIPTION_BYTES = 1 << 20


@dataclass(frozen=True)
class Metadata:
    labels: Labels | None = None
    normalization: dict[int, Normalization] = field(default_factory=dict)
    """By the index of the input."""

    # The rest come from Ultralytics' description.
    is_ultralytics: bool = False
    class_count: int | None = None
    task: str = ""
    """Such as "detect" or "obb". YOLOv5's exporter names none."""
    is_rt_detr: bool = False
    is_yolo: bool = False
    is_end_to_end: bool = False
    """Whether the head is one that needs no NMS. Those give corners, where others give centers."""
    has_nms: bool = False
    keypoint_shape: tuple[int, int] | None = None
    """How many keypoints there are, and how many fields each has."""
    keypoint_names: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By class id."""


def _keypoint_shape(stated: Any) -> tuple[int, int] | None:
    match stated:
        case [int(count), 2 | 3 as fields] if count > 0:
            return count, int(fields)
    return None


def _keypoint_names(stated: Any) -> dict[int, tuple[str, ...]]:
    lists = stated.items() if isinstance(stated, dict) else ()
    named = {int(id): tuple(map(str, names)) for id, names in lists if isinstance(names, list)}
    return {id: names for id, names in named.items() if len(set(names)) == len(names)}


def _described(fields: dict[str, Any]) -> Metadata:
    names = given_labels(fields["names"]).names
    arguments = fields["args"] if isinstance(fields.get("args"), dict) else {}
    # The description goes on to name the data set, whose path may hold any word.
    model = str(fields.get("description", "")).lower().partition(" trained on ")[0]
    head = str(fields.get("head", "")).lower()
    is_rt_detr = "rtdetr" in (head or model).replace("-", "")
    is_end_to_end = fields.get("end2end", "yolov10" in model or "yolo26" in model) is True
    has_nms = arguments.get("nms") is True
    return Metadata(
        labels=Labels(names, "the model's metadata"),
        is_ultralytics=True,
        class_count=len(names) or None,
        task=str(fields.get("task", "")),
        is_rt_detr=is_rt_detr,
        is_yolo=not is_rt_detr and ("yolo" in model or bool(head) or is_end_to_end or has_nms),
        is_end_to_end=is_end_to_end,
        has_nms=has_nms,
        keypoint_shape=_keypoint_shape(fields.get("kpt_shape")),
        keypoint_names=_keypoint_names(fields.get("kpt_names")),
    )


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
    return _described(fields)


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
    labels = parse_labels(data, f"the model's {name!r}")
    return Metadata(replace(labels, doubt=""))  # Here a blank row is a class, by definition.


def read_metadata(attachment: bytes, tflite_metadata: bytes = b"") -> Metadata:
    return replace(_read_attachment(attachment), normalization=normalizations(tflite_metadata))


def _read_attachment(attachment: bytes) -> Metadata:
    """A damaged archive is a warning, since the model runs without it."""
    if not attachment:
        return Metadata()
    try:
        with zipfile.ZipFile(io.BytesIO(attachment)) as archive:
            return _read(archive)
    except Exception as error:  # Each decompressor and parser has exceptions of its own.
        warn(f"the labels inside the model cannot be read: {error!s:.200}", LabelWarning)
        return Metadata()
