"""Times `elkhorn gateway` over loopback. Prints its section of docs/performance.md."""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import urllib3
from PIL import Image

import elkhorn
from elkhorn.sim import Simulator

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import yolo_outputs
from support.data import SHARED
from support.detectors import colour_detector
from support.dwn1_writer import compile_twin
from support.gateway import Frigate, Gateway, encoded
from support.server import clean_environment
from support.vision_models import answering

SIDE, COMPUTE, CLIENTS, ROUNDS, ROUND_SECONDS = 320, 0.008, 4, 7, 1.0
SSD = SHARED / "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
DROP_IN = Path(elkhorn.__file__).parent / "lib/libedgetpu.so.1.0"
PHOTO = Image.open(SHARED / "images/cat.bmp")
FRAME = np.asarray(PHOTO.resize((SIDE, SIDE)))[None]

Client = Callable[[], object]


def write_models(folder: Path) -> None:
    """Their twins cost next to nothing, so that an inference takes the simulator's time."""
    grid = yolo_outputs.cells((SIDE, SIDE))
    boxes = yolo_outputs.as_centers(yolo_outputs.corner_boxes(grid)) / SIDE
    table = yolo_outputs.table(boxes, yolo_outputs.class_scores(grid, 80, 3))
    yolo = answering(yolo_outputs.quantized(table), takes=FRAME.shape)
    for name, plain in {"SSD": colour_detector(side=SIDE), "YOLOv8": yolo}.items():
        (folder / f"{name}.tflite").write_bytes(plain)
        (folder / f"{name}_edgetpu.tflite").write_bytes(compile_twin(plain))


def sim_variables(folder: Path, compute: float = COMPUTE) -> dict[str, str]:
    return {
        "ELKHORN_DEVICE": "sim",
        "ELKHORN_TWINS": str(folder),
        "ELKHORN_SIM_COMPUTE_US": str(round(compute * 1e6)),
    }


def gateway_on_sim(folder: Path, name: str, compute: float = COMPUTE, **options: str) -> Gateway:
    model = f"m={folder}/{name}_edgetpu.tflite"
    return Gateway("--model", model, device="sim", env=sim_variables(folder, compute), **options)


@contextmanager
def flask_server(*arguments: Path, variables: dict[str, str]) -> Iterator[tuple[str, int]]:
    command = [sys.executable, Path(__file__).with_name("flask_detector.py"), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=clean_environment(**variables), **pipes) as process:
        try:
            yield "127.0.0.1", int(process.stdout.readline())
        finally:
            process.kill()


def zmq_client(stack: ExitStack, gateway: Gateway) -> Client:
    frigate = stack.enter_context(Frigate(gateway.endpoint, None, "m"))
    assert frigate.detect(FRAME).any()
    return partial(frigate.detect, FRAME)


def http_client(address: tuple[str, int], pixels: np.ndarray = FRAME[0]) -> Client:
    fields = {"api_key": "", "image": ("image", encoded(pixels, "JPEG"))}
    body, content_type = urllib3.encode_multipart_formdata(fields)
    connection = http.client.HTTPConnection(*address, timeout=30)

    def post() -> None:
        connection.request("POST", "/v1/vision/detection", body, {"Content-Type": content_type})
        assert json.load(connection.getresponse())["predictions"]

    return post


def latencies(client: Client) -> list[float]:
    times = [time.perf_counter()]
    while times[-1] - times[0] < ROUND_SECONDS:
        client()
        times.append(time.perf_counter())
    return np.diff(times).tolist()


def milliseconds(client: Client) -> float:
    return statistics.median(latencies(client)) * 1e3


def rate(clients: Sequence[Client]) -> float:
    """Of whole requests, from the first's start to the last's end."""
    start = time.perf_counter()
    with ThreadPoolExecutor(len(clients)) as threads:
        count = sum(map(len, threads.map(latencies, clients)))
    return count / (time.perf_counter() - start)


