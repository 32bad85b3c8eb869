"""Argument checks, and the repr, equality and pickling of the Python objects."""

import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn.testing import Vectors, verify
from support.small_models import image, rectified, rectifier


@pytest.fixture
def package():
    with elkhorn.open("cpu") as device:
        yield device.load(rectifier())


def known():
    return Vectors(image()[None], rectified(image())[None])


MISTAKES = {
    "got None": lambda p: p.run(None),
    "got 'cat.jpg'": lambda p: p.run("cat.jpg"),
    "priority is 0.0": lambda p: p.run(image(), priority=0.0),
    "timeout is 1000": lambda p: p.run(image(), timeout=10**400),
    "frames must be a list": lambda p: p.map(7),
    "jobs must be a list": lambda p: p.device.run_all(p),
    "a job is a package and its inputs": lambda p: p.device.run_all([p]),
    "each of the requests must be a Request": lambda p: elkhorn.write_trace([p], "unwritten"),
    "not a path": lambda p: p.device.load("\ud800"),
    "not a NumPy type": lambda p: p.device.buffer(4, "pixel"),
    "the number of dimensions": lambda p: p.device.buffer([1] * 99, "uint8"),
    "max_execution is None": lambda p: p.set_timing(fps=30),
    "tolerance is 'some'": lambda p: p.add_known_answer(image(), image(), tolerance="some"),
    "output 'positive' is not an array": lambda p: p.add_known_answer(image(), [[[1], []]]),
    "package must be a Package": lambda p: verify(p.device, known()),
    "tolerance is None": lambda p: verify(p, known(), tolerance=None),
    "the same number of items": lambda p: Vectors(image(items=2), image(items=3)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_wrong_argument_is_named(package, message):
    with pytest.raises(elkhorn.InvalidArgumentError, match=message):
        MISTAKES[message](package)


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    for write in (known().save, lambda path: elkhorn.write_trace([], path)):
        with pytest.raises(FileNotFoundError, match=r"cannot write .*absent") as caught:
            write(tmp_path / "absent" / "file")
        assert isinstance(caught.value, elkhorn.Error)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_handles_refuse_to_be_pickled_or_copied(package, duplicate):
    for handle in (package, package.device, package.bind(), package.submit(image())):
        with pytest.raises(TypeError, match=f"a {type(handle).__name__} cannot be pickled"):
            duplicate(handle)


def test_tensors_say_which_names_they_hold(package):
    outputs = package.run(image())
    assert "positive" in outputs and "image" not in outputs and "image" in package.inputs


def test_what_is_computed_from_a_buffer_is_plain(package):
    buffer = package.device.buffer(np.array([2, 3]), np.float32)
    buffer += 1
    assert type(buffer) is elkhorn.Buffer
    assert (type(buffer * 2), type(buffer.sum()), buffer.sum()) == (np.ndarray, np.float32, 6)


def test_a_binding_keeps_its_package_listed(package):
    binding = package.device.load(rectifier()).bind()
    gc.collect()
    assert len(package.device.packages) == 2
    del binding
    assert package.device.packages == [package]


class OnlyDLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_an_input_may_offer_only_dlpack(package):
    assert_array_equal(package.run(OnlyDLPack(image()))[0], rectified(image()))
