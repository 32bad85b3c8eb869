"""What the user docs have shown keeps working, unless the changelog names it."""

import pytest

from support import promises, surface


@pytest.fixture(scope="module")
def current():
    return surface.current()


def test_what_was_removed_or_changed_is_in_the_changelog(current):
    assert promises.unannounced(promises.listed(), current) == [], (
        "keep these working or, if users gain by the change, give the upgrade step in the newest "
        "section of CHANGELOG.md, with each name in backticks"
    )


def test_what_the_user_docs_show_is_listed(current):
    unlisted = promises.documented(current, promises.user_docs()) - promises.listed()
    assert sorted(unlisted) == [], "run `make surface`"


def test_the_library_exports_exactly_what_its_headers_declare():
    assert surface.exported_symbols() == set(surface.c_functions())


def lines_of(function):
    return {f"python: {line}" for line in surface._callable("elkhorn.f", function)}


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
    released = lines_of(lambda a, b=1, *, d=3: 0)
    assert (promises.unannounced(released, lines_of(later), lambda: "") == []) == compatible


@pytest.mark.parametrize(
    ("changelog", "announced"),
    [
        ("## Next\n\n- `f` has lost\n  `d=`: leave it out.\n", True),
        ("## Next\n\n- `elkhorn.f(d=3)` is now `elkhorn.f()`.\n", True),
        ("## Next\n\n- `elkhorn.f` is faster.\n- `g` has lost `d`.\n", False),
        ("## Next\n\n- f has lost d.\n", False),
        ("## Next\n\n## Earlier\n\n- `f` has gained `d`.\n", False),
    ],
)
def test_a_break_needs_an_entry_of_its_own_in_the_newest_section(changelog, announced):
    released, later = lines_of(lambda a, d=3: 0), lines_of(lambda a: 0)
    assert (promises.unannounced(released, later, lambda: changelog) == []) == announced


def test_naming_what_is_gone_covers_its_parts():
    released, later = lines_of(lambda a, d=3: 0), {"python: elkhorn.g"}
    assert promises.unannounced(released, later, lambda: "- `elkhorn.f` is now `g`.") == []


def test_a_name_that_no_page_shows_is_no_promise():
    shown = {"python: elkhorn.Package.run timeout = [keyword] None", "environment: ELKHORN_A"}
    hidden = {"python: elkhorn.Package.helper = ()", "environment: ELKHORN_B"}
    pages = "A helper calls `elkhorn.Package.run`, and reads `$ELKHORN_A`."
    assert promises.documented(shown | hidden, pages) == shown
