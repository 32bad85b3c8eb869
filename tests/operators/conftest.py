"""Fixtures for the tests of operators."""

import numpy as np
import pytest

from support.kernels import KERNEL_LEVELS


@pytest.fixture(params=KERNEL_LEVELS)
def rng(request, monkeypatch):
    """Caps the kernel level, and gives each level cases of its own."""
    monkeypatch.setenv("ELKHORN_KERNELS", request.param)
    return np.random.default_rng(list(request.node.name.encode()))
