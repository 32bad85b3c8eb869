"""The Python reference has every public name, with its present signature."""

import importlib
import re
import runpy

import pytest

from support.data import ROOT

SCRIPT = runpy.run_path(ROOT / "scripts/write_python_reference.py")
PAGE = SCRIPT["PAGE"].read_text(encoding="utf-8")


def declarations(page):
    return re.findall(r"^(?:#+ .*|(?:- )?`[^`]*`(?=<br>|$))", page, re.MULTILINE)


def section(text, heading):
    found = re.search(rf"^{heading}\n(.*?)(?=^{heading.split()[0]} |\Z)", text, re.M | re.S)
    assert found, f"there is no {heading!r}"
    return found[1]


def names_in(text):
    return set(re.findall(r"^(?:### |- `(?:\w+\.)?)(\w+)", text, re.MULTILINE))


def test_the_signatures_are_those_of_the_source():
    assert declarations(PAGE) == declarations(SCRIPT["reference"]()), "run `make surface`"


@pytest.mark.parametrize("name", SCRIPT["MODULES"])
def test_nothing_that_python_finds_is_missing(name):
    module, text = importlib.import_module(name), section(PAGE, f"## {name}")
    assert set(module.__all__) <= names_in(text)
    for each in module.__all__:
        if isinstance(kind := getattr(module, each), type):
            public = {member for member in vars(kind) if member[0] != "_"} - {"code"}
            assert public <= names_in(section(text, f"### {each}"))
