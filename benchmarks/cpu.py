"""Times the CPU device beside LiteRT's default (XNNPACK), and prints the tables as Markdown.

python benchmarks/cpu.py [--only SECTION ...] [PATTERN ...]
python benchmarks/cpu.py --only operators yolov5n       # where one model's time goes
"""

import argparse
import ctypes
import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import elkhorn
from cpu_models import MOBILENET, MODELS, plain_models, tiny_model

Call = Callable[[], object]
Clock = Callable[[], float]

ROUNDS = 15
PROCESS_ROUNDS = 15
MODELS_AT_EACH_LEVEL = "mobilenet_v2_1.0_224_(quant|ptq|float)|yolov5|ToyCar"
THREADED_SECONDS = 2e-3  # models that take LiteRT longer are timed on two threads too

# Programs that load the model named by their argument and compute one result.
FIRST_RESULT = {
    "elkhorn": """
import elkhorn
package = elkhorn.open("cpu", threads=1).load(sys.argv[1])
package.run([numpy.ones(tensor.shape, tensor.dtype) for tensor in package.inputs])
""",
    "LiteRT": """
from ai_edge_litert.interpreter import Interpreter
model = Interpreter(sys.argv[1], num_threads=1)
model.allocate_tensors()
for tensor in model.get_input_details():
    model.set_tensor(tensor["index"], numpy.ones(tensor["shape"], tensor["dtype"]))
model.invoke()
[model.get_tensor(tensor["index"]) for tensor in model.get_output_details()]
""",
}
PROLOGUE = "import sys, time, numpy; start = time.monotonic()"
EPILOGUE = """
print(start, time.monotonic(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@dataclass
class Bench:
    models: list[Path]
    folder: Path
    round_seconds: float
    peaks: dict[str, tuple[float, float]]  # by level, lowest first: integer and float GMAC/s

    def race(self, *calls: Call, clock: Clock = time.thread_time) -> list[float]:
        """Seconds for each call. They take turns, and this is the median of their turns' best."""
        turns = [
            [best_seconds(call, self.round_seconds, clock) for call in calls] for _ in range(ROUNDS)
        ]
        return [statistics.median(times) for times in zip(*turns, strict=True)]


def best_seconds(call: Call, duration: float, clock: Clock = time.thread_time) -> float:
    """Very short calls are timed in batches, so that reading the clock does not count."""
    best, batch, end = float("inf"), 1, clock() + duration
    call()
    while True:
        start = clock()
        for _ in range(batch):
            call()
        now = clock()
        best = min(best, (now - start) / batch)
        if now > end:
            return best
        batch *= 2 if now - start < 50e-6 else 1


def load(path: Path, threads: int = 1, level: str = "") -> Any:
    with mock.patch.dict(os.environ, {"ELKHORN_KERNELS": level} if level else {}):
        return elkhorn.open("cpu", threads=threads).load(path)


def random_inputs(package: Any) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, tensor.shape).astype(tensor.dtype) for tensor in package.inputs]


def elkhorn_call(package: Any) -> Call:
    inputs = random_inputs(package)
    return lambda: package.run(inputs)


def two_runs_call(path: Path) -> Call:
    """One run on each of two cores. They share nothing, so this is what the machine can give."""
    here, there = load(path), load(path)
    inputs = random_inputs(here)

    def call() -> object:
        request = there.submit(inputs)
        return here.run(inputs), request.result()

    return call


def litert_call(path: Path, inputs: list[np.ndarray]) -> Call:
    model = Interpreter(str(path), num_threads=1)
    model.allocate_tensors()
    feeds = [(d["index"], x) for d, x in zip(model.get_input_details(), inputs, strict=True)]
    outputs = [detail["index"] for detail in model.get_output_details()]

    def call() -> object:
        for index, array in feeds:
            model.set_tensor(index, array)
        model.invoke()
        return [model.get_tensor(index) for index in outputs]

    return call


def weight_type(path: Path) -> str:
    """The type that holds most of a model's bytes."""
    sizes: dict[str, int] = defaultdict(int)
    for detail in Interpreter(str(path)).get_tensor_details():
        sizes[np.dtype(detail["dtype"]).name] += int(np.prod(detail["shape"]))
    return max(sizes, key=sizes.__getitem__)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("|", " | ".join(header), "|")
    print("| --- |" + " ---: |" * (len(header) - 1))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}"


