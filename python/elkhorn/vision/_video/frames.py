"""What the readers of videos give."""

from collections.abc import Generator
from dataclasses import dataclass, field

from ..._arrays import Array


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture of a video, as a player shows it. A `Model` takes it like any other picture."""

    pixels: Array = field(repr=False)
    """RGB and uint8, shaped (height, width, 3)."""
    number: int
    """Counted from 0."""
    time: float
    """In seconds from the video's start."""
    duration: float
    """In seconds, as the source states it. The next frame's time is more exact."""


Frames = Generator[Frame, None, None]


@dataclass(frozen=True)
class About:
    """What is known of a video once it is open."""

    frame_count: int | None = None
    """As the header claims, or an estimate."""
    is_live: bool = False
    animation_format: str | None = None
    """Pillow's name for it."""
    plays: int = 0
    """How often an animation is shown, or 0 for ever."""
