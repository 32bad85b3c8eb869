"""What the command line decides. It imports none of the gateway's optional libraries."""

from dataclasses import dataclass, field
from typing import Any

MIB = 1 << 20


@dataclass(frozen=True)
class Limits:
    """Each is the option of the same name."""

    max_body_mib: int = 32
    max_pixels: int = 64_000_000
    max_memory_mib: int = 256
    max_pending: int = 64
    max_connections: int = 512
    max_uploads: int = 16
    max_upload_mib: int = 60
    max_run_seconds: float = 10
    idle_seconds: float = 120
    drain_seconds: float = 10


@dataclass
class ModelSpec:
    name: str
    path: str | None
    """None for a model that the remote device's server has under this name."""
    twin: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """For `vision.Model`."""


@dataclass(frozen=True)
class Settings:
    models: list[ModelSpec]
    allow_upload: bool
    key: str | None
    allowed_hosts: frozenset[str]
    limits: Limits
