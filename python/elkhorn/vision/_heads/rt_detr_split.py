"""Decodes RT-DETR as its authors' code and Transformers give it: boxes and class logits apart."""

from typing import Self

from ..._arrays import Outputs
from ..._description import TensorInfo
from .._boxes import detections
from .._head import Head, Selection
from .._input import Placement
from .._labels import ClassCount
from .._results import Detections
from .._scores import are_fractions, sigmoid
from .._signature import Signature, real_values
from .._tables import Decoded

_USUAL_QUERIES = 300
# The other DETRs number classes by COCO's 91 ids, and take ImageNet's mean and deviation.
_OTHER_DETRS_CLASSES = (91, 92)


class RtDetrSplit(Head):
    name = "rt-detr-split"
    tasks = ("detect",)
    std = 255
    threshold = 0.25

    def __init__(self, model: Signature, boxes: TensorInfo, scores: TensorInfo) -> None:
        self._boxes, self._scores = boxes, scores
        self._corners = Decoded(model.size, model.asked.boxes == "corners")
        _, queries, count = scores.shape
        self.classes = ClassCount(count, background=False)
        said = model.asked.scores
        self._are_logits = said == "logits" if said else not are_fractions(model.sample(scores))
        if queries != _USUAL_QUERIES or count in _OTHER_DETRS_CLASSES or not self._are_logits:
            self.doubted("It may be a DETR of another kind, or a detector that needs NMS.")

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        for outputs in (model.outputs, model.outputs[::-1]):
            match [tensor.shape for tensor in outputs]:
                case [(1, rows, 4), (1, same, _)] if rows == same:
                    if are_fractions(model.sample(outputs[0])):
                        return cls(model, *outputs)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        boxes, by_class = (real_values(outputs, t)[0] for t in (self._boxes, self._scores))
        scores = sigmoid(by_class.max(axis=1)) if self._are_logits else by_class.max(axis=1)
        return detections(self._corners(boxes), scores, by_class.argmax(axis=1), place, keep)


HEAD = RtDetrSplit
