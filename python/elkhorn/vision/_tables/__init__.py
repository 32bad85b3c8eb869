"""Detectors' outputs that have a row for each candidate, as YOLO's and its relatives' do."""

from ._cells import CellTable
from ._finding import tables
from ._formats import Decoded, in_fractions
from ._grid import Grid
from ._ranked import RankedTable
from ._split import Piece, split_runs
from ._table import Found, Table, TableHead, YoloHead

__all__ = [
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
]
