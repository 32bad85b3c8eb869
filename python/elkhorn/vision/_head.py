"""The interface of a "head", which decodes one family of models' outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, Self

import numpy as np

from .._arrays import Array, Outputs
from ._input import Placement, Resize
from ._labels import ClassCount, Labels
from ._results import Result
from ._signature import Signature, Task


class Evidence(IntEnum):
    """Why a model is thought to be of a family. The strongest wins, and a tie is refused."""

    NONE = 0
    """The outputs could be decoded so, but only `head=` makes that happen."""
    SHAPES = 1
    VALUES = 2
    FILE = 3
    """Its metadata or its operators say so."""


@dataclass(frozen=True)
class Selection:
    """Which findings to keep, and what to call them."""

    labels: Labels
    threshold: float
    top_k: int
    iou: float

    def best(self, scores: Array) -> Array:
        """The indices to keep, best first, and equals in their own order."""
        passing = np.flatnonzero(np.isfinite(scores) & (scores >= np.float32(self.threshold)))
        return passing[np.argsort(-scores[passing], kind="stable")[: self.top_k]]


class Head(ABC):
    """Each module of `_heads` defines one as its `HEAD`. An instance serves one model."""

    name: ClassVar[str]
    """What `head=` calls the family."""
    tasks: ClassVar[tuple[Task, ...]]
    """Its own, and then any other that its results also answer."""

    evidence = Evidence.SHAPES
    doubt = ""
    """With no evidence: what speaks against the family, for the refusal."""

    classes = ClassCount(None)
    labels: Labels | None = None
    """For a family whose classes are always the same."""

    # How models of the family are usually run.
    resize: Resize = "stretch"
    padding = 0
    is_centered = True
    takes_bgr = False
    std: float | None = None
    """If the family fixes its range: a pixel's real value is the pixel divided by this."""
    threshold = 0.0
    top_k = 300

    @classmethod
    @abstractmethod
    def match(cls, model: Signature) -> Self | None:
        """None unless the outputs' shapes fit. Checks those before it asks for a sample."""

    @abstractmethod
    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Result[Any]:
        """Called from any thread."""

    def check(self) -> None:  # noqa: B027
        """Once the head is chosen: raises if the model cannot give right answers even so."""

    def doubted(self, reason: str = "") -> Self:
        """Leaves the family to `head=`. With no reason, a refusal does not suggest it either."""
        self.evidence, self.doubt = Evidence.NONE, reason
        return self
