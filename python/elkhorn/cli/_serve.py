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


def make_sure_of_firmware(uri: str | None, path: str | None) -> None:
    """A stick that has firmware now needs it again after a replug, when nothing can fetch it."""
    if not _may_be_a_stick(os.environ.get("ELKHORN_DEVICE", "") if uri is None else uri):
        return
    if path := os.environ.get("ELKHORN_FIRMWARE") if path is None else path:
        _firmware.find(path)
    else:
        _firmware.fetch()


def _device_and_firmware(options: list[str]) -> tuple[str | None, str | None]:
    parser = argparse.ArgumentParser(prog="elkhorn serve", add_help=False)
    for flag in ("--device", "--firmware"):
        parser.add_argument(flag, nargs="?", const="")  # The server complains of a missing value.
    given, _ = parser.parse_known_args(options)
    return given.device, given.firmware


def execute(arguments: argparse.Namespace) -> NoReturn:
    if packages := _build.left_out().get("remote inference"):
        raise elkhorn.UnsupportedError(
            f"this build has no server: install {packages}, and then install elkhorn again"
        )
    if arguments.options and not {"-h", "--help"} & set(arguments.options):
        make_sure_of_firmware(*_device_and_firmware(arguments.options))
    _posix.replace_process(_SERVER, arguments.options)
