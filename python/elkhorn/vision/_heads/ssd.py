"""Decodes the outputs of TFLite's detection operator, which ends SSD and EfficientDet."""

from typing import Self

from ..._arrays import Array, Outputs
from ..._description import TensorInfo
from ..._errors import UnsupportedError
from .._boxes import detections
from .._head import Evidence, Head, Selection
from .._input import Placement
from .._labels import ClassCount
from .._results import Detections
from .._signature import Signature, real_values

_ROLES = ("boxes", "classes", "scores", "count")


class Ssd(Head):
    name = "ssd"
    tasks = ("detect",)
    threshold = 0.4

    def __init__(self, tensors: list[TensorInfo], evidence: Evidence = Evidence.SHAPES) -> None:
        self._tensors, self.evidence = tensors, evidence
        # The operator leaves out the background. A graph that does its work by itself may not.
        count = tensors[1].class_count if tensors[1].role else None
        self.classes = ClassCount(count or None, background=False if tensors[1].role else None)

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        by_role = {tensor.role: tensor for tensor in model.outputs}
        if all(role in by_role for role in _ROLES):
            return cls([by_role[role] for role in _ROLES], Evidence.FILE)
        # Where the graph does not tell, the shapes tell TensorFlow 1's order from 2's.
        match model.shapes:
            case [(1, rows, 4), (1, a), (1, b), (1,)] if rows == a == b:
                return cls(list(model.outputs))
            case [(1, a), (1, rows, 4), (1,), (1, b)] if rows == a == b:
                return cls([model.outputs[index] for index in (1, 3, 0, 2)])
        return None

    def _are_ids(self, values: Array) -> bool:
        return not (abs(values - values.round()) > 0.01 + self._tensors[1].scale).any()

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        boxes, classes, scores, count = (real_values(outputs, t).ravel() for t in self._tensors)
        stated = count.item()
        used = round(min(stated, len(scores))) if stated > 0 else 0
        if not self._tensors[1].role and not self._are_ids(classes[:used]):
            raise UnsupportedError(
                f"output {self._tensors[1].name!r} was taken for an SSD's class ids, but holds "
                "fractions. For YOLOv5 with NMS inside, give head='yolo-nms' (in a shell, --head)."
            )
        corners = boxes.reshape(-1, 2, 2)[:used, :, ::-1].reshape(-1, 4)  # It has y before x.
        return detections(corners, scores[:used], classes[:used], place, keep)


HEAD = Ssd
