"""Each allocation fails in turn, on the devices that tests/c/allocation cannot reach."""

import ctypes
import gc
import re
import subprocess
from pathlib import Path

import pytest

import elkhorn
from support.child import build_preload, call_in_child
from support.data import ROOT
from support.edgetpu import compiled, noise, same
from support.server import SERVER_ITSELF, Server, clean_environment
from support.small_models import rectifier
from support.waiting import PATIENCE, wait_until

MAX_ALLOCATIONS = 400
OUR_CODE = re.compile(r"^(\w+)-(\w+) r-xp (\w+) .* (/.*/elkhorn/.*)$", re.MULTILINE)


@pytest.fixture
def preload(tmp_path):
    return build_preload("failing_allocations.c", tmp_path)


def our_code():
    """Ranges of addresses. The remote module's ends where its private gRPC begins."""
    for *numbers, path in OUR_CODE.findall(Path("/proc/self/maps").read_text()):
        start, end, offset = (int(number, 16) for number in numbers)
        symbols = subprocess.check_output(["nm", "--numeric-sort", path], text=True)
        grpc = re.search(r"^(\w+) [tT] grpc_\w+$", symbols, re.MULTILINE)
        yield start, start - offset + int(grpc[1], 16) if grpc else end


def open_load_and_run(uri, model, runs=1):
    with elkhorn.open(uri) as device, device.load(model) as package:
        results = (package.submit(noise(package)).result(PATIENCE) for _ in range(runs))
        return [[output.copy() for output in outputs] for outputs in results]


def fail_each_allocation(uri, model, right_answers):
    """Returns how many of the failures were reported. The rest must have done no harm."""
    open_load_and_run(uri, model)
    heap = ctypes.CDLL(None)
    for span in our_code():
        heap.watch_code(*map(ctypes.c_size_t, span))
    with elkhorn.open(uri):
        assert heap.count_held_blocks() > 0
    gc.freeze()  # so that collecting is quick
    reported = 0
    for number in range(1, MAX_ALLOCATIONS):
        heap.fail_allocation(ctypes.c_long(number))
        try:
            [outputs] = open_load_and_run(uri, model)
            assert any(same(outputs, answer) for answer in right_answers), number
        except MemoryError:
            reported += 1
        unreached = heap.fail_allocation(ctypes.c_long(0)) > 0
        gc.collect()
        wait_until(lambda: heap.count_held_blocks() == 0, f"no leak after failure {number}")
        if unreached:
            return reported
    raise AssertionError("raise MAX_ALLOCATIONS")


def count_reported_failures(preload, environment, uri, model):
    # A scripted chip answers each run with other bytes.
    folder = preload.parent
    answers = call_in_child(open_load_and_run, (uri, model, MAX_ALLOCATIONS), folder, environment)
    preloaded = environment | {"LD_PRELOAD": f"{preload} {environment.get('LD_PRELOAD', '')}"}
    return call_in_child(fail_each_allocation, (uri, model, answers), folder, preloaded)


def test_usb(stick, preload):
    model = compiled("split_concat")
    assert count_reported_failures(preload, stick.environment(), "usb", model) > 10
    assert stick.trace("error") + stick.trace("hazard") == []


def test_pcie(module, preload):
    model = compiled("split_concat")
    assert count_reported_failures(preload, module.environment(), "pci", model) > 10
    assert module.trace("error") == []


def test_remote(preload):
    environment = clean_environment(PYTHONPATH=str(ROOT / "tests"))
    with Server("--allow-upload", command=SERVER_ITSELF) as server:
        uri = f"grpc://{server.address}"
        assert count_reported_failures(preload, environment, uri, rectifier()) > 10
