"""Whatever has been public stays, and nothing becomes public by accident."""

import pytest

from support import surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_nothing_listed_was_removed_or_changed(current):
    assert surface.broken(surface.listed(), current) == []


def test_everything_public_is_listed(current):
    unlisted = sorted(current - surface.listed())
    assert unlisted == [], "if these are meant to stay for good, run `make surface`"


def test_the_library_exports_exactly_what_its_headers_declare():
    assert surface.exported_symbols() == set(surface.c_functions())


def promises(function):
    return set(surface._callable("f", function))


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4: 0, True),
        (lambda a, c=2, b=1, *, d=3: 0, False),
        (lambda a, b=2, *, d=3: 0, False),
        (lambda a, b=1, *, d=3, e: 0, False),
        (lambda renamed, b=1, *, d=3: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_only_a_change_that_old_callers_notice_is_a_break(later, compatible):
    released = promises(lambda a, b=1, *, d=3: 0)
    assert (surface.broken(released, promises(later)) == []) == compatible
