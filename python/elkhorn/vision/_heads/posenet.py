"""Decodes PoseNet with Coral's decoder operator."""

from typing import Self

from ..._arrays import Outputs
from .._head import Selection
from .._input import Placement
from .._people import PeopleHead, has_decoder, people
from .._results import Poses
from .._signature import Signature


class PoseNet(PeopleHead):
    name = "posenet"

    @classmethod
    def match(cls, model: Signature) -> Self | None:
        return cls(model) if has_decoder(model) else None

    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Poses:
        found = people(*self._from_decoder(outputs), place, keep)
        return Poses(place.picture, (pose for _, pose in found))


HEAD = PoseNet
