"""Decodes RT-DETR, whose queries each give a center and a size in fractions, and need no NMS."""

from typing import Self

from ..._arrays import Outputs
from .._boxes import detections
from .._head import Evidence, Selection
from .._input import Placement
from .._results import Detections
from .._scores import are_fractions
from .._signature import Signature
from .._tables import CellTable, RankedTable, Table, TableHead, tables

_USUAL_QUERIES = 300


class RtDetr(TableHead):
    """A row ends in the best score and its class, or in older exports in every class's score."""

    name = "rt-detr"
    tasks = ("detect",)
    resize = "stretch"

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        is_stated = model.metadata.is_rt_detr or model.asked.head == cls.name
        match model.shapes:
            case [(1, rows, fields)] if fields > 4 and (is_stated or rows == _USUAL_QUERIES):
                tensor = model.outputs[0]
            case _:
                return None
        if model.metadata.is_yolo and not is_stated:
            return None
        table: Table
        ranked = RankedTable(model, tensor) if fields == 6 else None
        if ranked and ranked.has_class_ids:  # rather than two classes' scores
            is_likely = ranked.has_centers_in_fractions
            ranked.use_centers()
            table = ranked
        else:
            table = CellTable(model, tensor, None, is_transposed=False, has_objectness=False)
            is_likely = are_fractions(table.sample) and not _is_another_table(model)
        if not table.fits(model, 0) or not (is_stated or is_likely):
            return None
        head = cls(model, table, 0)
        head.evidence = Evidence.FILE if is_stated else Evidence.VALUES
        return head

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        found = self._find(outputs, keep)
        return detections(found.boxes, found.scores, found.classes, place, keep)


def _is_another_table(model: Signature) -> bool:
    """Whether the rows are ranked, or as many as a YOLO's cells with no scattered boxes."""
    for table in tables(model, model.outputs[0]):
        if isinstance(table, CellTable):
            if table.follows_grid or not table.sample[:, 2:4].all():
                return True
        elif table.sample[:, 4].any() and table.sample[:, 6:].any():
            return True
    return False


HEAD = RtDetr
