"""Say why a Coral cannot be used, and how to fix that.

It looks at the buses, and opens each Coral for a moment as a program would. One
that another process holds is left alone, and nothing is downloaded.
"""

import argparse
import os
import platform
import shutil
import sys
import textwrap
from pathlib import Path

import elkhorn

from . import _conventions
from ._doctor_checks import Finding, examine
from ._doctor_host import Host
from ._terminal import plain, say, say_json

_ROOT = Path("/")
_MARGIN, _NARROWEST = 9, 40


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="URI", help="try this one as well; default: $ELKHORN_DEVICE"
    )
    _conventions.finish(
        parser,
        ["", "--device grpc://127.0.0.1:8001"],
        {
            _conventions.OK: "every Coral can be used, though there may be warnings",
            _conventions.FAILED: "there is a problem, or there is no Coral",
        },
    )


def _folded(line: str) -> list[str]:
    """To a terminal's width. A udev rule or an indented command stays whole, to be copied."""
    if not sys.stdout.isatty() or line.startswith(" ") or "==" in line:
        return [line]
    width = max(shutil.get_terminal_size().columns - _MARGIN, _NARROWEST)
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)


def _show(finding: Finding) -> None:
    lines = f"{plain(finding.subject)}: {finding.detail}".split("\n")
    lines += f"Fix: {finding.fix}".split("\n") if finding.fix else []
    folded = (part for line in lines for part in _folded(line))
    say(finding.status.ljust(_MARGIN) + ("\n" + " " * _MARGIN).join(folded))


def execute(arguments: argparse.Namespace) -> int:
    system = f"Python {platform.python_version()}, {platform.system()} {platform.release()}"
    if not arguments.json:
        say(f"elkhorn {elkhorn.__version__}, {system}, {platform.machine()}\n")
    findings = []
    for finding in examine(Host(_ROOT), arguments.device or os.environ.get("ELKHORN_DEVICE")):
        findings.append(finding)
        if not arguments.json:
            _show(finding)
    problems = sum(finding.status == "problem" for finding in findings)
    if arguments.json:
        records = [finding._asdict() for finding in findings]
        say_json({"version": elkhorn.__version__, "ok": not problems, "findings": records})
    else:
        say(f"\n{problems or 'No'} problem{'s' * (problems != 1)} found.")
    return _conventions.FAILED if problems else _conventions.OK
