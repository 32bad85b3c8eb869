"""Runs a function in a process whose /dev/apex_0 is the scripted module of the test data.

def opens_it():  # at the top level of a test file
    return elkhorn.open("pci").uri

def test_it(module):
    assert module.call(opens_it, BOUNCE=1) == "pci:0"
"""

import os
import runpy
import zlib
from pathlib import Path

from support.child import build_preload, call_in_child
from support.data import ROOT, shared_file


def build_libraries(folder):
    """What to preload: our own quirks of hosts, in front of the scripted module."""
    quirks = build_preload("pcie_quirks.c", folder)
    return f"{quirks} {runpy.run_path(str(shared_file('pcie/check.py')))['build'](folder)}"


def recorded_script(*cases):
    return "".join(shared_file(f"pcie/cases/{case}.script").read_text() for case in cases)


def script(executable):
    """For a `dwn1_writer.Executable`. The last chunk reads each input and writes each output."""
    lines = []
    for code, fields in executable.all_chunks():
        lines.append(f"stream {len(code)} {zlib.crc32(code):x}")
        for bit, to, high in fields:
            lines.append(f"field {to.layer or to.kind}{to.slot} {'high' if high else 'low'} {bit}")
    if size := len(executable.parameters):
        lines.append(f"read parameters0 0 {size} {size}")
    for hint in executable.layer_hints("input"):
        lines.append(f"read {hint.buffer.layer}{hint.buffer.slot} 0 {hint.size} {hint.size}")
    for seed, hint in enumerate(executable.layer_hints("output")):
        lines.append(f"write {hint.buffer.layer}{hint.buffer.slot} 0 {hint.size} {seed}")
    return "\n".join([*lines, "done\n"])


class Module:
    """`libraries` is from `build_libraries`, and `folder` is this test's own."""

    def __init__(self, libraries, folder):
        self._libraries, self._folder = libraries, folder

    def environment(self, script=None, env=(), **settings):
        """`settings` are the device's variables. By default it can run split_concat."""
        (self._folder / "script").write_text(script or recorded_script("split_concat"))
        (self._folder / "trace").write_text("")
        files = {"SCRIPT": self._folder / "script", "TRACE": self._folder / "trace"}
        settings = {"LATENCY_US": 100, **files, **settings}
        variables = {name: value for name, value in os.environ.items() if name != "ELKHORN_DEVICE"}
        return variables | {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {self._libraries}".strip(),
            "TMPDIR": str(self._folder),
            "PYTHONPATH": str(ROOT / "tests"),
            **{f"SCRIPTED_PCIE_{name}": str(value) for name, value in settings.items()},
            **dict(env),
        }

    def call(self, function, *arguments, **settings):
        """What `function` returns. The device must have seen no error."""
        result = call_in_child(function, arguments, self._folder, self.environment(**settings))
        assert self.trace("error") == []
        return result

    def trace(self, start=""):
        return _read_trace(self._folder / "trace", start)


def _read_trace(path, start):
    return [line for line in Path(path).read_text().splitlines() if line.startswith(start)]


# The rest is for the function that is called.


def trace_so_far(start=""):
    return _read_trace(os.environ["SCRIPTED_PCIE_TRACE"], start)


def traced(action, start=""):
    """The lines beginning with `start` that the device traces during `action`."""
    before = trace_so_far(start)
    action()
    return trace_so_far(start)[len(before) :]


def stand_in(path):
    """The ordinary file behind one of the device's paths in /dev or /sys."""
    os.path.exists("/dev/apex_0")  # The first look makes them.
    (root,) = Path(os.environ["TMPDIR"]).glob("apex-*")
    return root / path.lstrip("/")


def set_attribute(name, value):
    """In one step, so that the driver never reads half of it."""
    new = stand_in("/new")
    new.write_text(f"{value}\n")
    new.replace(stand_in(f"/sys/class/apex/apex_0/{name}"))


def overwrite(offset, data):
    """Changes registers, or the coherent block, as the chip might."""
    with stand_in("/dev/apex_0").open("r+b") as node:
        node.seek(offset)
        node.write(data)
