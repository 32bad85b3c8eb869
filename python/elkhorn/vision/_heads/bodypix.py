"""Decodes BodyPix with Coral's decoder: each person's pose, outline and parts of the body."""

from typing import Self

import numpy as np

from ..._arrays import Outputs
from .._bodypix import PARTS, BodyMaps
from .._head import Evidence, Selection
from .._input import Placement
from .._maps import surface
from .._people import PeopleHead, has_decoder, people
from .._results import Body, Outline, Poses
from .._signature import Signature, real_values

_OWNERS = 4  # the decoder's output with 1 in each cell for the person whom it is nearest to


class BodyPix(PeopleHead):
    name = "bodypix"
    evidence = Evidence.FILE

    def __init__(self, model: Signature, maps: BodyMaps) -> None:
        super().__init__(model)
        self._maps = maps

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        if not has_decoder(model) or not (maps := BodyMaps.of(model)):
            return None
        owners = (*model.shapes[2], maps.person.height, maps.person.width)
        return cls(model, maps) if model.shapes[_OWNERS] == owners else None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        person, part_logits = self._maps.read(outputs)
        owners, parts = real_values(outputs, self._tensors[_OWNERS])[0], part_logits.argmax(axis=-1)
        anybody = surface(person, place, self._maps.extent)
        found = []
        for row, pose in people(*self._from_decoder(outputs), place, keep):
            nearest = surface(owners[row] - 0.5, place, self._maps.extent)
            outline = Outline(place.picture.size, (0, 0, *place.picture.size), (anybody, nearest))
            counts = np.bincount(parts[(person > 0) & (owners[row] > 0.5)], minlength=len(PARTS))
            largest_first = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            shares = {PARTS[part]: float(counts[part] / counts.sum()) for part in largest_first}
            found.append(Body(pose.score, pose.keypoints, shares, outline))
        return Poses(place.picture, found)


HEAD = BodyPix
