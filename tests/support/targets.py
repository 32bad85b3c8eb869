"""The kinds of device that the conformance suite runs on. A new backend adds one to TARGETS."""

import contextlib
import os
from dataclasses import dataclass

import pytest

import elkhorn
from support import small_models
from support.dwn1_writer import compile_twin
from support.server import SERVER_ITSELF, Server
from support.waiting import PATIENCE, wait_until

LONGEST_BATCH = 65536
TOP_PRIORITY = 2**31 - 1

# Marks for tests of plain models. Those run on the host, so even a scripted device computes them.
ON_THE_HOST = [
    pytest.mark.any_results,
    pytest.mark.filterwarnings("ignore:.*not compiled for the Edge TPU"),
]


@dataclass
class Target:
    uri: str
    compiled: bool = False
    """Whether models are compiled for it, with their plain files as twins."""

    def open(self, **options):
        return elkhorn.open(self.uri, **options)

    def model(self, plain):
        return compile_twin(plain) if self.compiled else plain

    def load(self, device, plain, **options):
        return device.load(self.model(plain), twin=plain, **options)

    @contextlib.contextmanager
    def occupied(self, device):
        """Fills the device with work that lasts as long as the block, so that requests queue."""
        package = self.load(device, small_models.laborious())
        work = small_models.labour(LONGEST_BATCH)
        blockers = [
            package.submit(work, copy=False, priority=TOP_PRIORITY)
            for _ in range(device._native.capacity())
        ]
        try:
            wait_until(lambda: all(blocker.running() for blocker in blockers))
            yield blockers
        finally:
            for blocker in reversed(blockers):
                blocker._native.abort()
            package.close()

    def script(self, folder, plain):
        """Python source that gives another process `device`, and `plain` loaded as `package`."""
        model, twin = folder / "model.tflite", folder / "twin.tflite"
        model.write_bytes(self.model(plain))
        twin.write_bytes(plain)
        return (
            "import elkhorn, numpy as np\n"
            f"device = elkhorn.open({self.uri!r})\n"
            f"package = device.load({os.fspath(model)!r}, twin={os.fspath(twin)!r})\n"
            f"PATIENCE, LONGEST_BATCH = {PATIENCE}, {LONGEST_BATCH}\n"
        )


@contextlib.contextmanager
def served(device, compiled=False):
    with Server("--allow-upload", device=device, command=SERVER_ITSELF) as server:
        yield Target(f"grpc://{server.address}", compiled)


# Each gives a context manager for a Target, which lasts for one module of tests.
TARGETS = {
    "cpu": lambda: contextlib.nullcontext(Target("cpu")),
    "sim": lambda: contextlib.nullcontext(Target("sim:0", compiled=True)),
    "pool": lambda: contextlib.nullcontext(Target("pool:sim:0+sim:1", compiled=True)),
    "grpc": lambda: served("cpu"),
    "grpc-sim": lambda: served("sim:0", compiled=True),
}

# A scripted device is preloaded into a whole process: see edgetpu/test_conformance.py.
if "SCRIPTED_TPU_SCRIPTS" in os.environ:
    TARGETS = {"usb": lambda: contextlib.nullcontext(Target("usb:0", compiled=True))}
elif "SCRIPTED_PCIE_SCRIPT" in os.environ:
    TARGETS = {"pci": lambda: contextlib.nullcontext(Target("pci:0", compiled=True))}
