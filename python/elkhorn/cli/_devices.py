"""List the attached Edge TPUs, and the CPU.

It opens nothing, so a device that is busy or forbidden is listed too.
"""

import argparse
import os

import elkhorn

from . import _conventions, _terminal


def configure(parser: argparse.ArgumentParser) -> None:
    _conventions.finish(parser, ["", "--json"], {_conventions.OK: "listed, even with no Edge TPU"})


def execute(arguments: argparse.Namespace) -> int:
    devices = elkhorn.devices()
    if arguments.json:
        _terminal.say_json([vars(info) for info in devices])
        return _conventions.OK
    rows = [(info.uri, info.name, info.path) for info in devices]
    _terminal.say(_terminal.table([("URI", "NAME", "PATH"), *rows]))
    if not any(info.accelerator for info in devices):
        _terminal.say("\nNo Edge TPU is listed. `elkhorn doctor` says why one is not seen.")
    if chosen := os.environ.get("ELKHORN_DEVICE"):
        _terminal.say(f"\n$ELKHORN_DEVICE chooses {_terminal.plain(chosen)}.")
    return _conventions.OK
