"""What every task's result can do: be listed, printed, drawn and saved."""

import io
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar, overload

from PIL import Image

from ..._arguments import PathLike
from ..._errors import InvalidArgumentError
from ..._saving import write_file
from .._drawing import Canvas
from .._pictures import Picture

_Item = TypeVar("_Item")

_NOTEBOOK_SIZE = (900, 700)
_LEAST_DRAWN_SIDE = 160


def _printable(label: str) -> str:
    """Labels come from files, and must not steer a terminal."""
    return label if label.isprintable() else repr(label)[1:-1]


def captioned(share: float, label: str) -> str:
    return f"{share:.0%} {label}" if share >= 0.01 else f"<1% {label}"


class Result(Sequence[_Item], ABC):
    """What a model found in a picture, best first. A notebook shows it drawn on the picture."""

    def __init__(self, picture: Picture, items: Iterable[_Item]) -> None:
        self._picture = picture
        self._items = tuple(items)
        self.size = picture.size
        """The picture's width and height."""

    @cached_property
    def image(self) -> Image.Image:
        """The picture, upright and in RGB."""
        return self._picture.to_image()

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[_Item, ...]: ...
    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    @abstractmethod
    def _describe(self, item: _Item) -> str: ...

    @abstractmethod
    def _paint(self, canvas: Canvas) -> None: ...

    def _plain(self, item: _Item) -> dict[str, Any]:
        return dict(vars(item))

    def to_list(self) -> list[dict[str, Any]]:
        """The items as plain data, ready for JSON."""
        return [self._plain(item) for item in self]

    def _enlarged(self) -> Image.Image:
        factor = math.ceil(_LEAST_DRAWN_SIDE / max(self.size))
        size = (self.size[0] * factor, self.size[1] * factor)
        return self.image.resize(size, Image.Resampling.NEAREST)

    def _drawn(self, image: Image.Image) -> Image.Image:
        canvas = Canvas(image, image.width / self.image.width)
        self._paint(canvas)
        return canvas.finish()

    def draw(self) -> Image.Image:
        """A copy of the picture with the result drawn on it, enlarged if too small for that."""
        return self._drawn(self._enlarged())

    def save(self, path: PathLike) -> None:
        """Writes what `draw` gives, in the format that the path's extension names."""
        write_file(path, self._encoded(path))

    def _encoded(self, path: PathLike) -> bytes:
        extension = os.path.splitext(path)[1].lower()
        if Image.registered_extensions().get(extension) not in Image.SAVE:
            raise InvalidArgumentError(
                f"{os.fspath(path)} does not end as a picture's name does, in .png or .jpg, say"
            )
        file = io.BytesIO()
        file.name = os.fspath(path)  # Pillow takes the format from it.
        self.draw().save(file, quality=90)
        return file.getvalue()

    def _drawn_within(self, size: tuple[int, int]) -> Image.Image:
        small = self._enlarged()
        small.thumbnail(size)
        return self._drawn(small)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self._drawn_within(_NOTEBOOK_SIZE).save(file, "PNG", compress_level=1)
        return file.getvalue()

    def __str__(self) -> str:
        return "\n".join(_printable(self._describe(item)) for item in self) or "nothing found"

    def __repr__(self) -> str:
        shown = [_printable(self._describe(item)) for item in self[:3]]
        if len(self) > 3:
            shown.append(f"{len(self) - 3} more")
        return f"<{type(self).__name__}: {'; '.join(shown) or 'nothing found'}>"
