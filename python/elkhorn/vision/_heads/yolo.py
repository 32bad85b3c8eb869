"""Decodes YOLO detectors with one output, from v5 to 26, with or without NMS inside."""

from typing import Self

from ..._arrays import Outputs
from .._boxes import detections
from .._head import Selection
from .._input import Placement
from .._results import Detections
from .._signature import Signature
from .._tables import MAY_BE_AN_ANGLE, CellTable, TableHead, tables


class Yolo(TableHead):
    name = "yolo"
    tasks = ("detect",)

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        if len(model.outputs) > 1 or model.metadata.task not in ("", "detect"):
            return None
        table = next((t for t in tables(model, model.outputs[0]) if t.fits(model, 0)), None)
        if not table:
            return None
        head = cls(model, table, 0)
        if isinstance(table, CellTable) and not model.metadata.class_count:
            if table.first_keypoint():
                return head.doubted("Some of its fields move with the cells, as keypoints do.")
            if not table.follows_grid and table.has_crowded_row():
                return head.doubted("A row has too many high fields for them all to be scores.")
            if table.last_field_stands_out() and model.label_count != head.classes.count:
                return head.doubted(MAY_BE_AN_ANGLE)
        return head

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        found = self._find(outputs, keep)
        return detections(found.boxes, found.scores, found.classes, place, keep)


HEAD = Yolo
