"""A segmenter's answer."""

import numpy as np

from elkhorn._arrays import Array

from .._interpreter import Interpreter
from . import common

__all__ = ["get_output"]


def get_output(interpreter: Interpreter) -> Array:
    """A uint8 copy of the first output, without the batch axis: a map of classes, or scores."""
    return np.array(common.output_tensor(interpreter, 0)[0]).astype(np.uint8)
