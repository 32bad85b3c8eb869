"""Times the CPU device beside another build of elkhorn, and prints a table as Markdown.

    pip install --no-deps --target /tmp/before CHECKOUT
    python benchmarks/regression.py /tmp/before [PATTERN ...]

Each build runs in a process of its own, on the same core, and they take turns. The change is the
median over pairs of turns.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cpu_models import plain_models, tiny_model

# Where a load's memory lies changes its speed by a few percent, so each turn has a new load.
TURNS = 61
TURN_SECONDS = 0.04


def start(folder: str | None, core: int) -> None:
    os.sched_setaffinity(0, {core})
    if folder:
        sys.path.insert(0, folder)


def take_turn(path: Path) -> tuple[float, float]:
    """Seconds for a load and for a run. The imports come after `start` has chosen the build."""
    from cpu import best_seconds, elkhorn_call, load

    return best_seconds(lambda: load(path), 0), best_seconds(elkhorn_call(load(path)), TURN_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("before", help="the folder that the other build is installed in")
    parser.add_argument("patterns", nargs="*", default=[""], help="parts of models' names")
    arguments = parser.parse_args()
    if not Path(arguments.before, "elkhorn").is_dir():
        parser.error(f"there is no elkhorn in {arguments.before}")
    context, core = multiprocessing.get_context("spawn"), min(os.sched_getaffinity(0))
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, context, start, (arguments.before, core)) as before,
        ProcessPoolExecutor(1, context, start, (None, core)) as now,
    ):
        print("| Model | Load before, ms | Now | Run before, µs | Now | Change |")
        print("| --- |" + " ---: |" * 5)
        for path in [*plain_models(Path(name)), tiny_model(Path(name))]:
            if not any(pattern in path.stem for pattern in arguments.patterns):
                continue
            turns = [
                [x for build in (before, now) for x in build.submit(take_turn, path).result()]
                for _ in range(TURNS)
            ]
            old_load, old_run, new_load, new_run = map(statistics.median, zip(*turns, strict=True))
            change = statistics.median(new / old for _, old, _, new in turns) - 1
            print(
                f"| {path.stem} | {old_load * 1e3:.2f} | {new_load * 1e3:.2f} "
                f"| {old_run * 1e6:.2f} | {new_run * 1e6:.2f} | {change:+.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
