"""Time and memory at the usual size and beyond it. Prints its section of docs/performance.md."""

import contextlib
import multiprocessing
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import elkhorn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.dwn1_writer import compile_twin
from support.random_graph import Network
from support.targets import Target
from support.tflite_writer import Model

FACTORS = (1, 10, 100)
ROUNDS = 3
MIB = 2**20
IMAGE = (1, 32, 32, 3)
CPU, SIM = Target("cpu"), Target("sim", compiled=True)


@dataclass
class Cost:
    seconds: float = 0.0
    bytes: int = 0

    @contextlib.contextmanager
    def counting(self, clock: Callable[[], float] = time.process_time) -> Iterator[None]:
        """Memory is how far the process's peak rises above what was resident."""
        resident, start = memory("VmRSS"), clock()
        yield
        self.seconds, self.bytes = clock() - start, memory("VmHWM") - resident


def memory(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024


def with_weights(mebibytes: int) -> bytes:
    net = Network(0)
    x = net.input((1, 1, 1, 1024))
    for _ in range(mebibytes):
        x = net.convolve(x, 1024)
    return net.model.build([x])


def with_operators(count: int) -> bytes:
    """Residual blocks of four operators."""
    net = Network(0)
    x = net.input((1, 8, 8, 8))
    for _ in range(count // 4):
        x = net.binary("ADD", x, net.convolve(net.pool("MAX_POOL_2D", net.convolve(x, 16)), 8))
    return net.model.build([x])


def with_ends(count: int) -> bytes:
    model = Model()
    results = []
    for _ in range(count):
        results.append(model.tensor((1, 256), "float32"))
        model.operator("NEG", [model.input((1, 256), "float32")], results[-1:])
    return model.build(results)


def one_layer(_: int) -> bytes:
    net = Network(0)
    return net.model.build([net.convolve(net.input(IMAGE), 8, 3)])


def compiled_layer(_: int) -> bytes:
    return compile_twin(one_layer(1))


def with_parameters(mebibytes: int) -> bytes:
    return compile_twin(one_layer(1), parameter_bytes=mebibytes * MIB)


def zeros(package: elkhorn.Package, items: int = 1) -> list[np.ndarray]:
    return [np.zeros((items, *tensor.shape[1:]), tensor.dtype) for tensor in package.inputs]


def load_and_run(cost: Cost, device: elkhorn.Device, model: Path, _: int) -> None:
    with cost.counting():
        package = device.load(model, pattern_outputs=True)
        package.run(zeros(package))


def run_by_name(cost: Cost, device: elkhorn.Device, model: Path, _: int) -> None:
    with cost.counting():
        package = device.load(model)
        inputs = dict(zip(package.inputs.names, zeros(package), strict=True))
        out = {tensor.name: np.empty(tensor.shape, tensor.dtype) for tensor in package.outputs}
        results = package.run(inputs, out=out)
        assert all(results[name] is out[name] for name in out)


def run_batch(cost: Cost, device: elkhorn.Device, model: Path, items: int) -> None:
    package = device.load(model, pattern_outputs=True)
    package.submit(zeros(package)).result()
    with cost.counting():
        package.submit(zeros(package, items)).result()


def fill_queue(package: elkhorn.Package, count: int) -> list[elkhorn.Request]:
    """Each request has its own priority and deadline, and must pass admission."""
    package.latency_tolerance = 1e6
    frame, rng = zeros(package), random.Random(0)
    return [
        package.submit(frame, priority=rng.randrange(count), timeout=rng.uniform(600, 900))
        for _ in range(count)
    ]


def queue_and_cancel(cost: Cost, device: elkhorn.Device, model: Path, count: int) -> None:
    package, device.max_pending = device.load(model), 2 * count
    # The work that holds the device up runs on another thread, and is not counted.
    with CPU.occupied(device), cost.counting(time.thread_time):
        requests = fill_queue(package, count)
        assert all(request.cancel() for request in requests)


def drain_queue(cost: Cost, device: elkhorn.Device, model: Path, count: int) -> None:
    package, device.max_pending = device.load(model), 2 * count
    with contextlib.ExitStack() as measured:
        with CPU.occupied(device):
            requests = fill_queue(package, count)
            measured.enter_context(cost.counting())
        for request in requests:
            request.result()


@dataclass
class Case:
    title: str
    usual: int
    target: Target
    write: Callable[[int], bytes]
    use: Callable[[Cost, elkhorn.Device, Path, int], None]


CASES = [
    Case("Load and run: MiB of weights", 4, CPU, with_weights, load_and_run),
    Case("Load and run: operators", 200, CPU, with_operators, load_and_run),
    Case("Load and run on `sim`: MiB of parameters", 4, SIM, with_parameters, load_and_run),
    Case("Load and run by name with `out=`: inputs and outputs", 40, CPU, with_ends, run_by_name),
    Case("Batch: items", 64, CPU, one_layer, run_batch),
    Case("Batch on `sim`: items", 64, SIM, compiled_layer, run_batch),
    Case("Submit and cancel: requests queued", 256, CPU, one_layer, queue_and_cancel),
    Case("Drain: requests queued", 256, CPU, one_layer, drain_queue),
]


def measure(case: Case, model: Path, size: int) -> Cost:
    cost = Cost()
    with case.target.open(threads=1) as device:
        case.use(cost, device, model, size)
    return cost


def least_cost(case: Case, size: int) -> Cost:
    """Each round has a new process, so that none finds memory that another has freed."""
    with (
        tempfile.NamedTemporaryFile() as file,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        model = Path(file.name)
        model.write_bytes(case.write(size))
        costs = [pool.apply(measure, (case, model, size)) for _ in range(ROUNDS)]
    return Cost(min(cost.seconds for cost in costs), min(cost.bytes for cost in costs))


def main() -> None:
    print("| Work, and what grows | Usual | ms: 1x | 10x | 100x | MiB: 1x | 10x | 100x |")
    print("| --- |" + " ---: |" * 7)
    for case in CASES:
        costs = [least_cost(case, case.usual * factor) for factor in FACTORS]
        times = " | ".join(f"{cost.seconds * 1000:,.1f}" for cost in costs)
        sizes = " | ".join(f"{cost.bytes / MIB:,.1f}" for cost in costs)
        print(f"| {case.title} | {case.usual} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
