"""Finds the manual's pages, and the code blocks, links and headings in them."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from support.data import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    """Of the opening fence, from 1."""


def name_of(page):
    return str(page.relative_to(ROOT))


def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    return [Block(t.info, t.content, t.map[0] + 1) for t in _tokens(page) if t.type == "fence"]


def links(page):
    inline = (child for token in _tokens(page) for child in token.children or ())
    return [
        t.attrs.get("href") or t.attrs["src"] for t in inline if t.type in ("link_open", "image")
    ]


def anchors(page):
    """What GitHub makes of the headings."""
    tokens = _tokens(page)
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
