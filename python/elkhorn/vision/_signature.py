"""The evidence from which a model's family is told."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from .._arrays import Array, Outputs, dequantize
from .._description import Named, TensorInfo
from ._input import ImageTensor
from ._metadata import Metadata

Task: TypeAlias = Literal["classify", "detect", "segment", "pose"]
BoxForm: TypeAlias = Literal["centers", "corners"]
ScoreForm: TypeAlias = Literal["probabilities", "logits"]


def real_values(outputs: Outputs, tensor: TensorInfo) -> Array:
    return np.asarray(dequantize(outputs[tensor.index], tensor), np.float32)


@dataclass(frozen=True)
class Hints:
    """What the user has said of the model."""

    task: Task | None
    head: str | None
    boxes: BoxForm | None
    scores: ScoreForm | None
    label_count: int | None


@dataclass(frozen=True)
class Signature:
    """All that is known of a model, whether it is a file here or served elsewhere."""

    image: ImageTensor
    outputs: Named[TensorInfo]
    metadata: Metadata
    asked: Hints
    run_on_gray: Callable[[], Outputs]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tensor.shape for tensor in self.outputs]

    @property
    def size(self) -> tuple[int, int]:
        """The input's width and height."""
        return self.image.width, self.image.height

    @property
    def label_count(self) -> int | None:
        """Of the model's own labels, or else of the user's, which may be one off or partial."""
        own = self.metadata.labels
        return self.metadata.class_count or (len(own.names) if own else self.asked.label_count)

    @cached_property
    def _samples(self) -> list[Array]:
        outputs = self.run_on_gray()
        # A model that sizes its output by what it finds may give no rows.
        real = (
            real_values(outputs, t) if outputs[t.index].size else np.zeros(t.shape)
            for t in self.outputs
        )
        return [np.nan_to_num(values, posinf=0, neginf=0) for values in real]

    def sample(self, tensor: TensorInfo) -> Array:
        """An output's real values for a plain gray picture. The first call runs the model."""
        return self._samples[tensor.index]

    def __str__(self) -> str:
        return ", ".join(f"{tensor.name!r} {tensor.shape}" for tensor in self.outputs[:8])
