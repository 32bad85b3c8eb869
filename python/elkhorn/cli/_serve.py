"""Serve models to other processes and machines, over gRPC."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

import elkhorn

_SERVER = Path(elkhorn.__file__).with_name("bin") / "elkhorn-server"
_PACKAGES = "libgrpc-dev libprotobuf-c-dev protobuf-c-compiler protobuf-compiler libsodium-dev"


def configure(parser: argparse.ArgumentParser) -> None:
    # The options, --help among them, are the server's. No argument can start with this.
    parser.prefix_chars = "\0"
    parser.add_argument("options", nargs="*")


def execute(arguments: argparse.Namespace) -> NoReturn:
    if not _SERVER.exists():
        raise elkhorn.UnsupportedError(
            f"this build has no server: install {_PACKAGES}, and then install elkhorn again"
        )
    os.execv(_SERVER, [_SERVER, *arguments.options])
