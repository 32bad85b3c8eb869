"""Decodes YOLOv7's export with NMS inside: rows of a batch index, corners, a class and a score."""

from typing import Self

import numpy as np

from ..._arrays import Outputs
from .._boxes import detections
from .._head import Evidence, Selection
from .._input import Placement
from .._labels import ClassCount
from .._results import Detections
from .._signature import Signature, real_values
from .._tables import Decoded, YoloHead

_FIELDS = 7


class YoloV7Nms(YoloHead):
    name = "yolov7-nms"
    tasks = ("detect",)
    evidence = Evidence.VALUES
    classes = ClassCount(None, background=False)

    def __init__(self, model: Signature) -> None:
        self._tensor = model.outputs[0]
        self._corners = Decoded(model.size, True, np.ones(2))

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        tensor = model.outputs[0]
        if len(model.outputs) > 1 or tensor.shape[-1:] != (_FIELDS,) or model.metadata.task:
            return None
        if tensor.size == _FIELDS and tensor.last_operator != "CONCATENATION":
            return None  # A classifier, rather than a placeholder for any number of rows
        rows = model.sample(tensor).reshape(-1, _FIELDS)
        fits = not rows[:, 0].any() and not np.modf(rows[:, 5])[0].any()
        is_shown = len(tensor.shape) == 2 or (rows[:, 6].any() and rows[:, 3].max() > 1)
        return cls(model) if fits and is_shown else cls(model).doubted()

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        rows = real_values(outputs, self._tensor).reshape(-1, _FIELDS)
        return detections(self._corners(rows[:, 1:5]), rows[:, 6], rows[:, 5], place, keep)


HEAD = YoloV7Nms
