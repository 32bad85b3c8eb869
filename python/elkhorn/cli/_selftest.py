"""Test an Edge TPU, and write a report that is fit to paste into a bug report.

It tests the registers. Given a compiled model, it also compares that with its
twin on the CPU and times it. The report has no user name, host name or folder
in it.
"""

import argparse
import hashlib
import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import elkhorn
from elkhorn import _files, _saving
from elkhorn._arrays import Array
from elkhorn._dtypes import STRING

from . import _conventions
from ._selftest_guesses import GUESSES
from ._selftest_setup import Failed, NotTried, Setup, make_inputs
from ._terminal import say, say_json

_TIMED_RUNS = 50
_TIMED_SECONDS = 2.0

_EARLIER_REPORT = rb"elkhorn \S+ selftest of .*\nResult: \w+\n"

# After a search or a sort on the host, a near tie can turn one step of error into any amount.
_SHARE_THAT_MAY_DIFFER_UNLESS_QUANTIZED = 0.1

# Up to a quote, for one with spaces; the system's own folders say nothing about a person.
_PATH = re.compile(r"(?<![\w/:.])/(?!dev/|sys/|etc/udev/)(?:(?<='/)[^']*|[^\s'\"]+)")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="a *_edgetpu.tflite file")
    parser.add_argument("--twin", metavar="PLAIN", help="the file that MODEL was compiled from")
    parser.add_argument("--device", metavar="URI", help="default: the first Edge TPU")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=0.05,
        help="the difference allowed, as a share of an output's range (default: %(default)s)",
    )
    parser.add_argument(
        "--guesses",
        action="store_true",
        help="also try what the protocol only guesses at; the stick may need a replug afterwards",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="save the report here too")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace FILE even if it is no earlier report"
    )
    _conventions.finish(
        parser,
        ["", "model_edgetpu.tflite --twin model.tflite --guesses"],
        {
            _conventions.OK: "every check passed, whatever came of the guesses",
            _conventions.FAILED: "a check failed, or there is no Edge TPU",
        },
    )


class _Report:
    """Prints each line as it is known, so that a hang still leaves a useful report."""

    def __init__(self, private: dict[str, str], quiet: bool) -> None:
        self._private = sorted(private.items(), key=lambda item: -len(item[0]))
        self._quiet = quiet
        self.lines: list[str] = []
        self.checks: list[dict[str, object]] = []
        self.failed = False

    def _censor(self, line: str) -> str:
        for text, stand_in in self._private:
            line = line.replace(text, stand_in)
        return _PATH.sub("PATH", line)

    def add(self, line: str) -> None:
        self.lines.append(self._censor(line))
        if not self._quiet:
            say(self.lines[-1])

    def check(self, title: str, test: Callable[[], str], *, is_guess: bool = False) -> bool:
        good, bad = ("holds", "WRONG") if is_guess else ("ok", "FAILED")
        try:
            verdict, detail = good, test()
        except NotTried as reason:
            verdict, detail = "not tried", str(reason)
        except Failed as reason:
            verdict, detail = bad, str(reason)
        except (elkhorn.Error, OSError) as error:
            verdict, detail = bad, f"{type(error).__name__}: {error}"
        self.failed |= verdict == "FAILED"
        self.add(f"{verdict:10}{title}: {detail}")
        self.checks.append(
            {"title": title, "verdict": verdict, "detail": self._censor(detail), "guess": is_guess}
        )
        return verdict == good


def _choose_device(uri: str | None) -> str:
    attached = (info.uri for info in elkhorn.devices() if info.accelerator)
    return uri or os.environ.get("ELKHORN_DEVICE") or next(attached, "")


def _describe_file(name: str, path: str) -> str:
    data = _files.model_bytes(path)
    return f"{name}: {len(data)} bytes, SHA-256 {hashlib.sha256(data).hexdigest()[:16]}"


def _test_opening(setup: Setup) -> str:
    if not setup.uri:
        raise Failed("no Edge TPU is attached. See `elkhorn devices`, or try --device sim")
    started = time.perf_counter()
    device = setup.open()
    return f"{device.info.name}, in {time.perf_counter() - started:.2f} s"


def _test_registers(setup: Setup) -> str:
    setup.device.selftest()
    return "the device passes its own test"


def _differences(got: Array, wanted: Array, is_quantized: bool) -> Array:
    """As shares of the output's range."""
    if got.dtype == STRING:
        return np.asarray(got != wanted, np.float64)
    wanted = wanted.astype(np.complex128 if got.dtype.kind == "c" else np.float64)
    span = 2.0 ** (8 * got.itemsize) - 1 if is_quantized else np.abs(wanted).max(initial=0) or 1
    return np.asarray(np.nan_to_num(np.abs(got - wanted) / span, nan=1))


