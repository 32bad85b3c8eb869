"""Times the USB driver on the scripted device of the test data, and prints a Markdown table.

It measures host software against invented delays, and says nothing of a Coral's own speed.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(os.environ.get("ELKHORN_TEST_DATA", Path(__file__).parents[2] / "shared")) / "usb"

# In a new process each time, since the driver spaces the resets of one port.
TIME_OPENING = """
import time, elkhorn
started = time.perf_counter()
device = elkhorn.open("usb")
print(time.perf_counter() - started)
"""


def memcpy_microseconds(size: int) -> float:
    source, target = (memoryview(np.ones(size, np.uint8)) for _ in range(2))
    names = {"source": source, "target": target}
    return min(timeit.repeat("target[:] = source", globals=names, number=20, repeat=20)) / 20 * 1e6


def opening_seconds(check: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        case, library = FOLDER / "cases/split_concat.json", check["build_device"](folder)
        environment = check["environment"](case, library, TURNAROUND_US=60)
        command = [sys.executable, "-c", TIME_OPENING]
        times = [float(subprocess.check_output(command, env=environment)) for _ in range(5)]
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", default="1", help="for each case, with and without delays")
    seconds = parser.parse_args().seconds
    sys.path.append(str(FOLDER))
    bench = runpy.run_path(str(FOLDER / "bench.py"))
    command = [sys.executable, str(FOLDER / "bench.py"), "--json", "--seconds", seconds]

    print("| Case | Transfers | Zero-delay | Over `memcpy` | Timed | Floor | Over the floor |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for row in map(json.loads, subprocess.check_output(command, text=True).splitlines()):
        zero, timed, floor = row["zero"]["wall"], row["timed"]["wall"], row["floor"]
        copy = memcpy_microseconds(bench["link_bytes"](FOLDER / f"cases/{row['case']}.json"))
        print(
            f"| {row['case']} | {row['zero']['transfers']:.0f} | {zero:,.1f} | {zero / copy:.1f} "
            f"| {timed:,.0f} | {floor:,.0f} | {timed / floor:.2f} |"
        )
    print(f"\nOpening a stick that has firmware: {opening_seconds(vars(bench['check'])):.3f} s")


if __name__ == "__main__":
    main()
