"""Pools and pipelines are tried on the Edge TPU tests' simulated and scripted devices."""

from edgetpu.conftest import (  # noqa: F401
    _own_environment,
    _pcie_libraries,
    _scripted_library,
    module,
    sim,
    stick,
)
