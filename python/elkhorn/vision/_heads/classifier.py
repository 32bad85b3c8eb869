"""Decodes a score for each class, or one score for the second of two classes."""

from typing import Self

import numpy as np

from ..._arrays import Array, Outputs
from ..._errors import warn
from .._head import Head, Selection
from .._input import Placement
from .._labels import ClassCount
from .._results import Category, Classification
from .._scores import are_fractions, quantized_for_logits, sigmoid, softmax, stated_logits
from .._signature import Signature, real_values


def _are_steps(scores: Array) -> bool:
    """An 8-bit softmax or sigmoid counts in 256ths, even if the output is then made float."""
    return not np.modf(scores * 256)[0].any()


class Classifier(Head):
    name = "classifier"
    tasks = ("classify",)
    threshold = 1e-6
    top_k = 5

    def __init__(self, model: Signature) -> None:
        tensor = self._tensor = model.outputs[0]
        is_binary = tensor.size == 1 and tensor.last_operator != "SOFTMAX"
        self.classes = ClassCount(2 if is_binary else tensor.size, has_one_score=is_binary)
        # Ultralytics crops only for a square input.
        if model.metadata.is_ultralytics and model.image.width == model.image.height:
            self.resize = "crop"
        self._is_bytes = not tensor.scale and tensor.dtype == np.uint8
        self._stated = False if self._is_bytes else stated_logits(model, tensor)
        self._by_range = quantized_for_logits(tensor)
        self._is_in_doubt = self._stated is self._by_range is None and bool(tensor.last_operator)
        if self._is_in_doubt and not are_fractions(model.sample(tensor)):
            self._stated = True

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.outputs:
            case [tensor] if tensor.size in tensor.shape and -1 not in tensor.shape_signature[1:-1]:
                return cls(model)
        return None

    def _are_logits(self, scores: Array) -> bool:
        if self._stated is not None:
            return self._stated
        if not are_fractions(scores):
            return True
        if self._by_range is None and len(scores) > 1 and abs(scores.sum() - 1) < 0.01:
            return False
        is_compiled = self._tensor.last_operator == "CUSTOM"
        if self._is_in_doubt and not (is_compiled and _are_steps(scores)):
            warn(
                "this classifier ends in no softmax or sigmoid that can be seen, and its scores "
                "are taken as they are. Say which they are: scores='probabilities' or "
                "scores='logits' (in a shell, --scores)."
            )
        return bool(self._by_range)

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Classification:
        scores = real_values(outputs, self._tensor).ravel()
        if self._is_bytes:
            scores = scores / 255
        scores = np.where(scores == np.inf, np.nan, scores)
        if self._are_logits(scores):
            scores = softmax(scores) if len(scores) > 1 else sigmoid(scores)
        if self.classes.has_one_score:
            scores = np.concatenate((1 - scores, scores))
        ids = keep.best(scores).tolist()
        found = [Category(id, keep.labels.name(id), float(scores[id])) for id in ids]
        return Classification(place.picture, found)


HEAD = Classifier
