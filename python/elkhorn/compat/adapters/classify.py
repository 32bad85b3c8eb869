"""A classifier's answers."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from elkhorn._arrays import Array

from .._interpreter import Interpreter

__all__ = ["Class", "get_classes", "get_classes_from_scores", "get_scores", "num_classes"]


class Class(NamedTuple):
    id: np.intp
    score: np.number[Any]


def num_classes(interpreter: Interpreter) -> int:
    return int(np.prod(interpreter.get_output_details()[0]["shape"]))


def get_scores(interpreter: Interpreter) -> Array:
    """A flat copy of the first output, dequantized if it holds integers."""
    detail = interpreter.get_output_details()[0]
    scores = interpreter.get_tensor(detail["index"]).ravel()
    if scores.dtype.kind not in "iu":
        return scores
    scale, zero_point = detail["quantization"]
    return np.asarray((scores.astype(np.float64) - zero_point) * scale)


def get_classes_from_scores(
    scores: ArrayLike, top_k: float = math.inf, score_threshold: float = -math.inf
) -> list[Class]:
    """The best `top_k`, or all for 0, that reach the threshold. The best comes first."""
    values = np.asarray(scores)
    ranked = np.argsort(-values.astype(np.float64), kind="stable")
    best = ranked[: int(min(top_k, len(ranked))) or None]
    return [Class(id, values[id]) for id in best[values[best] >= score_threshold]]


def get_classes(
    interpreter: Interpreter, top_k: float = math.inf, score_threshold: float = -math.inf
) -> list[Class]:
    return get_classes_from_scores(get_scores(interpreter), top_k, score_threshold)