def _compare_with_twin(setup: Setup, tolerance: float) -> str:
    if not setup.model or not setup.twin:
        raise NotTried("needs MODEL and --twin")
    with setup.load() as package, elkhorn.open("cpu") as cpu:
        twin = cpu.load(setup.twin)
        if [t.shape for t in package.outputs] != [t.shape for t in twin.outputs]:
            raise Failed("the outputs of MODEL and PLAIN have different shapes")
        inputs = make_inputs(package)
        results = list(zip(package.outputs, package.run(inputs), twin.run(inputs), strict=True))
    findings, agree = [], True
    for tensor, got, wanted in results:
        is_quantized = tensor.scale != 0 and tensor.dtype.kind != "f"
        differences = _differences(got, wanted, is_quantized)
        beyond = int((differences > tolerance).sum())
        allowed = 0 if is_quantized else _SHARE_THAT_MAY_DIFFER_UNLESS_QUANTIZED * tensor.size
        agree &= beyond <= allowed
        findings.append(
            f"output {tensor.index} differs by at most {differences.max(initial=0):.1%}, "
            f"{beyond} of {tensor.size} values by more than {tolerance:.1%}"
        )
    if not agree:
        raise Failed("; ".join(findings))
    return "; ".join(findings)


def _time_model(setup: Setup) -> str:
    with setup.load() as package:
        inputs, times = make_inputs(package), list[float]()
        while len(times) < 2 or (len(times) <= _TIMED_RUNS and sum(times) < _TIMED_SECONDS):
            started = time.perf_counter()
            package.run(inputs)
            times.append(time.perf_counter() - started)
    first, *rest = (seconds * 1e3 for seconds in times)
    return (
        f"{first:.2f} ms for the first run; then a median of {statistics.median(rest):.2f} ms "
        f"and at most {max(rest):.2f} ms over {len(rest)} runs"
    )


def _describe_state(setup: Setup) -> str:
    stats = setup.device.stats
    link = "unknown" if stats.link_speed is None else f"{stats.link_speed / 1e6:g} Mbit/s"
    heat = "unknown" if stats.temperature is None else f"{stats.temperature:.1f} C"
    clock = stats.clock_level or "unknown"
    return f"link {link}, clock {clock}, temperature {heat}, {stats.resets} resets"


def _run_checks(report: _Report, setup: Setup, arguments: argparse.Namespace) -> None:
    if not report.check("open", lambda: _test_opening(setup)):
        return
    with setup.device as device:
        report.check("registers", lambda: _test_registers(setup))
        report.check("results", lambda: _compare_with_twin(setup, arguments.tolerance))
        report.check("speed", lambda: _time_model(setup))
        report.check("state", lambda: _describe_state(setup))
    if arguments.guesses:
        report.add(f"Guesses about the protocol of {device.kind} devices:")
        for title, guess in GUESSES.get(device.kind, {}).items():
            report.check(title, partial(guess, setup), is_guess=True)


def execute(arguments: argparse.Namespace) -> int:
    files = {"MODEL": arguments.model, "PLAIN": arguments.twin}
    if arguments.twin and not arguments.model:
        raise elkhorn.InvalidArgumentError("--twin needs MODEL, the compiled file")
    if not arguments.tolerance >= 0:
        raise elkhorn.InvalidArgumentError(f"--tolerance is {arguments.tolerance}, not 0 or more")
    if arguments.model and not elkhorn.inspect(arguments.model).compiled:
        raise elkhorn.InvalidArgumentError(
            f"{arguments.model} is not compiled for the Edge TPU: give it as --twin, and the "
            "*_edgetpu.tflite file as MODEL"
        )
    if arguments.output and not arguments.overwrite:
        remedy = "Choose another name, or pass --overwrite"
        _saving.refuse_other_data(arguments.output, _EARLIER_REPORT, "a report", remedy)
    descriptions = [_describe_file(name, path) for name, path in files.items() if path]
    setup = Setup(_choose_device(arguments.device), arguments.model, arguments.twin)

    private = {path: name for name, path in files.items() if path}
    if "://" in setup.uri:
        private |= {setup.uri: "URI", setup.uri.partition("://")[2]: "HOST"}
    report = _Report(private, quiet=arguments.json)
    # A kernel that its owner built may have any name after its version.
    kernel = platform.release().partition("-")[0]
    report.add(
        f"elkhorn {elkhorn.__version__} selftest of {setup.uri or 'no device'}: "
        f"Python {platform.python_version()}, {platform.system()} {kernel}, {platform.machine()}"
    )
    for description in descriptions:
        report.add(description)
    _run_checks(report, setup, arguments)
    report.add("Result: FAILED" if report.failed else "Result: passed")
    if arguments.output:
        _saving.write_file(arguments.output, "\n".join([*report.lines, ""]).encode())
    if arguments.json:
        say_json({"ok": not report.failed, "checks": report.checks, "report": report.lines})
    return _conventions.FAILED if report.failed else _conventions.OK
