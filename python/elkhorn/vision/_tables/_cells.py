"""A table with a row for each cell or anchor, and a score for each class."""

import numpy as np

from ..._arrays import Array, Outputs
from ..._description import TensorInfo
from .._boxes import candidates, read_rows
from .._head import Evidence
from .._scores import are_fractions, logit, sigmoid
from .._signature import Signature
from ._formats import Decoded
from ._grid import Grid
from ._table import Found, Table

_BOX = 4
_MOST_CLASSES_AT_ONCE = 16
MAY_BE_AN_ANGLE = "Its last field may be an angle, or a class's score."
MAY_HAVE_OBJECTNESS = "It may be a transposed YOLOv8, or a YOLOX with an objectness."


class CellTable(Table):
    """A row is a box, perhaps an objectness, the scores, and any extra fields."""

    def __init__(
        self,
        model: Signature,
        tensor: TensorInfo,
        grid: Grid | None,
        *,
        is_transposed: bool,
        has_objectness: bool,
    ) -> None:
        self.tensor, self.grid, self.is_transposed = tensor, grid, is_transposed
        self.sample = self._rows(model.sample(tensor))
        self._has_objectness = has_objectness
        self.first_class = _BOX + has_objectness
        first_scores = self.sample[:, _BOX]
        said = model.asked.scores
        self._are_logits = said == "logits" if said else np.median(first_scores) < -1
        boxes = Decoded.on_grid(model, grid, self.sample) if grid else Decoded(model.size, False)
        self.boxes = boxes
        self.follows_grid = boxes.unit is not None
        self.evidence = Evidence.VALUES if self.follows_grid else Evidence.SHAPES
        is_astray = not self.follows_grid and not model.metadata.task
        if grid and is_astray and (self._are_logits or grid.holds_offsets(self.sample[:, :2])):
            self.evidence = Evidence.NONE
            self.doubt = (
                "Its boxes do not follow the grid, and may be offsets from unknown anchors."
            )

    def _rows(self, values: Array) -> Array:
        return np.asarray(values[0].T if self.is_transposed else values[0])

    def class_count(self, extras: int) -> int:
        return int(self.sample.shape[1]) - self.first_class - extras

    def extras(self, class_count: int | None) -> int | None:
        return None if class_count is None else self.class_count(0) - class_count

    def doubt_of_scores(self, extras: int) -> str:
        scores = self.sample[:, _BOX : self.sample.shape[1] - extras]
        if self._are_logits:
            fits = np.median(scores, axis=0).max() < 0 or self._has_objectness
        else:
            fits = are_fractions(scores, slack=0.05 + 2 * self.tensor.scale)
        return "" if fits else "Some of the fields after its boxes are no scores."

    def first_keypoint(self) -> int | None:
        """The first field after the scores that moves with the cells, as a keypoint's x does."""
        if not self.grid or not self.follows_grid:
            return None
        finest = self.grid.finest(self.sample)
        # Scores hardly vary on a blank picture, so few fields need the full test.
        varied = np.flatnonzero(np.ptp(finest[:, :-1], axis=0) > 0.2).tolist()
        for field in varied:
            points = self.sample[:, field : field + 2]
            if field > self.first_class and self.grid.pixels_per_unit(points) is not None:
                return int(field)
        return None

    def has_crowded_row(self) -> bool:
        """Whether a row has more high fields than any object has classes."""
        return bool((self.sample[:, _BOX:] > 0.25).sum(axis=1).max() > _MOST_CLASSES_AT_ONCE)

    def last_field_stands_out(self) -> bool:
        """Whether it is high in most cells, as an angle can be and a score is not."""
        if self._has_objectness or self._are_logits or self.class_count(1) < 1:
            return False
        *others, last = np.median(self.sample[:, _BOX:], axis=0)
        return bool(last > 0.02 and last > 5 * max(others))

    def read(self, outputs: Outputs, threshold: float, extras: int) -> Found:
        raw, count = self._rows(outputs[self.tensor.index]), self.class_count(extras)
        least = logit(threshold) if self._are_logits else threshold
        # No score is above its objectness.
        rows = candidates(raw, self.tensor, _BOX, 1 if self._has_objectness else count, least)
        fields, scores, classes = read_rows(raw, self.tensor, rows, self.first_class, count)
        if self._are_logits:
            scores = sigmoid(scores)
        if self._has_objectness:
            scores *= sigmoid(fields[:, _BOX]) if self._are_logits else fields[:, _BOX]
        boxes = self.boxes(fields[:, :_BOX], rows)
        found = Found(boxes, scores, classes, fields[:, self.first_class + count :])
        if self._has_objectness:
            return found.take((scores >= np.float32(threshold)).nonzero()[0])
        return found
