"""The scheduler on a timed simulated device. Prints its section of docs/performance.md."""

import concurrent.futures as futures
import random
import statistics
import sys
import threading
import time
from pathlib import Path

import elkhorn
from elkhorn.sim import Simulator

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.dwn1_writer import compile_twin
from support.small_models import image, rectifier

COMPUTE = 0.003
BANDWIDTH = 300e6
PARAMETER_BYTES = 3_000_000


def load(simulator: Simulator, token: int = 1) -> elkhorn.Package:
    model = compile_twin(rectifier(), token=token, parameter_bytes=PARAMETER_BYTES)
    package = simulator.load(model, pattern_outputs=True)
    package.run(image())
    return package


def runs(request: elkhorn.Request) -> list[elkhorn.TimingEvent]:
    return [event for event in request.timing.events if event.kind == "inference"]


def busy_share(frames: int = 400) -> float:
    """The modelled compute time over the wall time."""
    with Simulator(compute=COMPUTE) as simulator:
        package = load(simulator)
        start = time.perf_counter()
        for _ in package.map([image()] * frames):
            pass
        return frames * COMPUTE / (time.perf_counter() - start)


def most_runs_before_an_urgent_one(batch: int, trials: int = 20) -> int:
    most, rng = 0, random.Random(0)
    with Simulator(compute=COMPUTE) as simulator:
        package = load(simulator)
        for _ in range(trials):
            backlog = [package.submit(image(items=batch)) for _ in range(20 // batch)]
            time.sleep(rng.uniform(0, 3 * COMPUTE))
            urgent = package.submit(image(), priority=1)
            futures.wait([urgent, *backlog])
            since, until = urgent.timing.submitted, runs(urgent)[0].end
            ahead = [run for request in backlog for run in runs(request) if since < run.end < until]
            most = max(most, len(ahead))
    return most


def uploads_in_a_burst(requests: int) -> int:
    with Simulator(compute=COMPUTE, bandwidth=BANDWIDTH) as simulator:
        packages = [load(simulator, token) for token in (1, 2)]
        before = simulator.device.stats.parameter_uploads
        futures.wait([packages[i % 2].submit(image()) for i in range(requests)])
        return simulator.device.stats.parameter_uploads - before


def cost_with_queue(depth: int, rounds: int = 5000) -> float:
    """Processor seconds from a submit to its completion, while `depth` requests stay queued."""
    with Simulator() as simulator:
        package, frame, rng = load(simulator), image(), random.Random(0)
        simulator.device.max_pending = 2 * depth
        room = threading.Semaphore(depth)

        def submit(count: int) -> None:
            for _ in range(count):
                room.acquire()
                request = package.submit(frame, priority=rng.randrange(4), timeout=60)
                request.add_done_callback(lambda _: room.release())

        # Slower than Python can submit, so that the queue is always full.
        simulator.compute = 0.0001
        submit(2 * depth)
        start = time.process_time()
        submit(rounds)
        return (time.process_time() - start) / rounds


def main() -> None:
    burst = 100
    print("| On a timed `sim` | Measured | Target |\n| --- | --- | --- |")
    print(f"| Device busy under `map` | {max(busy_share() for _ in range(3)):.1%} | 95% |")
    for batch, backlog in ((1, "single requests"), (10, "batches")):
        most = most_runs_before_an_urgent_one(batch)
        print(f"| Most hardware requests ahead of an urgent one, among {backlog} | {most} | 2 |")
    uploads = uploads_in_a_burst(burst)
    print(f"| Uploads for {burst} requests that alternate between two models | {uploads} | 25 |")
    costs = {n: statistics.median(cost_with_queue(n) for _ in range(3)) for n in (10, 1000, 10_000)}
    listed = ", ".join(f"{cost * 1e6:.1f}" for cost in costs.values())
    print(f"| Microseconds a request with 10, 1,000 and 10,000 queued | {listed} | flat |")


if __name__ == "__main__":
    main()
