"""Measure a model's latency and throughput, and where its time goes.

The inputs are noise, or zeros if the model refuses that. Latency is of one
request at a time, and throughput is with the device kept busy.
"""

import argparse
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

import elkhorn
from elkhorn._arguments import PERFORMANCE_LEVELS
from elkhorn._arrays import Array

from . import _conventions
from ._selftest_setup import make_inputs
from ._terminal import plain, say, say_json, table

_PERCENTILES = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
_WARM_UP_RUNS = 3
_FEWEST_RUNS = 5
_MOST_PROFILES = 50
_LONGEST_LIST = 10


def configure(parser: argparse.ArgumentParser) -> None:
    _conventions.add_model(parser)
    _conventions.add_loading(parser)
    length = parser.add_mutually_exclusive_group().add_argument
    length(
        "--seconds",
        type=_conventions.seconds,
        default=1.0,
        help="how long each measurement takes (default: %(default)s)",
    )
    length("--runs", metavar="N", type=_conventions.count, help="or how many runs it takes")
    add = parser.add_argument
    add("--threads", metavar="N", type=_conventions.count, help="for the host; default: all cores")
    levels = list(filter(None, PERFORMANCE_LEVELS))
    add("--performance", choices=levels, help="an Edge TPU's clock; default: high")
    _conventions.finish(
        parser,
        ["model.tflite --threads 1", "model_edgetpu.tflite --device usb --performance max"],
        _conventions.OPENS_A_DEVICE,
    )


def _open(arguments: argparse.Namespace) -> elkhorn.Device:
    uri = arguments.device
    if not (uri or arguments.served or os.environ.get("ELKHORN_DEVICE")):
        # `load` knows which device suits the model, or why none does.
        with elkhorn.load(arguments.model) as package:
            uri = package.device.uri
    return elkhorn.open(uri, threads=arguments.threads, performance=arguments.performance)


def _run_numbers(arguments: argparse.Namespace) -> Iterator[int]:
    """Counts the runs of one measurement."""
    if arguments.runs:
        return iter(range(arguments.runs))
    end = time.perf_counter() + arguments.seconds
    return itertools.takewhile(
        lambda run: run < _FEWEST_RUNS or time.perf_counter() < end, itertools.count()
    )


def _time_run(package: elkhorn.Package, inputs: list[Array]) -> float:
    started = time.perf_counter()
    package.run(inputs)
    return time.perf_counter() - started


def _warm_up(package: elkhorn.Package) -> tuple[list[Array], float]:
    """Inputs that the model takes, and the time of its first run."""
    inputs = make_inputs(package)
    try:
        first = _time_run(package, inputs)
    except elkhorn.InvalidArgumentError:  # Noise is out of range for 4-bit values or indices.
        inputs = [np.zeros_like(array) for array in inputs]
        first = _time_run(package, inputs)
    for _ in range(_WARM_UP_RUNS - 1):
        package.run(inputs)
    return inputs, first


def _throughput(package: elkhorn.Package, inputs: list[Array], runs: Iterator[int]) -> float:
    started = time.perf_counter()
    count = sum(1 for _ in package.map((inputs for _ in runs), copy=False))
    return count / (time.perf_counter() - started)


def _breakdown(
    package: elkhorn.Package, inputs: list[Array], runs: Iterator[int]
) -> list[dict[str, Any]]:
    """The median time of each kind of step, longest first, and then the rest of a run's."""
    profiles, times = [], []
    for _ in itertools.islice(runs, _MOST_PROFILES):
        # In turn with the profiles, so that other work on the machine slows both alike.
        times.append(_time_run(package, inputs))
        profile = defaultdict[tuple[str, str], float](float)
        for step, seconds in package.profile(inputs):
            profile[step.kind, step.name] += seconds
        profiles.append(profile)
    parts = {key: float(np.median([each[key] for each in profiles])) for key in profiles[0]}
    rest = max(float(np.median(times)) - sum(parts.values()), 0.0)
    ranked = sorted(parts.items(), key=lambda part: -part[1])
    ranked.append((("other", "outside the steps" if parts else "not broken down"), rest))
    total = sum(seconds for _, seconds in ranked)
    return [
        {"where": where, "name": name, "seconds": seconds, "share": seconds / total}
        for (where, name), seconds in ranked
    ]


def _measure(device: elkhorn.Device, arguments: argparse.Namespace) -> dict[str, Any]:
    started = time.perf_counter()
    package = _conventions.load(arguments, device, pattern_outputs=not arguments.twin)
    loading = time.perf_counter() - started
    if package.info.needs_shapes:
        listed = ", ".join(f"{t.name!r} {t.shape_signature}" for t in package.inputs)
        raise elkhorn.InvalidArgumentError(
            f"the model cannot run on the placeholder shapes in its file, and its inputs are "
            f"{listed}. Give a size for each -1, as in --shape NAME=1,1280"
        )
    inputs, first = _warm_up(package)
    _throughput(package, inputs, iter(range(_WARM_UP_RUNS)))
    times = [_time_run(package, inputs) for _ in _run_numbers(arguments)]
    latency = {name: float(np.percentile(times, rank)) for name, rank in _PERCENTILES.items()}
    return {
        "model": arguments.model,
        "device": device.uri,
        "simulated": any(member.kind == "sim" for member in device.members),
        "load": loading,
        "first_run": first,
        "runs": len(times),
        "latency": {**latency, "mean": float(np.mean(times))},
        "throughput": _throughput(package, inputs, _run_numbers(arguments)),
        "breakdown": _breakdown(package, inputs, _run_numbers(arguments)),
    }


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"


def _show(result: dict[str, Any]) -> None:
    latency = "   ".join(f"{name} {_duration(result['latency'][name])}" for name in _PERCENTILES)
    say(f"{plain(result['model'])} on {plain(result['device'])}")
    if result["simulated"]:
        say("The device is simulated, so these figures say nothing about a Coral.")
    figures = [
        ("Load", _duration(result["load"])),
        ("First run", _duration(result["first_run"])),
        ("Latency", f"{latency}   ({result['runs']:,} runs)"),
        ("Throughput", f"{result['throughput']:,.1f} inferences a second"),
    ]
    say(f"\n{table(figures)}\n\nWhere the time goes")
    *steps, rest = result["breakdown"]
    if len(steps) > _LONGEST_LIST:
        sums = {key: sum(s[key] for s in steps[_LONGEST_LIST:]) for key in ("seconds", "share")}
        steps[_LONGEST_LIST:] = [{"where": "host", "name": "the other steps", **sums}]
    rows = [
        (f"{part['share']:.1%}", _duration(part["seconds"]), part["where"], part["name"])
        for part in (*steps, rest)
    ]
    say(table(rows, right=[0, 1], indent="  "))


def execute(arguments: argparse.Namespace) -> int:
    with _open(arguments) as device:
        result = _measure(device, arguments)
    (say_json if arguments.json else _show)(result)
    return _conventions.OK
