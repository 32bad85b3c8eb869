"""Decodes YOLO cut off before its decoding, as Frigate and Scrypted export it for Corals.

Boxes and scores are in outputs of their own or side by side, for all levels or for each. A box is
the distances from its cell's center to its four sides, each as logits for 0 to 15 cells.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from ..._arrays import Array, Outputs
from .._boxes import candidates, detections
from .._head import Evidence, Selection
from .._input import Placement
from .._labels import ClassCount
from .._results import Detections
from .._scores import are_fractions, logit, sigmoid, softmax
from .._signature import Signature
from .._tables import Decoded, Found, Grid, Piece, YoloHead, split_runs

_BINS = 16
_BOX_FIELDS = (4 * _BINS, 4)  # YOLO26 has no bins, and some exports have decoded theirs.
_COCO_CLASSES = 80


def _unlikeness(model: Signature, boxes: Piece, scores: Piece) -> tuple[float, ...]:
    """For sorting. On a blank picture every class is unlikely, while some distance is likely."""
    sample = scores.sample(model)
    best = np.median(sample.max(axis=1))
    is_high = bool((best if are_fractions(sample) else sigmoid(best)) > 0.1)
    is_miscounted = model.metadata.class_count not in (None, scores.fields)
    return is_miscounted, is_high, -boxes.fields, not are_fractions(sample), sample.max()


def _boxes_and_scores(model: Signature, run: list[Piece]) -> tuple[Piece, Piece] | None:
    if len(run) == 3 and run[2].fields == 1:
        run = run[:2]  # Frigate's third output only repeats each row's best score.
    if len(run) == 1:
        whole, bins = run[0], _BOX_FIELDS[0]
        scores = replace(whole, first_field=bins, fields=whole.fields - bins)
        return (replace(whole, fields=bins), scores) if scores.fields > 0 else None
    if len(run) != 2:
        return None
    readings = [pair for pair in (run, run[::-1]) if pair[0].fields in _BOX_FIELDS]
    if len(readings) == 2:
        readings.sort(key=lambda pair: _unlikeness(model, *pair))
    return (readings[0][0], readings[0][1]) if readings else None


class YoloSplit(YoloHead):
    name = "yolo-split"
    tasks = ("detect",)
    evidence = Evidence.VALUES

    def __init__(self, model: Signature, grid: Grid, pairs: list[tuple[Piece, Piece]]) -> None:
        self._grid, self._pairs = grid, pairs
        boxes, scores = (
            np.vstack([p.sample(model) for p in kind]) for kind in zip(*pairs, strict=True)
        )
        self.classes = ClassCount(scores.shape[1], background=False)
        said = model.asked.scores
        self._are_logits = said == "logits" if said else not are_fractions(scores)
        self._decoded: Decoded | None = None
        if boxes.shape[1] == 4:
            self._read_four_fields(model, boxes)
        elif pairs[0][0].tensor is pairs[0][1].tensor:
            # Three anchors' boxes and scores, side by side, can have the same shape.
            is_counted = (model.label_count or _COCO_CLASSES) == self.classes.count
            if np.median(scores, axis=0).max() > -1 or not (
                is_counted or (64 + scores.shape[1]) % 3
            ):
                self.doubted("It may be a raw grid with anchors, which are not in the file.")

    def _read_four_fields(self, model: Signature, boxes: Array) -> None:
        decoded, used = Decoded.on_grid(model, self._grid, boxes), boxes[boxes.any(axis=1)]
        is_sparse = 2 * len(used) < len(boxes)
        if decoded.unit is not None or model.asked.boxes or (is_sparse and not self._are_logits):
            self._decoded = decoded
        elif not self._are_logits or are_fractions(boxes) or np.median(used, axis=0).min() <= 0:
            self.doubted("Its boxes neither follow the grid nor are distances from its cells.")

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        if model.metadata.task not in ("", "detect") or not (found := split_runs(model)):
            return None
        grid, runs = found
        pairs = [pair for run in runs if (pair := _boxes_and_scores(model, run))]
        if len(pairs) < len(runs) or len({scores.fields for _, scores in pairs}) > 1:
            return None
        if model.metadata.class_count not in (None, pairs[0][1].fields):
            return None
        head = cls(model, grid, pairs)
        # A table of boxes and scores in one output is far likelier than this.
        return head if head.evidence or len(model.outputs) > 1 else head.doubted()

    def _corners(self, boxes: Array, rows: Array) -> Array:
        if self._decoded:
            return self._decoded(boxes, rows)
        if boxes.shape[1] > 4:
            boxes = softmax(boxes.reshape(-1, 4, _BINS)) @ np.arange(_BINS, dtype=np.float32)
        cells = self._grid.cells[rows]
        pixels = cells[:, (0, 1, 0, 1)] + boxes * (-1, -1, 1, 1) * cells[:, 2:]
        return np.asarray(pixels / (self._grid.size * 2))

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Detections:
        least = logit(keep.threshold) if self._are_logits else keep.threshold
        passing = []
        for boxes, scores in self._pairs:
            raw = scores.rows(outputs[scores.tensor.index])
            rows = candidates(raw, scores.tensor, scores.first_field, scores.fields, least)
            passing.append(
                (boxes.read(outputs, rows), scores.read(outputs, rows), rows + boxes.first_row)
            )
        fields, by_class, rows = map(np.concatenate, zip(*passing, strict=True))
        best = sigmoid(by_class.max(axis=1)) if self._are_logits else by_class.max(axis=1)
        found = Found(self._corners(fields, rows), best, by_class.argmax(axis=1), fields[:, :0])
        found = found.without_overlaps(keep)
        return detections(found.boxes, found.scores, found.classes, place, keep)


HEAD = YoloSplit