def compile_c(name: str, folder: Path, *options: str) -> str:
    """Builds a C file that lies beside this one."""
    source, built = Path(__file__).with_name(f"{name}.c"), folder / name
    if not built.exists():
        subprocess.run(["cc", "-O2", "-pthread", *options, source, "-o", built], check=True)
    return str(built)


def run_c_program(name: str, folder: Path) -> str:
    return subprocess.check_output([compile_c(name, folder)], text=True, timeout=60)


def speed(bench: Bench) -> None:
    """One thread"""
    integer_peak, float_peak = list(bench.peaks.values())[-1]
    rows, integer_ratios = [], []
    for path in bench.models:
        package, dtype = load(path), weight_type(path)
        ours, theirs = bench.race(elkhorn_call(package), litert_call(path, random_inputs(package)))
        rate = sum(entry.multiply_adds for entry in package.plan) / ours / 1e9
        peak = float_peak if dtype == "float32" else integer_peak
        times = [milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}"]
        rows.append([path.stem, dtype, *times, f"{rate:.0f}", f"{rate / peak:.0%}"])
        if dtype != "float32":
            integer_ratios.append(theirs / ours)
    print_table(["Model", "Type", "elkhorn ms", "LiteRT ms", "Ratio", "GMAC/s", "Of peak"], rows)
    if integer_ratios:
        mean = statistics.geometric_mean(integer_ratios)
        print(f"Geometric mean of the ratio over the integer models: {mean:.2f}.\n")


def race_at_level(bench: Bench, level: str, paths: list[Path]) -> list[str]:
    """Needs a new process, because LiteRT looks at the processor only once."""
    is_fair = level == list(bench.peaks)[-1]
    if not is_fair and level.startswith("avx"):
        library = ctypes.CDLL(compile_c("older_processor", bench.folder, "-shared", "-fPIC"))
        library.hide_instructions.restype = ctypes.c_bool
        is_fair = library.hide_instructions(level == "avx512")
    cells = []
    for path in paths:
        package = load(path, level=level)
        peers = [litert_call(path, random_inputs(package))] if is_fair else []
        ours, *theirs = bench.race(elkhorn_call(package), *peers)
        cells.append(milliseconds(ours) + "".join(f" ({seconds / ours:.2f})" for seconds in theirs))
    return cells


