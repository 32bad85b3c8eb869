"""The modules of elkhorn.compat, under pycoral's name."""

import sys

from elkhorn.compat import adapters, pipeline, utils

__all__ = ["adapters", "pipeline", "utils"]
__version__ = "2.0.0"

for _package in (adapters, pipeline, utils):
    for _module in (_package, *(getattr(_package, name) for name in _package.__all__)):
        sys.modules[_module.__name__.replace("elkhorn.compat", "pycoral")] = _module
