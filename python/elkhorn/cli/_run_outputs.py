"""A model's raw outputs as `elkhorn run` gives them: as text, for JSON, and in a .npz file."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from elkhorn._arrays import Array
from elkhorn._dtypes import STRING, is_small_float

_LONGEST_LIST = 20


def _widened(array: Array) -> Array:
    return array.astype(np.float32) if is_small_float(array.dtype) else array


def summary(name: str, array: Array) -> str:
    array = _widened(array)
    values = np.array2string(array.ravel(), 1000, precision=4, threshold=_LONGEST_LIST)
    is_ordered = array.size > 1 and array.dtype.kind not in "Oc"
    largest = f", largest at {array.argmax()}" if is_ordered else ""
    return f"{name!r} {array.shape}{largest}: {values}"


def for_json(name: str, array: Array) -> dict[str, Any]:
    """A complex number is a pair. Bytes that are not UTF-8 become lone surrogates."""
    if array.dtype == STRING:
        texts = [string.decode(errors="surrogateescape") for string in array.flat]
        values = np.array(texts, object).reshape(array.shape)
    else:
        is_complex = array.dtype.kind == "c"
        numbers = np.stack([array.real, array.imag], -1) if is_complex else _widened(array)
        values = numbers.astype(object)
        values[~np.isfinite(numbers)] = None  # JSON has no NaN.
    return {"name": name, "shape": array.shape, "values": values.tolist()}


def archive(outputs: Sequence[Array]) -> bytes:
    """It needs no pickle. NumPy's strings lose trailing zeros, so their lengths are stored too."""
    arrays: dict[str, Any] = {}
    for index, array in enumerate(outputs):
        arrays[f"arr_{index}"] = array.astype(bytes) if array.dtype == STRING else _widened(array)
        if array.dtype == STRING:
            arrays[f"arr_{index}_lengths"] = np.vectorize(len, [np.int64])(array)
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()
