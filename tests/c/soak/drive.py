"""Runs the soak program of a build, kills its server now and then, and judges the outcome."""

import argparse
import contextlib
import json
import os
import random
import select
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support import small_models
from support.dwn1_writer import compile_twin
from support.server import Server

POOL = "pool:sim:0+sim:1+sim:2+sim:3"
ROUNDS = 10
WARM_ROUNDS = 3
OUTCOMES = ("succeeded", "cancelled", "expired", "refused", "failed")


class Usage(NamedTuple):
    heap_mib: float
    resident_mib: float
    descriptors: int
    threads: int


# What may come and go: the allocator's spare pages, and gRPC's sockets and timer threads.
SLACK = Usage(heap_mib=1, resident_mib=2, descriptors=4, threads=4)


def usage(process, heap_bytes):
    folder = Path(f"/proc/{process.pid}")
    pages = int((folder / "statm").read_text().split()[1])
    counts = (len(os.listdir(folder / name)) for name in ("fd", "task"))
    sizes = (heap_bytes, pages * os.sysconf("SC_PAGE_SIZE"))
    return Usage(*(round(size / 2**20, 1) for size in sizes), *counts)


class MortalServer:
    def __init__(self, build, folder):
        self._start = lambda listen: Server(
            *("--model", f"extremes={folder / 'plain.tflite'}"),
            listen=listen,
            command=[build / "bin/elkhorn-server"],
        )
        self.server = self._start("127.0.0.1:0")
        self.deaths = 0

    def kill_and_restart(self):
        with self.server:
            self.server.kill()
        self.server = self._start(self.server.address)
        self.deaths += 1


def watch_rounds(process, mortal, seed, give_up):
    """The program's usage after each round. The server dies early in every third one."""
    chance, usages = random.Random(seed), []
    for index in range(ROUNDS):
        if mortal and index % 3 == 1:
            time.sleep(chance.uniform(0, 0.05))
            mortal.kill_and_restart()
        ready, _, _ = select.select([process.stdout], [], [], max(give_up - time.monotonic(), 0))
        assert ready, "the soak ran out of time"
        heap_bytes = process.stdout.readline()
        assert heap_bytes, f"exit status {process.wait()}"
        usages.append(usage(process, int(heap_bytes)))
        print(file=process.stdin, flush=True)
    return usages


def soak(options, folder, cleanup):
    plain = small_models.extremes()
    (folder / "plain.tflite").write_bytes(plain)
    (folder / "compiled.tflite").write_bytes(compile_twin(plain))
    devices, mortal = ["cpu", POOL], None
    if not options.local:
        mortal = MortalServer(options.build, folder)
        cleanup.push(lambda *failure: mortal.server.__exit__(*failure))
        devices.append(f"grpc://{mortal.server.address}")

    counts = map(str, (options.seed, ROUNDS, options.requests // ROUNDS))
    command = [options.build / "bin/soak", *counts, *devices]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Else each of glibc's arenas in turn keeps the pages of a closed device, which hides a leak.
    one_arena = os.environ | {"MALLOC_ARENA_MAX": "1"}
    process = cleanup.enter_context(subprocess.Popen(command, cwd=folder, env=one_arena, **pipes))
    cleanup.callback(process.kill)
    usages = watch_rounds(process, mortal, options.seed, time.monotonic() + options.seconds)
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    totals = [json.loads(line) for line in output.splitlines()]
    if mortal:
        totals[-1]["faults"] = mortal.deaths
    return totals, usages


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def judge(options, totals, usages):
    assert sum(lane[outcome] for lane in totals for outcome in OUTCOMES) >= options.requests
    for lane in totals:
        assert lane["succeeded"] > sum(lane[outcome] for outcome in OUTCOMES) / 4, lane
        assert all(lane[event] for event in ("cancelled", "expired", "reopenings")), lane
        assert lane["faults"] or lane["device"] == "cpu", lane
    for field in ("descriptors", "threads") if options.sanitized else Usage._fields:
        values = [getattr(used, field) for used in usages]
        warm, last = max(values[:WARM_ROUNDS]), min(values[-WARM_ROUNDS:])
        assert last <= warm + getattr(SLACK, field), f"{field} grew: {values}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda text: Path(text).resolve())
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=900, help="fail if it takes longer")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--local", action="store_true", help="leave out the remote device")
    parser.add_argument(
        "--sanitized", action="store_true", help="ignore memory, which a sanitizer holds back"
    )
    options = parser.parse_args()

    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        totals, usages = soak(options, Path(folder), cleanup)
    print_table(list(totals[0]), [lane.values() for lane in totals])
    print_table(["round", *Usage._fields], [(i, *used) for i, used in enumerate(usages, 1)])
    judge(options, totals, usages)
    print(f"The soak passed in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
