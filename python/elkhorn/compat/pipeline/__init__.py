"""pycoral's `pipeline`."""

from . import pipelined_model_runner

__all__ = ["pipelined_model_runner"]
