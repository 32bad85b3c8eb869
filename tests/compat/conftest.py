import os

import pytest


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ELKHORN_SIM_", "ELKHORN_TWINS", "ELKHORN_DEVICE")):
            monkeypatch.delenv(name)
