"""Pools and pipelines of timed simulated devices. Prints their section of docs/performance.md."""

import contextlib
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import elkhorn
from elkhorn.sim import Simulator

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.dwn1_writer import compile_twin
from support.small_models import IMAGE_SHAPE, image
from support.tflite_writer import Model

BANDWIDTH = 300e6
PARAMETER_BYTES = 3_000_000
FRAMES_A_DEVICE = 150
ROUNDS = 5

Builder = Callable[[Sequence[Simulator]], elkhorn.Package]


def load(device: elkhorn.Device, stage: int = 0) -> elkhorn.Package:
    model = Model()
    x = model.input(IMAGE_SHAPE, "uint8", 0.5, name=f"tensor {stage}")
    y = model.tensor(IMAGE_SHAPE, "uint8", 0.5, name=f"tensor {stage + 1}")
    model.operator("RELU", [x], [y])
    compiled = compile_twin(model.build([y]), parameter_bytes=PARAMETER_BYTES)
    return device.load(compiled, pattern_outputs=True)


def alone(sims: Sequence[Simulator]) -> elkhorn.Package:
    return load(sims[0].device)


def pool(sims: Sequence[Simulator]) -> elkhorn.Package:
    return load(elkhorn.open([sim.uri for sim in sims]))


def pipeline(sims: Sequence[Simulator]) -> elkhorn.Package:
    return elkhorn.pipeline([load(sim.device, stage) for stage, sim in enumerate(sims)])


def rate(package: elkhorn.Package, frames: int) -> float:
    start = time.perf_counter()
    for _ in package.map([image()] * frames):
        pass
    return frames / (time.perf_counter() - start)


Setup = tuple[Builder, Sequence[float]]
"""How to arrange devices, and the milliseconds that each takes for an inference."""


def measure(build: Builder, times: Sequence[float]) -> list[float]:
    """The rates of a new package's first stream, and of its second."""
    with contextlib.ExitStack() as stack:
        sims = [Simulator(compute=ms / 1e3, bandwidth=BANDWIDTH) for ms in times]
        for sim in sims:
            stack.enter_context(sim)
        package = stack.enter_context(build(sims))
        frames = FRAMES_A_DEVICE * (times.count(min(times)) if build is pool else 1)
        return [rate(package, frames) for _ in range(2)]


def compare(subject: Setup, baseline: Setup) -> list[float]:
    """The two warm rates, their ratio and that of the cold ones: medians of alternating rounds."""
    rounds = []
    for _ in range(ROUNDS):
        (our_cold, ours), (their_cold, theirs) = measure(*subject), measure(*baseline)
        rounds.append((ours, theirs, ours / theirs, our_cold / their_cold))
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


CASES: list[tuple[str, Setup, str, Setup]] = [
    ("Pool: 4 x 5 ms", (pool, [5] * 4), "One of them", (alone, [5])),
    ("Pool: 10 ms, 5 ms", (pool, [10, 5]), "The fast one", (alone, [5])),
    ("Pool: 40 ms, 5 ms", (pool, [40, 5]), "The fast one", (alone, [5])),
    ("Pool: 500 ms, 5 ms", (pool, [500, 5]), "The fast one", (alone, [5])),
    ("Pool: 20 ms, 4 x 5 ms", (pool, [20, *[5] * 4]), "The fast four", (pool, [5] * 4)),
    ("Pipeline: 3, 5, 2 ms", (pipeline, [3, 5, 2]), "Its slowest stage", (alone, [5])),
    ("Pipeline: 4 x 5 ms", (pipeline, [5] * 4), "One stage", (alone, [5])),
]


def main() -> None:
    print("| Devices | Frames a second | Against | Frames a second | Ratio | Ratio, cold |")
    print("| --- | ---: | --- | ---: | ---: | ---: |")
    for name, subject, against, baseline in CASES:
        ours, theirs, warm, cold = compare(subject, baseline)
        print(f"| {name} | {ours:.0f} | {against} | {theirs:.0f} | {warm:.2f} | {cold:.2f} |")


if __name__ == "__main__":
    main()
