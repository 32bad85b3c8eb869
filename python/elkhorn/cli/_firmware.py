"""Download the USB Accelerator's firmware, and print where it is.

C programs and services that run as this user find it there.
"""

import argparse

from elkhorn import _firmware

from . import _conventions
from ._terminal import plain, say, say_json


def configure(parser: argparse.ArgumentParser) -> None:
    _conventions.finish(
        parser,
        [""],
        {
            _conventions.OK: "the file is there, with the right SHA-256",
            _conventions.FAILED: "it could not be fetched",
        },
    )


def execute(arguments: argparse.Namespace) -> int:
    path = _firmware.fetch()
    if arguments.json:
        say_json({"path": str(path), "url": _firmware.URL, "sha256": _firmware.SHA256})
    else:
        say(plain(path))
    return _conventions.OK
