"""Reads and writes the messages of Frigate's ZeroMQ detector."""

import json
import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array
from ..vision import Result
from ._refusal import invalid, too_large

_ROW = struct.Struct("<6f")
MOST_DETECTIONS = 20
NO_DETECTIONS = bytes(MOST_DETECTIONS * _ROW.size)

_MOST_HEADER_BYTES = 1 << 14
_LONGEST_NAME = 255


def read_header(frame: memoryview) -> dict[str, Any]:
    try:
        header = json.loads(bytes(frame)) if len(frame) <= _MOST_HEADER_BYTES else None
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise invalid(f"the first frame is not a JSON object of up to {_MOST_HEADER_BYTES} bytes")
    return header


def model_name(header: dict[str, Any]) -> str:
    name = header.get("model_name")
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME:
        raise invalid(f"model_name is not a text of 1 to {_LONGEST_NAME} characters")
    return name.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.


def only_payload(frames: Sequence[memoryview]) -> memoryview:
    if len(frames) != 1:
        raise invalid(f"the header is followed by {len(frames)} frames, and not by one")
    return frames[0]


def _as_rows(tensor: Array) -> Array:
    """The header does not name the layout, which is one of Frigate's `input_tensor` values."""
    match tensor.shape:
        case (1, _, _, 1 | 3):
            return np.asarray(tensor[0])
        case (1, 1 | 3, _, _):
            return np.asarray(tensor[0].transpose(1, 2, 0))
        case (_, _, 1, 3) | (_, _, 3, 1) | (_, _, 3):
            return tensor.reshape(*tensor.shape[:2], 3)
    raise invalid(f"the shape {tensor.shape} is not that of one picture")


def read_tensor(header: dict[str, Any], payload: memoryview, max_pixels: int) -> Array:
    """Shaped (height, width, channels)."""
    shape, dtype = header.get("shape"), header.get("dtype")
    if dtype not in ("uint8", "float32"):
        raise invalid(f"dtype is {dtype!r:.40}, and must be uint8 or float32")
    is_list = isinstance(shape, list) and len(shape) in (3, 4)
    if not shape or not is_list or not all(type(n) is int and 0 < n < 1 << 31 for n in shape):
        raise invalid(f"shape is {shape!r:.80}, and must be three or four sizes")
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) != len(payload):
        raise invalid(f"{dtype} {shape} takes {size} bytes, and the frame has {len(payload)}")
    rows = _as_rows(np.frombuffer(payload, dtype).reshape(shape))
    if rows.shape[0] * rows.shape[1] > max_pixels:
        raise too_large(f"the frame has more than {max_pixels} pixels (--max-pixels)")
    return rows


def to_pixels(values: Array, white: float) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = values * np.float32(255 / white)
        return np.asarray(np.rint(scaled, out=scaled).clip(0, 255, out=scaled), np.uint8)


def detection_rows(found: Result[Any]) -> bytes:
    """The ids are the model's own, as with Frigate's other detectors: it has its own label map."""
    width, height = found.size
    rows = []
    for item in found[:MOST_DETECTIONS]:
        left, top, right, bottom = item.box
        box = top / height, left / width, bottom / height, right / width
        rows.append(_ROW.pack(item.id, item.score, *box))
    return b"".join(rows).ljust(len(NO_DETECTIONS), b"\0")


def availability(is_ready: bool) -> bytes:
    return json.dumps({"model_available": is_ready, "model_loaded": is_ready}).encode()


def upload_accepted() -> bytes:
    return json.dumps({"model_saved": True, "model_loaded": True}).encode()


def failure(why: str) -> bytes:
    """Frigate takes it for a no to a handshake. After a frame, it logs that and finds nothing."""
    reply = json.dumps({"model_saved": False, "model_loaded": False, "error": why}).encode()
    return reply + b" " if len(reply) == len(NO_DETECTIONS) else reply
