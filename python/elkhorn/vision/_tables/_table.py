"""The interface of a table of candidates, and the base of the heads that read one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ..._arrays import Array, Outputs
from ..._description import TensorInfo
from ..._errors import UnsupportedError
from .._boxes import suppress
from .._head import Evidence, Head, Selection
from .._input import Resize
from .._labels import ClassCount
from .._signature import Signature
from ._grid import Grid

BoxReader: TypeAlias = Callable[[Array, Array], Array]
"""From some rows' first four fields, and the rows' numbers, to corners in fractions."""

_COARSEST_SCORE_STEP = 0.2


class Found(NamedTuple):
    """Candidates that reach the threshold."""

    boxes: Array
    """Left, top, right and bottom, in fractions of the input."""
    scores: Array
    classes: Array
    extras: Array
    """The fields after the scores: a mask's weights, keypoints or an angle."""

    def take(self, rows: Array | list[int]) -> "Found":
        chosen = np.asarray(rows, np.intp)
        return Found(*[field.take(chosen, axis=0) for field in self])

    def without_overlaps(self, keep: Selection) -> "Found":
        return self.take(suppress(self.boxes, self.scores, self.classes, keep))


class Table(ABC):
    """One way to read an output as rows: a box, then scores, then perhaps extra fields."""

    tensor: TensorInfo
    sample: Array
    """Its real values for a gray picture, as (rows, fields)."""
    grid: Grid | None = None
    """None if the model has chosen the rows itself, and left no overlaps to remove."""
    boxes: BoxReader
    evidence: Evidence
    doubt = ""

    @abstractmethod
    def class_count(self, extras: int) -> int | None:
        """With so many extra fields. None if the table does not show it."""

    @abstractmethod
    def extras(self, class_count: int | None) -> int | None:
        """How many fields follow the scores. None if that needs the count and there is none."""

    @abstractmethod
    def doubt_of_scores(self, extras: int) -> str:
        """Why the sample does not fit a reading with so many extra fields, if it does not."""

    @abstractmethod
    def read(self, outputs: Outputs, threshold: float, extras: int) -> Found: ...

    def fits(self, model: Signature, extras: int) -> bool:
        """Whether so many extra fields leave room for the classes that the model's file states."""
        count = self.class_count(extras)
        stated = self.extras(model.metadata.class_count)
        return extras >= 0 and stated in (None, extras) and (count is None or count > 0)

    def check_precision(self) -> None:
        if self.tensor.dtype.kind != "f" and self.tensor.scale > _COARSEST_SCORE_STEP:
            raise UnsupportedError(
                f"output {self.tensor.name!r} is quantized in steps of {self.tensor.scale:.3g}, "
                "which leaves nothing of its scores, from 0 to 1. They share it with pixels or "
                "class ids: export the model with boxes in fractions and no NMS, or as float."
            )


class YoloHead(Head):
    resize: Resize = "letterbox"
    padding = 114
    std: float | None = 255
    threshold = 0.25


class TableHead(YoloHead):
    def __init__(self, model: Signature, table: Table, extras: int) -> None:
        self._table, self._extras, self._size = table, extras, model.size
        self.evidence, self.doubt = table.evidence, table.doubt
        count = table.class_count(extras) or model.metadata.class_count
        self.classes = ClassCount(count, background=False)
        if doubt := table.doubt_of_scores(extras):
            self.doubted(doubt)

    def check(self) -> None:
        self._table.check_precision()

    def _find(self, outputs: Outputs, keep: Selection) -> Found:
        found = self._table.read(outputs, keep.threshold, self._extras)
        return found.without_overlaps(keep) if self._table.grid else found
