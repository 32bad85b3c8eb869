"""The `elkhorn` command. Each subcommand is a module here, with `configure` and `execute`."""

import argparse
import errno
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import elkhorn
from elkhorn._addresses import without_secrets

from . import _conventions, _terminal

__all__ = ["main"]

_COMMANDS = (
    "demo",
    "devices",
    "doctor",
    "inspect",
    "run",
    "bench",
    "selftest",
    "firmware",
    "libedgetpu",
    "serve",
    "gateway",
)

_DEVICE_ERRORS = (
    elkhorn.DeviceNotFoundError,
    elkhorn.DeviceBusyError,
    elkhorn.DevicePermissionError,
    elkhorn.DeviceLostError,
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """A usage error quotes its arguments, and a stream's address may hold a password."""
        super().error(without_secrets(message) if "://" in message else message)


def _parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="elkhorn",
        description=elkhorn.__doc__,
        epilog="Start with `elkhorn demo`. `elkhorn COMMAND --help` has options and examples.",
    )
    parser.add_argument("--version", action="version", version=f"elkhorn {elkhorn.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in names:
        module = importlib.import_module(f"._{name}", __name__)
        description = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=description.split("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _terminal.warn(record.getMessage())


@contextmanager
def _one_line_warnings() -> Iterator[None]:
    """Python's warnings, and what the library logs where nobody else is listening."""
    usual, logging.lastResort = logging.lastResort, _LogLines(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _terminal.warn(message)
            yield
    finally:
        logging.lastResort = usual


def _dispatch(words: list[str]) -> int:
    # Only the command that runs is imported.
    parser = _parser(words[:1] if words and words[0] in _COMMANDS else _COMMANDS)
    if not words:
        parser.print_help(sys.stderr)
        return _conventions.WRONG_USAGE
    try:
        arguments = parser.parse_args(words)
        with _one_line_warnings():
            return int(arguments.execute(arguments))
    finally:
        if sys.stdout:
            sys.stdout.flush()


def _discard_output() -> None:
    """Python flushes once more as it exits, and would report the same failure again."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Neither a file's name nor a label need fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        _discard_output()
        return _conventions.PIPE_CLOSED
    except _DEVICE_ERRORS as error:
        _terminal.complain(error)
        return _conventions.NO_DEVICE
    except (elkhorn.Error, OSError, Warning) as error:
        _terminal.complain(error)
        if getattr(error, "errno", None) == errno.ENOSPC:
            _discard_output()
        return _conventions.FAILED
    except KeyboardInterrupt:
        return _conventions.INTERRUPTED
