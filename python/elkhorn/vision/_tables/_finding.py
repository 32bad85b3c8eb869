"""Lists the ways in which an output can be a table of candidates, likeliest first."""

from collections.abc import Iterator
from dataclasses import replace

from ..._description import TensorInfo
from .._head import Evidence
from .._signature import Signature
from ._cells import MAY_HAVE_OBJECTNESS, CellTable
from ._grid import Grid
from ._ranked import FIELDS, RankedTable
from ._table import Table

# Whether rows run along the last axis, and the anchors of a cell. Each with anchors has an
# objectness. They are YOLOv5's layout, YOLOv8's, and each of those transposed.
_LAYOUTS = ((False, 3), (True, 1), (True, 3), (False, 1))


def _cell_tables(model: Signature, tensor: TensorInfo) -> Iterator[CellTable]:
    for is_transposed, anchors in _LAYOUTS:
        rows, fields = tensor.shape[:0:-1] if is_transposed else tensor.shape[1:]
        grid = Grid.with_rows(rows, model.size, anchors)
        if not grid or fields < 5 + (anchors > 1):
            continue
        table = CellTable(
            model, tensor, grid, is_transposed=is_transposed, has_objectness=anchors > 1
        )
        if anchors > 1 and not table.follows_grid:
            by_cell = replace(grid, anchors_last=True)
            other = CellTable(
                model, tensor, by_cell, is_transposed=is_transposed, has_objectness=True
            )
            table = other if other.follows_grid else table
        if (is_transposed, anchors) == (False, 1) and table.evidence:
            # YOLOX has this layout too, with an objectness. COCO's 80 classes are the usual.
            is_told = model.metadata.is_ultralytics or (model.label_count or 80) == fields - 4
            if not is_told:
                table.evidence = Evidence.NONE
                table.doubt = MAY_HAVE_OBJECTNESS
        yield table


def tables(model: Signature, tensor: TensorInfo) -> list[Table]:
    """The number of rows alone may match a grid's by chance, so the values have the first say."""
    if len(tensor.shape) != 3 or tensor.shape[0] != 1:
        return []
    if tensor.dtype.kind != "f" and not tensor.scale:
        return []
    found: list[Table] = [*_cell_tables(model, tensor)]
    _, rows, fields = tensor.shape
    following = [table for table in found if isinstance(table, CellTable) and table.follows_grid]
    has_rows = rows > 1 or tensor.shape_signature[1] < 0
    if following or not has_rows or fields < FIELDS:
        return [*following] or found
    ranked = RankedTable(model, tensor)
    is_stated = model.metadata.has_nms or model.metadata.is_end_to_end
    if ranked.has_class_ids or (is_stated and not found):
        found.insert(0 if ranked.is_surely_ranked else len(found), ranked)
    return found


def tables_for(task: str, model: Signature) -> list[Table]:
    """For Ultralytics' `task`. Unless the metadata names it, only the likeliest reading counts."""
    if len(model.outputs) > 1 or model.metadata.task not in ("", task):
        return []
    found = tables(model, model.outputs[0])
    return found if model.metadata.task or model.asked.head else found[:1]
