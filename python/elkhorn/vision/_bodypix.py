"""BodyPix's maps: whether each cell is on a person, and which part of the body it shows."""

from dataclasses import dataclass

from .._arrays import Array, Outputs
from ._maps import Map
from ._signature import Signature, real_values

_SIDES, _FACES = ("left", "right"), ("front", "back")


def _limbs(limb: str) -> list[str]:
    halves = ("upper", "lower")
    return [f"{side}_{half}_{limb}_{face}" for half in halves for side in _SIDES for face in _FACES]


PARTS = (
    *(f"{side}_face" for side in _SIDES),
    *_limbs("arm"),
    *(f"{side}_hand" for side in _SIDES),
    *(f"torso_{face}" for face in _FACES),
    *_limbs("leg"),
    *(f"{side}_foot" for side in _SIDES),
)


@dataclass(frozen=True)
class BodyMaps:
    person: Map
    parts: Map
    extent: tuple[float, float, float, float]
    """What the cells cover, in fractions of the input. The first is centered on the first pixel."""

    @classmethod
    def of(cls, model: Signature) -> "BodyMaps | None":
        maps = filter(None, (Map.of(model, t) for t in model.outputs if len(t.shape) == 4))
        by_channels = {each.channels: each for each in maps if not each.channels_first}
        person, parts = by_channels.get(1), by_channels.get(len(PARTS))
        if not person or not parts or person.tensor.shape[:3] != parts.tensor.shape[:3]:
            return None
        width, height = model.size
        stride = round((width - 1) / (person.width - 1))
        start = (1 - stride) / 2
        right, bottom = start + person.width * stride, start + person.height * stride
        return cls(person, parts, (start / width, start / height, right / width, bottom / height))

    def read(self, outputs: Outputs) -> tuple[Array, Array]:
        """Logits: of a person as (height, width), and of each part as (height, width, parts)."""
        person, parts = (m.cells(real_values(outputs, m.tensor)) for m in (self.person, self.parts))
        return person[..., 0], parts
