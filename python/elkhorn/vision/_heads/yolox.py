"""Decodes YOLOX, with or without its decoding inside, and Meituan's YOLOv6, which is alike."""

from typing import Self

import numpy as np

from ..._arrays import Array, Outputs
from .._boxes import detections
from .._head import Evidence, Selection
from .._input import Placement
from .._results import Detections
from .._signature import Signature
from .._tables import MAY_HAVE_OBJECTNESS, CellTable, Grid, TableHead, tables

_COCO_CLASSES = 80
_LARGEST_OFFSET = 4


def _has_objectness(sample: Array) -> bool:
    """With one, class scores are high even where nothing is, or high together with it."""
    objectness, best = sample[:, 4], sample[:, 5:].max(axis=1)
    is_conditional = np.median(best) > 0.05 + 5 * np.median(objectness)
    return bool(is_conditional or (np.minimum(objectness, best) > 0.2).any())


class YoloX(TableHead):
    name = "yolox"
    tasks = ("detect",)

    def __init__(self, model: Signature, table: CellTable, grid: Grid) -> None:
        super().__init__(model, table, 0)
        self._grid = grid
        is_yolov6 = table.sample[:, 4].min() > 0.98  # whose objectness is a constant 1
        if not is_yolov6:
            self.is_centered, self.takes_bgr = False, True
            self.std = 1 if model.image.has_unknown_range else None
        if table.doubt_of_scores(0):
            self.doubted()
        else:
            self._weigh(model, table, is_yolov6)

    def _weigh(self, model: Signature, table: CellTable, is_yolov6: bool) -> None:
        has_its_count = (model.label_count or _COCO_CLASSES) == self.classes.count
        is_likely = has_its_count or is_yolov6 or _has_objectness(table.sample)
        # Decoded boxes are in pixels. Raw ones are an offset within the cell, and a log of cells.
        points = table.sample[:, :2]
        is_raw = not (table.follows_grid or is_yolov6) and abs(points).max() < _LARGEST_OFFSET
        if is_raw:
            table.boxes = self._from_offsets
        if is_raw and (self._grid.holds_offsets(points) or (is_likely and not table.is_transposed)):
            self.evidence = Evidence.VALUES
        elif table.is_transposed:
            self.doubted()
        elif is_likely:
            self.evidence = Evidence.VALUES if table.follows_grid else Evidence.SHAPES
        else:
            self.doubted(MAY_HAVE_OBJECTNESS)

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        if len(model.outputs) > 1 or (model.metadata.task and not model.asked.head):
            return None
        # Where YOLOv8's layout fits, so does this one, with its first score as the objectness.
        match tables(model, tensor := model.outputs[0]):
            case [CellTable(grid=Grid(anchors=1) as grid) as other, *_]:
                table = CellTable(
                    model, tensor, grid, is_transposed=other.is_transposed, has_objectness=True
                )
                return cls(model, table, grid) if table.fits(model, 0) else None
        return None

    def _from_offsets(self, boxes: Array, rows: Array) -> Array:
        cells = self._grid.cells[rows]
        centers = cells[:, :2] + (boxes[:, :2] - 0.5) * cells[:, 2:]
        halves = np.exp(boxes[:, 2:]) * cells[:, 2:] / 2
        return np.asarray(np.hstack((centers - halves, centers + halves)) / (self._size * 2))

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        found = self._find(outputs, keep)
        return detections(found.boxes, found.scores, found.classes, place, keep)


HEAD = YoloX
