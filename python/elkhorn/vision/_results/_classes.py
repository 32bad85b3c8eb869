"""The result of a classifier."""

from dataclasses import dataclass

from .._drawing import Canvas
from ._result import Result, captioned

# Unlikelier classes would only hide the picture.
_LEAST_DRAWN_RUNNER_UP = 0.05


@dataclass(frozen=True)
class Category:
    """A class that the picture may show."""

    id: int
    label: str
    score: float


class Classification(Result[Category]):
    """The likeliest classes."""

    def _describe(self, item: Category) -> str:
        return f"{item.score:.3f} {item.label}"

    def _paint(self, canvas: Canvas) -> None:
        for row, item in enumerate(self):
            if row == 0 or item.score >= _LEAST_DRAWN_RUNNER_UP:
                canvas.legend(row, captioned(item.score, item.label), None if row else item.id)
