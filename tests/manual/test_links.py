"""The manual's relative links lead somewhere, and its index leads to every page."""

from urllib.parse import urlsplit

import pytest

from manual.pages import PAGES, anchors, links, name_of
from support.data import ROOT


def destinations(page):
    """Each relative link's file and anchor."""
    relative = (link for link in map(urlsplit, links(page)) if not link.scheme)
    return [((page.parent / (to.path or page.name)).resolve(), to.fragment) for to in relative]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in destinations(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {file for file, _ in destinations(index)}
    assert set(ROOT.glob("docs/*.md")) - listed == {index}
