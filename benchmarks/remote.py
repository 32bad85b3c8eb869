"""`map` on a timed simulated device, through a server on loopback and directly.

Prints its section of docs/performance.md.
"""

import argparse
import itertools
import os
import sys
import time
from pathlib import Path

import numpy as np

import elkhorn

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.dwn1_writer import compile_twin
from support.server import Server
from support.tflite_writer import Model

# The side of a square RGB input, and the microseconds that the chip computes for.
CASES = (224, 1000), (224, 3000), (640, 15_000)
LINK_BYTES_PER_S = 400_000_000
OUTPUT_BYTES = 1001
SECONDS_A_ROUND = 1


def compiled_model(side: int) -> bytes:
    """It has a classifier's sizes. With pattern outputs, its operator is never run."""
    model = Model()
    x = model.input((1, side, side, 3), "uint8", name="x")
    y = model.tensor((1, 1, 1, OUTPUT_BYTES), "uint8", name="y")
    model.operator("RELU", [x], [y])
    return compile_twin(model.build([y]))


def frames_per_second(package: elkhorn.Package, count: int) -> float:
    frame = np.random.default_rng(0).integers(0, 256, package.inputs[0].shape, np.uint8)
    start = time.perf_counter()
    done = sum(1 for _ in package.map(itertools.repeat(frame, count)))
    return done / (time.perf_counter() - start)


def compare(side: int, compute_us: int, rounds: int) -> str:
    timing = {
        "ELKHORN_SIM_COMPUTE_US": str(compute_us),
        "ELKHORN_SIM_BYTES_PER_S": str(LINK_BYTES_PER_S),
    }
    os.environ.update(timing)
    with (
        Server("--allow-upload", device="sim", env=timing) as server,
        elkhorn.open("sim") as local,
        elkhorn.open(f"grpc://{server.address}") as remote,
    ):
        model = compiled_model(side)
        packages = [device.load(model, pattern_outputs=True) for device in (local, remote)]
        warm_rates = [frames_per_second(package, 20) for package in packages]
        count = round(SECONDS_A_ROUND * max(warm_rates))
        rates = np.array([[frames_per_second(p, count) for p in packages] for _ in range(rounds)])
    (here, there), shares = np.median(rates, axis=0), rates[:, 1] / rates[:, 0]
    return (
        f"| {3 * side**2:,} | {compute_us / 1000:g} | {here:.1f} | {there:.1f} "
        f"| {np.median(shares):.1%} | {shares.min():.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=9, help="interleaved; the median counts")
    rounds = parser.parse_args().rounds
    print("| Input, bytes | Compute, ms | Local | Remote | Share | Worst round |")
    print("| ---: " * 6 + "|")
    for side, compute_us in CASES:
        print(compare(side, compute_us, rounds))


if __name__ == "__main__":
    main()
