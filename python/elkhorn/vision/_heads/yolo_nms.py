"""Decodes YOLOv5's export with NMS inside, whose four outputs have the shapes of an SSD's."""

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


class YoloNms(YoloHead):
    """They are corners with x first, then scores, classes and an integer count."""

    name = "yolo-nms"
    tasks = ("detect",)

    def __init__(self, model: Signature) -> None:
        self._tensors = model.outputs
        self._corners = Decoded(model.size, model.asked.boxes != "centers")
        self.classes = ClassCount(model.metadata.class_count, background=False)
        count = model.outputs[3]
        if model.metadata.is_ultralytics:
            self.evidence = Evidence.FILE
        elif count.dtype.kind == "i" and not count.scale:
            self.evidence = Evidence.VALUES
        else:
            self.doubted()

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, rows, 4), (1, a), (1, b), (1,)] if rows == a == b:
                return None if model.outputs[0].role else cls(model)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        boxes, scores, classes, count = (real_values(outputs, t)[0] for t in self._tensors)
        used = np.arange(len(scores)) < count
        return detections(self._corners(boxes[used]), scores[used], classes[used], place, keep)


HEAD = YoloNms
