"""Random values of any type of number. Needs neither elkhorn nor pytest."""

import numpy as np


def random_array(rng, shape, dtype):
    """8-bit and 16-bit integers over their whole range; wider ones and reals of modest size."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.integers(0, 2, shape), dtype)
    limits = np.iinfo(dtype if dtype.itemsize <= 2 else f"{dtype.kind}2")
    return np.asarray(rng.integers(limits.min, limits.max, shape, endpoint=True), dtype)
