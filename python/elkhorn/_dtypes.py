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
        importlib.import_module("ml_dtypes")  # which adds its types' names to NumPy's
    except ImportError:
        raise UnsupportedError(
            f"a tensor has the type {name}, which NumPy lacks: pip install ml_dtypes"
        ) from None
    return np.dtype(name)


def for_description(name: str) -> DType:
    """As `from_name`, but a type that is not installed becomes a record of bytes with its name."""
    try:
        return from_name(name)
    except UnsupportedError:
        return np.dtype([(name, "V2" if name == "bfloat16" else "V1")])


def name_of(dtype: DType) -> str:
    if dtype.names and dtype.names[0] in _SMALL_FLOATS:
        return dtype.names[0]
    return "string" if dtype == STRING else str(dtype)


def is_small_float(dtype: DType) -> bool:
    return dtype.type.__name__ in _SMALL_FLOATS


def is_real(dtype: DType) -> bool:
    return dtype.kind == "f" or is_small_float(dtype)


def is_text(dtype: DType) -> bool:
    """Whether an array of this type may hold strings."""
    return dtype.kind in "OSUT"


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
    if isinstance(given, np.ndarray) and not is_text(given.dtype):
        raise ValueError(f"it is an array of {given.dtype}")
    if type(given) is np.ndarray and given.dtype.kind == "S":
        return given.astype(STRING, order="C")
    items = np.asarray(given, STRING)
    strings = np.empty(items.size, STRING)
    strings[:] = [item if type(item) is bytes else _to_bytes(item) for item in items.flat]
    return strings.reshape(items.shape)