def levels(bench: Bench) -> None:
    """Each kernel level: ms, and the ratio to LiteRT held to the same instructions"""
    names = ["c", *bench.peaks]
    paths = [path for path in bench.models if re.search(MODELS_AT_EACH_LEVEL, path.stem)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        columns = [pool.apply(race_at_level, (bench, name, paths)) for name in names]
    peaks = ["Integer peak, GMAC/s", "", *(f"{peak:.0f}" for peak, _ in bench.peaks.values())]
    rows = zip((path.stem for path in paths), *columns, strict=True)
    print_table(["Model", *(f"`{name}`" for name in names)], [*rows, peaks])


def threads(bench: Bench) -> None:
    """Two threads against one"""
    if len(os.sched_getaffinity(0)) < 2:
        print("Not measured: this process has one core.\n")
        return
    rows = []
    for path in bench.models:
        package = load(path)
        if best_seconds(litert_call(path, random_inputs(package)), 0) > THREADED_SECONDS:
            calls = elkhorn_call(package), elkhorn_call(load(path, threads=2)), two_runs_call(path)
            one, two, pair = bench.race(*calls, clock=time.perf_counter)
            times = [milliseconds(one), milliseconds(two)]
            ratios = [f"{one / two:.2f}", f"{2 * one / pair:.2f}"]
            rows.append(
                [path.stem, *times, *ratios, run_c_program("handover", bench.folder).strip()]
            )
    print_table(["Model", "One, ms", "Two, ms", "Ratio", "Separate runs", "Core to core, ns"], rows)


def first_result(runtime: str, path: Path) -> tuple[float, float, float]:
    """Seconds to a new process's result: in all, and once it has NumPy. Then its peak MiB."""
    command = [sys.executable, "-c", PROLOGUE + FIRST_RESULT[runtime] + EPILOGUE, str(path)]
    launched = time.monotonic()
    printed = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    has_numpy, has_result, kibibytes = map(float, printed.split())
    return has_result - launched, has_result - has_numpy, kibibytes / 1024


def overheads(bench: Bench) -> None:
    """Overheads"""
    tiny = tiny_model(bench.folder)
    package = load(tiny)
    calls = bench.race(elkhorn_call(package), litert_call(tiny, random_inputs(package)))
    mobilenet = MODELS / f"{MOBILENET}.tflite"
    starts = [
        [first_result(name, mobilenet) for name in FIRST_RESULT] for _ in range(PROCESS_ROUNDS)
    ]
    whole, after_numpy, _ = np.min(starts, 0).T
    print_table(
        ["", *FIRST_RESULT],
        [
            ["A call of a one-operator model, µs", *(f"{seconds * 1e6:.2f}" for seconds in calls)],
            ["From a process's start to a result of MobileNet v2, ms", *map(milliseconds, whole)],
            ["Of that, after NumPy is imported, ms", *map(milliseconds, after_numpy)],
        ],
    )


def memory(bench: Bench) -> None:
    """Peak memory of a process that runs the model once, in MiB"""
    print_table(
        ["Model", *FIRST_RESULT],
        (
            [path.stem, *(f"{first_result(runtime, path)[2]:.1f}" for runtime in FIRST_RESULT)]
            for path in bench.models
        ),
    )


def operators(bench: Bench) -> None:
    """Each step, and each kind of operator"""
    for path in bench.models:
        package = load(path)
        profiles = [package.profile(random_inputs(package)) for _ in range(3 * ROUNDS)]
        times = np.min([[seconds for _, seconds in profile] for profile in profiles], 0)
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        steps = []
        for (entry, _), seconds in zip(profiles[0], times, strict=True):
            steps.append((f"{entry.name} {entry.detail}", seconds, entry.multiply_adds))
            totals[f"**{entry.name}**"] += seconds, entry.multiply_adds
        steps += sorted(((name, *sums) for name, sums in totals.items()), key=lambda row: -row[1])
        print_table(
            [path.stem, "µs", "Share", "GMAC/s"],
            (
                [
                    name,
                    f"{s * 1e6:.1f}",
                    f"{s / times.sum():.1%}",
                    f"{work / s / 1e9:.0f}" if work else "",
                ]
                for name, s, work in steps
            ),
        )


def measure_peaks(folder: Path) -> dict[str, tuple[float, float]]:
    lines = run_c_program("peak", folder)
    return {level: (float(a), float(b)) for level, a, b in map(str.split, lines.splitlines())}


def describe_machine(bench: Bench) -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = fields.get("model name", platform.machine())
    if "cpu family" in fields:
        name += f" (family {fields['cpu family']}, model {fields['model']})"
    level, (integer_peak, float_peak) = list(bench.peaks.items())[-1]
    return (
        f"{name}, at level `{level}`, beside LiteRT {version('ai-edge-litert')}.\n"
        f"One core's measured peak is {integer_peak:.0f} GMAC/s in 8 bits "
        f"and {float_peak:.0f} in float32.\n"
    )


def main() -> None:
    usual = [speed, levels, threads, overheads, memory]
    sections = {section.__name__: section for section in [*usual, operators]}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=[""], help="parts of models' names")
    parser.add_argument("--only", action="append", choices=sections, help="may be repeated")
    parser.add_argument("--round-seconds", type=float, default=0.05, help="the length of a turn")
    arguments = parser.parse_args()
    if not MODELS.is_dir():
        parser.error(f"there is no {MODELS}: set ELKHORN_TEST_DATA to a folder that has models/")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = [m for m in plain_models(folder) if any(p in m.stem for p in arguments.patterns)]
        bench = Bench(models, folder, arguments.round_seconds, measure_peaks(folder))
        print(describe_machine(bench))
        for section in [sections[name] for name in arguments.only] if arguments.only else usual:
            print(f"### {section.__doc__}\n")
            section(bench)


if __name__ == "__main__":
    main()
