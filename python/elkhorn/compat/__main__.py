"""Run a program that was written for tflite_runtime or pycoral, unedited, on elkhorn."""

import argparse
import importlib.util
import os
import runpy
import sys

from . import install

__all__: list[str] = []


def _module_exists(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ImportError:
        return False


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m elkhorn.compat",
        usage="%(prog)s [-h] [-m] PROGRAM [ARGUMENT ...]",
        description=__doc__,
        epilog="Example: python -m elkhorn.compat detect.py --model ssd_edgetpu.tflite",
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="PROGRAM is a module")
    parser.add_argument(
        "command", metavar="PROGRAM", nargs=argparse.REMAINDER, help="a script, and its arguments"
    )
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("name the program to run")
    program = arguments.command[0]
    sys.argv = arguments.command

    if arguments.is_module:
        install()
        if not _module_exists(program):
            parser.error(f"there is no module named {program!r}")
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    script = os.path.join(program, "__main__.py") if os.path.isdir(program) else program
    if not os.access(script, os.R_OK):
        parser.error(f"cannot read {program!r}")
    if not sys.flags.safe_path:
        # As `python script.py` has it, in place of the current folder.
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    install()
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    _main()
