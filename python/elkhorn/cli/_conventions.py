"""Exit codes, options and help text that the commands share."""

import argparse
import itertools
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import elkhorn

OK = 0
FAILED = 1
WRONG_USAGE = 2  # argparse's
PARTLY_FAILED = 3
NO_DEVICE = 4
INTERRUPTED = 130  # These two are what a shell reports for SIGINT and SIGPIPE.
PIPE_CLOSED = 141

OPENS_A_DEVICE = {NO_DEVICE: "the device is absent, busy or forbidden, or was lost"}


def finish(
    parser: argparse.ArgumentParser, examples: list[str], statuses: Mapping[int, str]
) -> None:
    """Adds --json, and ends the help with `examples` and what each exit status means."""
    parser.add_argument("--json", action="store_true", help="print one JSON document, not text")
    meanings = {OK: "done", FAILED: "failed", WRONG_USAGE: "a wrong command line", **statuses}
    parser.epilog = "\n".join(
        [
            "examples:" if len(examples) > 1 else "example:",
            *(f"  {parser.prog} {example}".rstrip() for example in examples),
            "\nexit status:",
            *(f"  {status}  {meaning}" for status, meaning in sorted(meanings.items())),
        ]
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .tflite file, plain or compiled")


def add_loading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="URI", help="default: $ELKHORN_DEVICE, else the one that suits MODEL")
    add("--twin", metavar="PLAIN", help="for --device sim: the file that MODEL was compiled from")
    add("--served", action="store_true", help="MODEL is a name on the server that --device names")
    add(
        "--shape",
        metavar="[NAME=]SIZES",
        type=_input_shape,
        action="append",
        default=[],
        help="fix an input's shape, as in audio=1,1280; with no NAME, the next input's",
    )


def _input_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    if not re.fullmatch(r"[0-9]{1,10}([,x][0-9]{1,10})*", sizes):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 1,1280 or audio=1,1280")
    return name, tuple(map(int, re.split("[,x]", sizes)))


def input_shapes(arguments: argparse.Namespace) -> dict[str | int, tuple[int, ...]]:
    """What --shape asks for, as `load` takes it."""
    indices = itertools.count()
    return {name or next(indices): shape for name, shape in arguments.shape}


def load(
    arguments: argparse.Namespace, device: elkhorn.Device | str | None, **options: Any
) -> elkhorn.Package:
    """As the options of `add_loading` ask. `options` are for a model that comes from a file."""
    shapes = input_shapes(arguments)
    if not arguments.served:
        return elkhorn.load(arguments.model, device, shapes=shapes, twin=arguments.twin, **options)
    server = device if isinstance(device, elkhorn.Device) else elkhorn.open(device)
    return server.load(name=arguments.model, shapes=shapes)


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
