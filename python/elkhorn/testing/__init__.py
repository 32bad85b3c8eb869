"""Records a model's results on one device, and verifies them on another."""

from ._report import Mismatch, Report
from ._vectors import Vectors
from ._verify import verify

__all__ = ["Mismatch", "Report", "Vectors", "verify"]
