"""Decodes YOLO's instance masks. Each is a weighted sum of the maps in a second output."""

from typing import Self

import numpy as np

from ..._arrays import Outputs
from .._boxes import visible
from .._head import Selection
from .._input import Placement
from .._maps import Map, surface
from .._results import Instance, Instances, Outline
from .._signature import Signature, real_values
from .._tables import Table, TableHead, tables


class YoloMasks(TableHead):
    name = "yolo-masks"
    tasks = ("segment", "detect")

    def __init__(self, model: Signature, table: Table, prototypes: Map) -> None:
        super().__init__(model, table, prototypes.channels)
        self._prototypes = prototypes

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        by_rank = {len(tensor.shape): tensor for tensor in model.outputs}
        if len(model.outputs) != 2 or by_rank.keys() != {3, 4}:
            return None
        if not (prototypes := Map.of(model, by_rank[4])):
            return None
        fitting = (t for t in tables(model, by_rank[3]) if t.fits(model, prototypes.channels))
        return next((cls(model, table, prototypes) for table in fitting), None)

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Instances:
        found = self._find(outputs, keep)
        rows, objects = visible(found.boxes, found.scores, found.classes, place, keep)
        if not objects:
            return Instances(place.picture, [])
        maps = self._prototypes.cells(real_values(outputs, self._prototypes.tensor))
        logits = np.tensordot(found.extras[rows], maps, (1, 2))
        instances = []
        for each, values in zip(objects, logits, strict=True):
            outline = Outline(place.picture.size, each.box, (surface(values, place),))
            instances.append(Instance(each.id, each.label, each.score, each.box, outline))
        return Instances(place.picture, instances)


HEAD = YoloMasks
