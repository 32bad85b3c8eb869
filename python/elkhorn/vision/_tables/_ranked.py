"""A table of the best candidates, which a model with NMS or a top-k inside has chosen."""

import numpy as np

from ..._arrays import Array, Outputs
from ..._description import TensorInfo
from ..._errors import UnsupportedError
from .._head import Evidence
from .._scores import are_fractions
from .._signature import Signature, real_values
from ._formats import Decoded
from ._table import Found, Table

_SCORE, _CLASS, FIELDS = 4, 5, 6


def _cannot_be_corners(rows: Array) -> bool:
    """Whether over a quarter of the boxes have positive sizes, yet would end before they start."""
    sized = rows[(rows[:, 2:4] > 0).all(axis=1)]
    return bool(4 * np.count_nonzero((sized[:, 2:4] < sized[:, :2]).any(axis=1)) > len(sized))


class RankedTable(Table):
    """A row is a box, a score, a class id, and any extra fields."""

    evidence = Evidence.SHAPES

    def __init__(self, model: Signature, tensor: TensorInfo) -> None:
        self.tensor, self.sample, self._size = tensor, model.sample(tensor)[0], model.size
        self._is_stated = model.metadata.is_end_to_end or model.metadata.has_nms
        self._form = model.asked.boxes or ("corners" if self._is_stated else None)
        if not self._form and _cannot_be_corners(self.sample):
            self._form = "centers"
        self.boxes = Decoded(model.size, self._form != "centers")

    def use_centers(self) -> None:
        self._form, self.boxes = "centers", Decoded(self._size, False)

    @property
    def has_centers_in_fractions(self) -> bool:
        return self._form == "centers" and are_fractions(self.sample[:, :4], 0.05)

    @property
    def has_class_ids(self) -> bool:
        ids, slack = self.sample[:, _CLASS], 0.001 + self.tensor.scale
        return bool(abs(ids - np.rint(ids)).max() <= slack and ids.min() >= -1 - slack)

    @property
    def is_surely_ranked(self) -> bool:
        """Whether it is sorted, or has ids that no score could be."""
        is_sorted = not (np.diff(self.sample[:, _SCORE]) > 0).any()
        is_sorted &= bool(self.sample[0].any() or not self.sample.any())
        return bool(is_sorted or self.sample[:, _CLASS].max() > 1.5 or self._is_stated)

    def class_count(self, extras: int) -> None:
        return None

    def extras(self, class_count: int | None) -> int:
        return int(self.sample.shape[1]) - FIELDS

    def doubt_of_scores(self, extras: int) -> str:
        fits = self._is_stated or are_fractions(self.sample[:, _SCORE], 0.05 + self.tensor.scale)
        return "" if fits else "The field after its boxes is no score."

    def read(self, outputs: Outputs, threshold: float, extras: int) -> Found:
        fields = real_values(outputs, self.tensor)[0]
        rows = np.flatnonzero(fields[:, _SCORE] >= np.float32(threshold))
        # TFLite's NMS pads its indices with zeros, which repeats the first row.
        rows = rows[(rows == 0) | (fields[rows] != fields[:1]).any(axis=1)]
        if not self._form and _cannot_be_corners(fields[rows]):
            raise UnsupportedError(
                "this model's boxes were taken for corners, but some end before they start. Say "
                "which they are: boxes='centers' or boxes='corners' (in a shell, --boxes)."
            )
        # All the rows together tell pixels from fractions better than a few do.
        boxes = self.boxes(fields[:, :_SCORE], rows)
        found = Found(boxes, fields[:, _SCORE], fields[:, _CLASS], fields[:, FIELDS:])
        return found.take(rows)
