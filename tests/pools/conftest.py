"""Pools and pipelines are tried on the other tests' simulators, scripted devices and servers."""

from edgetpu.conftest import (  # noqa: F401
    _own_environment,
    _pcie_libraries,
    _scripted_library,
    module,
    sim,
    stick,
)
from remote.conftest import model_file, no_ambient_settings, resources, serve  # noqa: F401
