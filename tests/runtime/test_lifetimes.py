"""A device is released as soon as nobody holds it, without the garbage collector's help."""

import gc
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.dwn1_writer import compile_twin
from support.small_models import image, rectified, rectifier
from support.waiting import run_python, wait_until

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


def test_closing_a_package_closes_the_device_that_was_opened_for_it():
    with load() as package:
        assert is_held()
    assert not is_held() and not package.device.is_open


def test_that_device_stays_open_for_another_package():
    with load() as package:
        other = package.device.load(compile_twin(rectifier()), twin=rectifier())
    assert_array_equal(other.run(image())[0], rectified(image()))


def test_a_kept_error_of_a_load_does_not_keep_the_device():
    with pytest.raises(elkhorn.InvalidModelError) as caught:
        elkhorn.load(b"no model", URI)
    assert caught.tb and not is_held()


def test_a_stuck_callback_holds_up_the_exit_once_however_many_devices_are_open():
    """A wait for each would outlast `run_python`'s patience."""
    source = """
        import threading, elkhorn
        elkhorn._dispatcher.CALLBACK_TIMEOUT = 0.5
        devices = [elkhorn.open("cpu") for _ in range(200)]
        for device in devices:
            device._dispatcher.mailbox.post(threading.Event().wait)
    """
    assert run_python(source).stderr == ""
