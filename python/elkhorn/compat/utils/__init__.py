"""pycoral's `utils`."""

from . import dataset, edgetpu

__all__ = ["dataset", "edgetpu"]
