"""Finds the files of examples/serving, and the programs that check them."""

import shutil

import pytest
import yaml

from support.data import ROOT

EXAMPLES = ROOT / "examples/serving"


def read(relative):
    return yaml.safe_load((EXAMPLES / relative).read_text())


def broken_copy(folder, relative, right, wrong):
    """A copy of the examples in `folder`, with one mistake in one file."""
    copy = shutil.copytree(EXAMPLES, folder / "broken")
    text = (copy / relative).read_text()
    assert right in text
    (copy / relative).write_text(text.replace(right, wrong, 1))
    return copy


def tool(name):
    path = ROOT / "build/deploy-tools/bin" / name
    if not path.exists():
        pytest.skip(f"needs {name}, which `make test-deploy` installs")
    return path
