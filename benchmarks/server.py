"""The CPU time that a server spends on a request, beside a Python grpcio server's; and its memory.

python benchmarks/server.py [--rounds N] [--requests N]

Each server answers ModelInfer with the first 1,001 bytes of the input. elkhorn's does that with a
model on `cpu`, whose thread is the inference and is shown apart. The Python server only slices an
array. It runs as it comes, and tuned with the allocator settings that elkhorn's server uses.
"""

import argparse
import ctypes
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.protocol import Connection, infer_request, methods, outputs_of
from support.server import Server
from support.tflite_writer import Model
from support.waiting import PATIENCE

REQUESTS_A_ROUND = {150_528: 400, 1_228_800: 100}  # by the bytes of the input
IN_FLIGHT = 1, 8
OUTPUT_BYTES = 1001
MIB = 2**20
TUNED_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 * MIB), "MALLOC_TRIM_THRESHOLD_": str(64 * MIB)}


def serve_in_python() -> None:
    path, request_type, response_type = methods()["ModelInfer"]

    def infer(request: request_type, _: grpc.ServicerContext) -> response_type:
        given = np.frombuffer(request.raw_input_contents[0], np.uint8)
        result = given.reshape(request.inputs[0].shape)[:, :OUTPUT_BYTES]
        response = response_type(model_name=request.model_name, id=request.id)
        response.outputs.add(name="y", datatype="UINT8", shape=result.shape)
        response.raw_output_contents.append(result.tobytes())
        return response

    _, service, name = path.split("/")
    handler = grpc.unary_unary_rpc_method_handler(
        infer, request_type.FromString, response_type.SerializeToString
    )
    server = grpc.server(ThreadPoolExecutor(4))
    server.add_registered_method_handlers(service, {name: handler})
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()


@contextmanager
def python_server(env: dict[str, str]) -> Iterator[tuple[int, str]]:
    """Its process id and its address."""
    command = [sys.executable, __file__, "--peer"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as process:
        yield process.pid, process.stdout.readline().strip()


def head_model(size: int) -> bytes:
    model = Model()
    x = model.input((1, size), "uint8", name="x")
    y = model.tensor((1, OUTPUT_BYTES), "uint8", name="y")
    model.operator("SLICE", [x, model.constant([0, 0]), model.constant([1, OUTPUT_BYTES])], [y])
    return model.build([y])


def cpu_seconds(pid: int) -> float:
    """Of all the threads of a process, in user space and in the kernel."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def checked_sender(connection: Connection, size: int, in_flight: int) -> Callable[[int], None]:
    """A function that makes a number of requests."""
    data = np.random.default_rng(0).integers(0, 256, (1, size), np.uint8)
    request = infer_request(str(size), {"x": data}).SerializeToString()
    method = connection.method("ModelInfer")
    np.testing.assert_array_equal(outputs_of(method(request, PATIENCE))[0], data[:, :OUTPUT_BYTES])

    def send(count: int) -> None:
        with ThreadPoolExecutor(in_flight) as pool:
            for _ in pool.map(lambda _: method(request, PATIENCE), range(count)):
                pass

    return send


def inference_seconds(pid: int) -> float:
    """The CPU time of the device's thread, if the process has one."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    device = [thread for thread in threads if (thread / "comm").read_text() == "elk-cpu\n"]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in device) / 1e9


def microseconds_each(pid: int, send: Callable[[int], None], count: int) -> tuple[float, float]:
    """For serving, and for inference."""
    total, inference = cpu_seconds(pid), inference_seconds(pid)
    send(count)
    total, inference = cpu_seconds(pid) - total, inference_seconds(pid) - inference
    return (total - inference) / count * 1e6, inference / count * 1e6


def compare_cpu(servers: list[tuple[int, Connection]], rounds: int) -> None:
    """`servers` are elkhorn's, and then the Python ones."""
    print("| Bytes | In flight | elkhorn | Inference | Python | Ratio | Python, tuned | Ratio |")
    print("| ---: " * 8 + "|")
    for (size, count), in_flight in itertools.product(REQUESTS_A_ROUND.items(), IN_FLIGHT):
        calls = [(pid, checked_sender(each, size, in_flight)) for pid, each in servers]
        times = np.array([[microseconds_each(*c, count) for c in calls] for _ in range(rounds)])
        (ours, *peers), inference = times[:, :, 0].T, times[:, 0, 1]
        cells = [
            f"{size:,}",
            str(in_flight),
            f"{np.median(ours):.0f}",
            f"{np.median(inference):.0f}",
        ]
        for theirs in peers:
            cells += [f"{np.median(theirs):,.0f}", f"{np.median(ours / theirs):.2f}"]
        print(f"| {' | '.join(cells)} |")


def watch_memory(server: Server, connection: Connection, count: int) -> None:
    send = checked_sender(connection, min(REQUESTS_A_ROUND), max(IN_FLIGHT))
    print("\n| Requests | Resident, MiB |\n| ---: | ---: |")
    done = 0
    for mark in count // 100, count // 10, count // 2, count:
        send(mark - done)
        done = mark
        print(f"| {done:,} | {server.memory() / MIB:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=11, help="interleaved; the median counts")
    parser.add_argument("--requests", type=int, default=100_000, help="for the memory; 0 skips it")
    parser.add_argument("--peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        serve_in_python()
        return

    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        options = ["--threads", "1"]
        for size in REQUESTS_A_ROUND:
            (directory / str(size)).write_bytes(head_model(size))
            options += ["--model", f"{size}={directory / str(size)}"]
        server = stack.enter_context(Server(*options))
        ours = stack.enter_context(Connection(server.address))
        servers = [(server.process.pid, ours)]
        for env in {}, TUNED_ALLOCATOR:
            pid, address = stack.enter_context(python_server(env))
            servers.append((pid, stack.enter_context(Connection(address))))
        compare_cpu(servers, arguments.rounds)
        if arguments.requests:
            watch_memory(server, ours, arguments.requests)


if __name__ == "__main__":
    main()
