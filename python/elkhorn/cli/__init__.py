"""The `elkhorn` command. Each subcommand is a module here, with `configure` and `execute`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

import elkhorn

_COMMANDS = ("demo", "run", "selftest", "firmware", "serve")

# Exit codes. argparse uses 2 for a wrong command line.
_FAILED = 1
_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="elkhorn", description=elkhorn.__doc__)
    parser.add_argument("--version", action="version", version=f"elkhorn {elkhorn.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"._{name}", __name__)
        description = module.__doc__ or ""
        command = commands.add_parser(
            name, help=description.split("\n")[0], description=description
        )
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return int(arguments.execute(arguments))
    except (elkhorn.Error, OSError) as error:
        print(f"elkhorn: {error}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