def in_turns(*measures: Callable[[], float]) -> list[float]:
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def print_routes(folder: Path) -> None:
    print("| Outputs | Route | One client, ms | Added, ms | Device busy with four |")
    print("| --- | --- | ---: | ---: | ---: |")
    for name in ("SSD", "YOLOv8"):
        with ExitStack() as stack:
            sim = stack.enter_context(Simulator(compute=COMPUTE))
            package = sim.load(folder / f"{name}_edgetpu.tflite", twin=folder / f"{name}.tflite")
            by_tcp = stack.enter_context(gateway_on_sim(folder, name))
            by_ipc = stack.enter_context(gateway_on_sim(folder, name, zmq=f"ipc://{folder}/zmq"))
            routes = {
                "`Package.run`": [partial(package.run, FRAME)] * CLIENTS,
                "ZeroMQ, `ipc`": [zmq_client(stack, by_ipc) for _ in range(CLIENTS)],
                "ZeroMQ, `tcp`": [zmq_client(stack, by_tcp) for _ in range(CLIENTS)],
                "HTTP, JPEG": [http_client(by_tcp.socket_address) for _ in range(CLIENTS)],
            }
            times = in_turns(*(partial(milliseconds, each[0]) for each in routes.values()))
            rates = in_turns(*(partial(rate, each) for each in routes.values()))
        for route, ms, per_second in zip(routes, times, rates, strict=True):
            added = f"{ms - times[0]:.2f}" if ms != times[0] else ""
            print(f"| {name} | {route} | {ms:.2f} | {added} | {per_second * COMPUTE:.1%} |")


def print_comparison(title: str, gateway: Gateway, peer: tuple[str, int]) -> None:
    for pixels in (FRAME[0], np.asarray(PHOTO.resize((1920, 1080)))):
        sides = [
            [http_client(address, pixels) for _ in range(CLIENTS)]
            for address in (gateway.socket_address, peer)
        ]
        own_ms, peer_ms = in_turns(*(partial(milliseconds, each[0]) for each in sides))
        own_rate, peer_rate = in_turns(*(partial(rate, each) for each in sides))
        print(
            f"| {title} | {pixels.shape[1]} x {pixels.shape[0]} | {own_ms:.1f} | {peer_ms:.1f} "
            f"| {peer_ms / own_ms:.2f} | {own_rate:.0f} | {peer_rate:.0f} "
            f"| {own_rate / peer_rate:.2f} |"
        )


def print_peer(folder: Path) -> None:
    print("| Device | JPEG | One client, ms | Flask | Ratio | Four, a second | Flask | Ratio |")
    print("| --- | --- |" + " ---: |" * 6)
    compiled = folder / "SSD_edgetpu.tflite"
    with (
        gateway_on_sim(folder, "SSD") as gateway,
        flask_server(compiled, DROP_IN, variables=sim_variables(folder)) as peer,
    ):
        print_comparison("`sim`", gateway, peer)
    with (
        Gateway("--model", SSD, "--threads", 1) as gateway,
        flask_server(SSD, variables={}) as peer,
    ):
        print_comparison("`cpu`", gateway, peer)


def resident_mib(folder: Path, route: str, counts: Sequence[int]) -> Iterator[float]:
    """Four clients connect anew for every 250 requests each, and the metrics are read as often."""
    done = 0
    with gateway_on_sim(folder, "SSD", compute=0) as gateway:

        def visit(_: int) -> None:
            with ExitStack() as stack:
                is_zmq = route == "zmq"
                client = (
                    zmq_client(stack, gateway) if is_zmq else http_client(gateway.socket_address)
                )
                for _ in range(250 - is_zmq):
                    client()

        for count in counts:
            while done < count:
                with ThreadPoolExecutor(CLIENTS) as threads:
                    list(threads.map(visit, range(CLIENTS)))
                done = gateway.metric("elkhorn_requests_total", outcome="ok")
            yield gateway.memory() / (1 << 20)


def print_memory(folder: Path) -> None:
    counts = (1_000, 10_000, 50_000, 100_000)
    print("| Resident MiB after | " + " | ".join(f"{count:,}" for count in counts) + " |")
    print("| --- |" + " ---: |" * len(counts))
    for title, route in (("ZeroMQ requests", "zmq"), ("HTTP requests", "http")):
        sizes = " | ".join(f"{size:.1f}" for size in resident_mib(folder, route, counts))
        print(f"| {title} | {sizes} |")


def main() -> None:
    tables = {"routes": print_routes, "peer": print_peer, "memory": print_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        write_models(Path(folder))
        for name in [only] if only else tables:
            tables[name](Path(folder))
            print(flush=True)


if __name__ == "__main__":
    main()
