"""Detectors' outputs that have a row for each candidate, as YOLO's and its relatives' do."""

from ._cells import MAY_BE_AN_ANGLE, MAY_HAVE_OBJECTNESS, CellTable
from ._finding import tables, tables_for
from ._formats import Decoded, in_fractions
from ._grid import Grid
from ._ranked import RankedTable
from ._split import Piece, split_runs
from ._table import Found, Table, TableHead, YoloHead

__all__ = [
    "MAY_BE_AN_ANGLE",
    "MAY_HAVE_OBJECTNESS",
    "CellTable",
    "Decoded",
    "Found",
    "Grid",
    "Piece",
    "RankedTable",
    "Table",
    "TableHead",
    "YoloHead",
    "in_fractions",
    "split_runs",
    "tables",
    "tables_for",
]
