"""The caps that this folder's tests rely on do bind."""

import itertools
from concurrent.futures.process import BrokenProcessPool

import pytest

from support.caps import MEMORY


def allocate(size):
    return len(bytes(size))


def spin():
    for _ in itertools.count():
        pass


@pytest.mark.parametrize("only_writable", [False, True])
def test_memory_is_capped(capped, only_writable):
    assert capped(allocate, MEMORY // 2, only_writable=only_writable) == MEMORY // 2
    with pytest.raises(MemoryError):
        capped(allocate, 2 * MEMORY, only_writable=only_writable)


def test_time_is_capped(capped):
    with pytest.raises(BrokenProcessPool):
        capped(spin, seconds=0)
