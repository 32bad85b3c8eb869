"""Includes point one way, as docs/architecture.md says."""

import re

import pytest

from support.data import ROOT

# The folders whose headers each one may include, beside its own and the public ones.
BELOW = {
    "csrc/include": set(),
    "csrc/base": set(),
    "csrc/format": {"base"},
    "csrc/kernels": {"base"},
    "csrc/graph": {"base", "format", "kernels"},
    "csrc/runtime": {"base", "format", "kernels", "graph"},
    "csrc/backends": {"base", "format", "kernels", "graph", "runtime"},
    "python/ext": set(),
    "remote/wire": set(),
    "remote/server": {"wire"},
    "remote/client": {"base", "format", "runtime", "backends", "wire"},
}
LAYERS = {folder.split("/")[1] for folder in BELOW}


def test_every_folder_of_the_core_has_its_place():
    assert {f"csrc/{path.name}" for path in (ROOT / "csrc").iterdir() if path.is_dir()} <= {*BELOW}


@pytest.mark.parametrize("folder", BELOW)
def test_a_layer_includes_only_those_below_it(folder):
    forbidden = (LAYERS | {"..", "csrc"}) - BELOW[folder] - {folder.split("/")[1]}
    sources = list((ROOT / folder).rglob("*.[ch]"))
    upwards = [
        f"{source.relative_to(ROOT)} includes {layer}/"
        for source in sources
        for layer in re.findall(r'^#\s*include\s*["<]([^/">]+)/', source.read_text(), re.MULTILINE)
        if layer in forbidden
    ]
    assert sources and not upwards
