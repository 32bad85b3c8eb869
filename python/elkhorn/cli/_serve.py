"""Serve models to other processes and machines, over gRPC."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

import elkhorn
from elkhorn import _build, _firmware, _posix

_SERVER = Path(elkhorn.__file__).with_name("bin") / "elkhorn-server"


def configure(parser: argparse.ArgumentParser) -> None:
    # The options, --help among them, are the server's. No argument can start with this.
    parser.prefix_chars = "\0"
    parser.add_argument("options", nargs="*")


def _may_be_a_stick(uri: str) -> bool:
    kinds = {member.partition(":")[0] for member in uri.removeprefix("pool:").split("+")}
    if kinds & {"", "pool"}:
        kinds |= {device.kind for device in elkhorn.devices()}
    return "usb" in kinds


def _make_sure_of_firmware(options: list[str]) -> None:
    """A stick that has firmware now needs it again after a replug, when no Python is left."""
    parser = argparse.ArgumentParser(prog="elkhorn serve", add_help=False)
    for flag, variable in ("--device", "ELKHORN_DEVICE"), ("--firmware", "ELKHORN_FIRMWARE"):
        # A missing value is left for the server to complain of.
        parser.add_argument(flag, nargs="?", const="", default=os.environ.get(variable, ""))
    given, _ = parser.parse_known_args(options)
    if not _may_be_a_stick(given.device):
        return
    if given.firmware:
        _firmware.find(given.firmware)
    else:
        _firmware.fetch()


def execute(arguments: argparse.Namespace) -> NoReturn:
    if packages := _build.left_out().get("remote inference"):
        raise elkhorn.UnsupportedError(
            f"this build has no server: install {packages}, and then install elkhorn again"
        )
    if arguments.options and not {"-h", "--help"} & set(arguments.options):
        _make_sure_of_firmware(arguments.options)
    _posix.replace_process(_SERVER, arguments.options)
