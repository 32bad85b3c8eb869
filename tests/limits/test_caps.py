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


def test_memory_is_capped(capped):
    assert capped(allocate, MEMORY // 2) == MEMORY // 2
    with pytest.raises(MemoryError):
        capped(allocate, 2 * MEMORY)


def test_time_is_capped(capped):
    with pytest.raises(BrokenProcessPool):
        capped(spin, seconds=0)
