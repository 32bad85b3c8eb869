import os

import pytest

from elkhorn.sim import Simulator
from support.child import build_preload
from support.scripted_pcie import Module, build_libraries
from support.scripted_usb import Stick, load_check


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ELKHORN_SIM_", "ELKHORN_TWINS", "ELKHORN_DEVICE", "ELKHORN_PCI_")):
            monkeypatch.delenv(name)


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture(scope="session")
def _scripted_library(tmp_path_factory):
    return load_check()["build_device"](tmp_path_factory.mktemp("scripted"))


@pytest.fixture
def stick(_scripted_library, tmp_path):
    return Stick(_scripted_library, tmp_path)


@pytest.fixture
def quirky_stick(_scripted_library, tmp_path):
    return Stick(f"{build_preload('usb_quirks.c', tmp_path)} {_scripted_library}", tmp_path)


@pytest.fixture(scope="session")
def _pcie_libraries(tmp_path_factory):
    return build_libraries(tmp_path_factory.mktemp("scripted"))


@pytest.fixture
def module(_pcie_libraries, tmp_path):
    return Module(_pcie_libraries, tmp_path)
