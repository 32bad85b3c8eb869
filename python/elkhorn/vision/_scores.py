"""Tells probabilities from logits, and makes the one of the other."""

import math

import numpy as np

from .._arrays import Array
from .._description import TensorInfo
from ._signature import Signature

_SQUASHING = ("LOGISTIC", "SOFTMAX")
_GIVING_LOGITS = ("BATCH_MATMUL", "CONV_2D", "FULLY_CONNECTED", "LOG_SOFTMAX", "TRANSPOSE_CONV")
# A quantized probability may be a step outside 0 to 1.
_SLACK = 0.01
# A quantization that was not fixed for probabilities leaves some room around them.
_RANGE_SLACK = 0.3


def sigmoid(logits: Array) -> Array:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def softmax(logits: Array) -> Array:
    """Along the last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def logit(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.copysign(math.inf, probability - 0.5)


def are_fractions(values: Array, slack: float = _SLACK) -> bool:
    return not (values.min() < -slack or values.max() > 1 + slack)


def stated_logits(model: Signature, tensor: TensorInfo) -> bool | None:
    """Whether the output holds logits, if the user or its last operator says."""
    if model.asked.scores:
        return model.asked.scores == "logits"
    if tensor.last_operator in _SQUASHING + _GIVING_LOGITS:
        return tensor.last_operator in _GIVING_LOGITS
    return None


def quantized_for_logits(tensor: TensorInfo) -> bool | None:
    """Whether the output's range is that of logits, or of probabilities. None if it has none."""
    if tensor.dtype.kind not in "iu" or not tensor.scale:
        return None
    limits = np.iinfo(tensor.dtype)
    ends = (np.array((limits.min, limits.max), np.float64) - tensor.zero_point) * tensor.scale
    # A symmetric type spends half of its range on negative values, whatever it holds.
    is_symmetric = limits.min < 0 and tensor.zero_point == 0
    return not are_fractions(ends[1:] if is_symmetric else ends, _RANGE_SLACK)
