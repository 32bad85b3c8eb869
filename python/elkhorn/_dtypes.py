"""The NumPy types of tensors, among them strings and the small floats that NumPy lacks."""

import importlib
from typing import Any, TypeAlias

import numpy as np

from ._errors import UnsupportedError

DType: TypeAlias = np.dtype[Any]

STRING: DType = np.dtype(object)
"""Each element is `bytes`. NumPy's own type for bytes would drop trailing zeros."""

_SMALL_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def from_name(name: str) -> DType:
    """`name` is the library's."""
    if name == "string":
        return STRING
    if name not in _SMALL_FLOATS:
        return np.dtype(name)
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise UnsupportedError(
            f"the model has a tensor of {name}, which NumPy lacks: pip install ml_dtypes"
        ) from None


def name_of(dtype: DType) -> str:
    return "string" if dtype == STRING else dtype.name


def is_real(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype.type.__name__ in _SMALL_FLOATS


def _to_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode()
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if type(item) is int and item == 0:  # what numpy.zeros fills an array of objects with
        return b""
    raise ValueError(f"{item!r:.40} is neither bytes nor str")


def to_strings(given: object) -> np.ndarray[Any, DType]:
    """A new array of `bytes`, with text as UTF-8. Raises ValueError for anything else."""
    if isinstance(given, np.ndarray) and given.dtype.kind not in "OSUT":
        raise ValueError(f"it is an array of {given.dtype}")
    items = np.asarray(given, STRING)
    strings = np.empty(items.size, STRING)
    strings[:] = [item if type(item) is bytes else _to_bytes(item) for item in items.flat]
    return strings.reshape(items.shape)
