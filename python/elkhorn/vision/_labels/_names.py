"""`Labels`: names by class id, and what their source says about the ids."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from ..._errors import warn

_BACKGROUNDS = {"background", "bg", "unlabeled", "unlabelled", "dummy", "void", "none of the above"}
_PLACEHOLDERS = {"", "n/a", "unused", "ignore"}


class LabelWarning(UserWarning):
    """The labels do not fit the model, or their file can be read in two ways."""


class Ids(Enum):
    """Where the ids of labels come from."""

    POSITIONS = auto()
    """The order of the names, from 0."""
    WRITTEN = auto()
    """A file, which is meant to list every class."""
    LABEL_MAP = auto()
    """A TensorFlow label map, whose format keeps 0 for the background."""
    CHOSEN = auto()
    """A program's dict, which may name only the classes that it cares about."""


@dataclass(frozen=True)
class Labels:
    """Names by class id."""

    names: dict[int, str]
    source: str
    doubt: str = ""
    """Why the ids from `doubtful_from` on may be wrong, if they may."""
    doubtful_from: int = 0
    ids: Ids = Ids.POSITIONS
    other_readings: tuple["Labels", ...] = ()
    """What else the same file can mean, for a model's class count to choose from."""

    @property
    def first(self) -> int:
        return min(self.names, default=0)

    @property
    def last(self) -> int:
        return max(self.names, default=-1)

    @property
    def has_gaps(self) -> bool:
        return len(self.names) <= self.last - self.first

    @property
    def starts_with_background(self) -> bool:
        return bool(self.names) and is_filler(self.names[self.first])

    def shifted(self, offset: int) -> "Labels":
        names = {id + offset: name for id, name in self.names.items() if id + offset >= 0}
        return replace(self, names=names, doubtful_from=self.doubtful_from + offset)

    def name(self, id: int) -> str:
        """The label, or else the id."""
        if self.doubt and id >= self.doubtful_from:
            warn(self.doubt, LabelWarning)
        return self.names.get(id, f"class {id}")


def tidy(text: str) -> str:
    return " ".join(text.split())


def is_background(name: str) -> bool:
    return name.casefold().strip("_<>[]() ").replace("_", " ") in _BACKGROUNDS


def is_filler(name: str) -> bool:
    """Whether a row, such as `???` or `__background__`, holds a place and names no object."""
    return is_background(name) or name.casefold().strip("_<>[]()?- ") in _PLACEHOLDERS
