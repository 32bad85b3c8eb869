"""How a stream is reached."""

from dataclasses import dataclass

TIMEOUT_SECONDS = 15.0


@dataclass(frozen=True)
class Connection:
    timeout: float
    """The longest wait, in seconds, for the stream to open or to send a frame."""
    verify: bool
    """Whether a server that speaks TLS needs a trusted certificate."""
