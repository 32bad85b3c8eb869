"""A device is released as soon as nobody holds it, without the garbage collector's help."""

import gc
from contextlib import suppress

import numpy as np
import pytest

import elkhorn
from support.dwn1_writer import compile_twin
from support.small_models import image, rectifier
from support.waiting import wait_until

URI = "sim:24"


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()
    gc.collect()


def load():
    return elkhorn.load(compile_twin(rectifier()), URI, twin=rectifier())


def is_held():
    return URI in [info.uri for info in elkhorn.opened_devices()]


FAILURES = {
    "run": lambda package: package.run(image(), timeout=0),
    "submit": lambda package: package.submit(image(), timeout=0).result(),
    "map": lambda package: list(package.map([image(), np.zeros(1)])),
    "run_all": lambda package: package.device.run_all([(package, np.zeros(1))]),
    "run_all listed": lambda p: p.device.run_all([(p, np.zeros(1))], return_exceptions=True),
}


@pytest.mark.parametrize("call", FAILURES)
def test_a_failure_does_not_keep_the_device(call):
    package = load()
    with suppress(elkhorn.Error):
        FAILURES[call](package)
    assert is_held()
    del package
    wait_until(lambda: not is_held(), "the device to be released")
