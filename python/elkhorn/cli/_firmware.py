"""Download the USB Accelerator's firmware, and print where it is.

C programs and services that run as this user find it there.
"""

import argparse

from elkhorn import _firmware


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def execute(arguments: argparse.Namespace) -> int:
    print(_firmware.fetch())
    return 0
