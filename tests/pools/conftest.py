"""Pools and pipelines are tried on the other tests' simulators and servers."""

from edgetpu.conftest import _own_environment, sim  # noqa: F401
from remote.conftest import (  # noqa: F401
    connect,
    model_file,
    no_ambient_settings,
    relay,
    resources,
    serve,
)
