"""The result of a segmenter."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..._arrays import Array
from .._drawing import Canvas
from .._pictures import Picture
from ._result import Result, captioned


@dataclass(frozen=True)
class Region:
    """The pixels of one class."""

    id: int
    label: str
    share: float
    """Of the picture's pixels."""


class Segmentation(Result[Region]):
    """The classes in the picture, largest first, and the class of each pixel."""

    def __init__(self, picture: Picture, items: Iterable[Region], mask: Array) -> None:
        super().__init__(picture, items)
        self.mask = mask
        """Class ids, shaped (height, width) as the picture is."""

    def _describe(self, item: Region) -> str:
        return f"{item.share:.1%} {item.label}"

    def _paint(self, canvas: Canvas) -> None:
        canvas.tint(self.mask)
        for row, item in enumerate(self):
            canvas.legend(row, captioned(item.share, item.label), item.id or None)
