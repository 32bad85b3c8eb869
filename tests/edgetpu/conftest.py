import os

import pytest

from elkhorn.sim import Simulator


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ELKHORN_SIM_", "ELKHORN_TWINS", "ELKHORN_DEVICE", "ELKHORN_PCI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator
