"""A model's first input, and its outputs."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from elkhorn._arrays import Array

from .._interpreter import Interpreter

__all__ = [
    "input_details",
    "input_size",
    "input_tensor",
    "output_tensor",
    "set_input",
    "set_resized_input",
]

_Picture = TypeVar("_Picture")


def input_details(interpreter: Interpreter, key: str) -> Any:
    return interpreter.get_input_details()[0][key]


def input_size(interpreter: Interpreter) -> tuple[int, int]:
    """The width and the height."""
    shape = input_details(interpreter, "shape")
    if len(shape) != 4:
        raise ValueError(f"the input's shape is {shape.tolist()}, not (1, height, width, channels)")
    return shape[2], shape[1]


def input_tensor(interpreter: Interpreter) -> Array:
    """A live view, without the batch axis."""
    return interpreter.tensor(input_details(interpreter, "index"))()[0, ...]


def output_tensor(interpreter: Interpreter, i: int) -> Array:
    """A live view, with the batch axis."""
    return interpreter.tensor(interpreter.get_output_details()[i]["index"])()


def set_input(interpreter: Interpreter, data: Any) -> None:
    """Assigns as NumPy does: it broadcasts and casts, and does not quantize."""
    input_tensor(interpreter)[...] = data


def set_resized_input(
    interpreter: Interpreter, size: tuple[int, int], resize: Callable[[tuple[int, int]], _Picture]
) -> tuple[_Picture, tuple[float, float]]:
    """Fits a picture of `size` into the input's top left corner, and zeroes the rest.

    `resize` is given the new width and height. Returns its result, and the scale of each axis.
    """
    scale = min(room / side for room, side in zip(input_size(interpreter), size, strict=True))
    width, height = (int(side * scale) for side in size)
    pixels = input_tensor(interpreter)
    pixels[...] = 0
    resized = resize((width, height))
    pixels[:height, :width] = np.asarray(resized).reshape(height, width, pixels.shape[2])
    return resized, (scale, scale)
