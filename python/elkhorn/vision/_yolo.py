"""Decodes YOLO detectors, and refuses the YOLO heads that are something else."""

from typing import NoReturn, Self

import numpy as np

from .._arrays import Array, Outputs, dequantize
from .._errors import UnsupportedError
from ._boxes import detections, suppress
from ._head import Head, Selection, Signature, real_values
from ._input import ImageTensor, Placement
from ._results import Detections

# The usual grids, and those of the P6, P2 and tiny variants.
_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS_PER_CELL = 3
_MAX_CANDIDATES = 30_000
# Some exports give pixels. A box in fractions may reach outside the input, but not this far.
_LARGEST_FRACTION = 4


def _cell_counts(image: ImageTensor) -> set[int]:
    return {
        sum(-(-image.height // stride) * -(-image.width // stride) for stride in strides)
        for strides in _STRIDES
    }


def refuse_head(name: str, model: Signature) -> NoReturn:
    raise UnsupportedError(
        f"elkhorn.vision cannot decode {name}; this model's outputs are {model}. "
        "Package.run returns them as they are."
    )


class _Yolo(Head):
    task = "detect"
    resize = "letterbox"
    padding = 114
    std = 255
    threshold = 0.25

    def __init__(self, model: Signature) -> None:
        self._tensor = model.outputs[0]
        self._size = np.array((model.image.width, model.image.height) * 2, np.float32)

    def _fractions(self, boxes: Array) -> Array:
        return boxes / self._size if (boxes > _LARGEST_FRACTION).any() else boxes


class YoloEndToEnd(_Yolo):
    """YOLOv10, YOLO26 and exports with NMS inside: rows of two corners, a score and a class."""

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        match model.shapes:
            case [(1, rows, 6)] if rows > 1:
                return cls(model)
        return None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        rows = real_values(outputs, self._tensor)[0]
        return detections(self._fractions(rows[:, :4]), rows[:, 4], rows[:, 5], place, keep)


class YoloGrid(_Yolo):
    """For each candidate a centre, a size, in YOLOv5 an objectness, and each class's score."""

    def __init__(self, model: Signature, candidate_axis: int, has_objectness: bool) -> None:
        super().__init__(model)
        self._candidates_first = candidate_axis == 1
        self._has_objectness = has_objectness
        self.class_count: int = self._tensor.shape[3 - candidate_axis] - 4 - has_objectness

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        """Candidates are told from classes by their number, which the input's size fixes."""
        cells = _cell_counts(model.image)
        anchors = {_ANCHORS_PER_CELL * count for count in cells}
        grids = [s for s in model.shapes if len(s) == 3 and (cells | anchors) & set(s[1:])]
        if not grids:
            return None
        if len(model.outputs) > 1:
            has_masks = any(len(shape) == 4 for shape in model.shapes)
            refuse_head(f"a {'segmentation' if has_masks else 'split'} head of YOLO", model)

        labels = model.metadata.labels if model.metadata.ultralytics_task else None
        _, rows, columns = grids[0]
        if rows in anchors:
            head = cls(model, 1, has_objectness=True)
        elif columns in cells | anchors:
            head = cls(model, 2, has_objectness=columns not in cells)
        elif labels:
            head = cls(model, 1, has_objectness=False)
        else:
            refuse_head("a YOLOX or YOLOv6 head, or a transposed one with no metadata", model)
        if head.class_count < 1:
            return None
        if labels and len(labels.names) != head.class_count:
            refuse_head(f"a YOLO head with more than boxes and {len(labels.names)} scores", model)
        return head

    def _candidates(self, fields: Array, threshold: float) -> Array:
        """The columns that may reach the threshold, found without dequantizing the others."""
        bounds = fields[4] if self._has_objectness else fields[4:].max(axis=0)
        real = dequantize(bounds, self._tensor)
        passing = np.flatnonzero(real >= np.float32(threshold))
        if len(passing) > _MAX_CANDIDATES:
            passing = passing[np.argsort(-real[passing], kind="stable")[:_MAX_CANDIDATES]]
        return np.asarray(dequantize(fields[:, passing], self._tensor), np.float32)

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        fields = outputs[0][0].T if self._candidates_first else outputs[0][0]
        fields = self._candidates(fields, keep.threshold)
        by_class = fields[5:] * fields[4] if self._has_objectness else fields[4:]
        scores, classes = by_class.max(axis=0), by_class.argmax(axis=0)
        centres, halves = fields[:2], fields[2:4] / 2
        boxes = self._fractions(np.concatenate((centres - halves, centres + halves)).T)
        passing = np.flatnonzero(scores >= np.float32(keep.threshold))
        kept = passing[suppress(boxes[passing], scores[passing], classes[passing], keep)]
        return detections(boxes[kept], scores[kept], classes[kept], place, keep)
