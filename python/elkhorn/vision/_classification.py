"""Decodes a score for each class."""

from typing import Self

import numpy as np

from .._arrays import Outputs
from .._description import TensorInfo
from ._head import Head, Selection, Signature, real_values
from ._input import Placement
from ._results import Category, Classification

# A quantized probability may be a step outside 0 to 1.
_SLACK = 0.01


class Scores(Head):
    task = "classify"
    threshold = 1e-6
    top_k = 5

    def __init__(self, tensor: TensorInfo) -> None:
        self._tensor = tensor
        self.class_count = tensor.size

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.outputs:
            case [tensor] if tensor.size in tensor.shape:
                return cls(tensor)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Classification:
        scores = real_values(outputs, self._tensor).ravel()
        if not self._tensor.scale and self._tensor.dtype == np.uint8:
            scores = scores / 255
        if len(scores) > 1 and (scores.min() < -_SLACK or scores.max() > 1 + _SLACK):
            powers = np.exp(scores - scores.max())  # They are logits.
            scores = powers / powers.sum()
        ids = keep.best(scores).tolist()
        found = [Category(id, keep.labels.name(id), float(scores[id])) for id in ids]
        return Classification(place.picture, found)
