"""The interface of a "head", which decodes one family of models' outputs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from .._arrays import Array, Outputs, dequantize
from .._description import Named, TensorInfo
from ._input import ImageTensor, Placement, Resize
from ._labels import Labels
from ._metadata import Metadata
from ._results import Result

Task: TypeAlias = Literal["classify", "detect", "segment", "pose"]


@dataclass(frozen=True)
class Signature:
    """All that is known of a model, whether it is a file here or served elsewhere."""

    image: ImageTensor
    outputs: Named[TensorInfo]
    metadata: Metadata

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tensor.shape for tensor in self.outputs]

    def __str__(self) -> str:
        return ", ".join(f"{tensor.name!r} {tensor.shape}" for tensor in self.outputs[:8])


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
    """The class variables are how models of its family are usually run."""

    task: ClassVar[Task]
    resize: ClassVar[Resize] = "stretch"
    padding: ClassVar[int] = 0
    std: ClassVar[float | None] = None
    """If the family fixes its range: a pixel's real value is the pixel divided by this."""
    threshold: ClassVar[float] = 0.0
    top_k: ClassVar[int] = 300

    class_count: int | None = None

    @classmethod
    @abstractmethod
    def match(cls, model: Signature) -> Self | None:
        """None for a model of another family. Refuses one of this family that it cannot decode."""

    @abstractmethod
    def decode(self, outputs: Outputs, place: Placement, keep: Selection) -> Result[Any]: ...


def real_values(outputs: Outputs, tensor: TensorInfo) -> Array:
    return np.asarray(dequantize(outputs[tensor.index], tensor), np.float32)
