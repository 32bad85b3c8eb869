"""The gateway outlives its device's faults and its server's restart, reports them, and drains."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from support.detectors import assert_rows, colour_detector, frame
from support.dwn1_writer import compile_twin
from support.gateway import Frigate, Gateway, encoded
from support.server import Server
from support.vision_models import flat
from support.waiting import PATIENCE, wait_until

RED = (255, 0, 0)
PICTURE = encoded(flat(RED))


def finds_red(gateway):
    return [each["label"] for each in gateway.detect(PICTURE).json().get("predictions", [])] == [
        "red"
    ]


def test_a_fault_costs_one_request_and_shows_in_the_metrics(on_sim):
    with on_sim() as gateway, Frigate(gateway.endpoint, None, "colours") as frigate:
        gateway.control("sim.temperature = 61.5; sim.inject('stall')")
        assert not frigate.detect(frame(RED)).any()
        assert_rows(frigate.detect(frame(RED)), RED)
        gateway.control("sim.inject('fatal')")
        failed = gateway.detect(PICTURE)
        assert (failed.status_code, failed.json()["success"]) == (500, False)
        assert finds_red(gateway) and finds_red(gateway)
        wait_until(lambda: gateway.logged("a frame for 'colours' got no detections: .*stalled"))

        samples = gateway.samples()
        assert all(each.name.startswith("elkhorn_") for each in samples)
        outcomes = {
            tuple(each.labels[key] for key in ("device", "model", "route", "outcome")): each.value
            for each in samples
            if each.name == "elkhorn_requests_total"
        }
        assert outcomes == {
            ("sim:0", "colours", "zmq", "failed"): 1,
            ("sim:0", "colours", "zmq", "ok"): 1,
            ("sim:0", "colours", "http", "failed"): 1,
            ("sim:0", "colours", "http", "ok"): 2,
        }
        assert gateway.metric("elkhorn_request_duration_seconds_bucket", le="+Inf") == 3
        assert gateway.metric("elkhorn_device_resets_total", device="sim:0") == 2
        assert gateway.metric("elkhorn_device_healthy", device="sim:0") == 1
        temperature = "elkhorn_device_temperature_celsius"
        wait_until(lambda: gateway.metric(temperature) == pytest.approx(61.5, abs=0.5))


def test_an_unplugged_device_is_alive_but_not_ready_until_it_returns(on_sim, files):
    compiled = compile_twin(colour_detector(4))
    (files / "late_edgetpu.tflite").write_bytes(compiled)
    (files / "late.tflite").write_bytes(colour_detector(4))
    with on_sim("--allow-upload") as gateway:
        gateway.control("sim.inject('unplug')")
        assert gateway.detect(PICTURE).status_code == 500
        assert [gateway.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert gateway.metric("elkhorn_device_healthy") == 0
        # Frigate starts now. If this handshake failed, it would never try again.
        with Frigate(gateway.endpoint, compiled, timeout=0.2) as frigate:
            assert frigate.is_ready and frigate.detect(frame(RED)) is None
            gateway.control("sim.replug()")
            wait_until(lambda: gateway.get("/readyz").ok)
            wait_until(lambda: frigate.detect(frame(RED)) is not None)
            frigate.timeout = PATIENCE
            assert_rows(frigate.detect(frame(RED)), RED, 4)
        assert finds_red(gateway)


def test_a_pool_goes_on_without_a_member(on_sim):
    with on_sim(device="pool:sim:0+sim:1") as gateway:
        for uri in ("sim:0", "sim:1"):
            gateway.control("sim.compute = 0.02", uri)
        gateway.control("sim.inject('unplug')")
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(finds_red, [gateway] * 20))
        health = {
            (each.labels["device"], each.labels["pool"]): each.value
            for each in gateway.samples()
            if each.name == "elkhorn_device_healthy"
        }
        pool = "pool:sim:0+sim:1"
        assert health == {(pool, ""): 1, ("sim:0", pool): 0, ("sim:1", pool): 1}
        assert gateway.get("/readyz").ok


def test_in_front_of_a_server_it_outlives_that_servers_restart(files, tmp_path):
    address = f"unix:{tmp_path}/grpc"
    served = ("--model", f"colours={files}/colours.tflite", "--allow-upload")
    arguments = ("--served", "colours", "--labels", files / "colours.txt", "--allow-upload")
    with (
        Server(*served, listen=address) as first,
        Gateway(*arguments, device=f"grpc://{address}") as gateway,
        Frigate(gateway.endpoint, colour_detector(4)) as frigate,
    ):
        assert finds_red(gateway)
        assert_rows(frigate.detect(frame(RED)), RED, 4)
        first.kill()
        assert gateway.detect(PICTURE).status_code == 500
        assert not frigate.detect(frame(RED)).any()
        assert gateway.get("/readyz").status_code == 503
        assert gateway.metric("elkhorn_device_healthy") == 0
        with Server(*served, listen=address):
            wait_until(lambda: gateway.get("/readyz").ok and finds_red(gateway))
            assert_rows(frigate.detect(frame(RED)), RED, 4)


def _is_refusing(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def test_sigterm_closes_the_port_and_finishes_what_was_accepted(on_sim):
    with (
        on_sim() as gateway,
        Frigate(gateway.endpoint, None, "colours") as frigate,
        ThreadPoolExecutor(3) as threads,
    ):
        gateway.control("sim.compute = 0.5")
        replies = [threads.submit(finds_red, gateway) for _ in range(3)]
        wait_until(lambda: gateway.metric("elkhorn_pending_requests") == 3)
        frigate.send(frame(RED))
        wait_until(lambda: gateway.metric("elkhorn_pending_requests") == 4)
        gateway.process.send_signal(signal.SIGTERM)
        wait_until(lambda: _is_refusing(gateway.socket_address))
        with Frigate(gateway.endpoint, b"any model") as starting:
            assert starting.is_ready  # It then negotiates with the next gateway.
        assert all(each.result() for each in replies)
        assert_rows(frigate.receive(), RED)
        assert gateway.process.wait(PATIENCE) == 0
        assert not gateway.logged("giving up")


@pytest.mark.parametrize("cut_short_by", ["the deadline", "a second signal"])
def test_a_drain_does_not_wait_for_ever(on_sim, cut_short_by):
    seconds = 0.1 if cut_short_by == "the deadline" else 1000
    with (
        on_sim("--drain-seconds", seconds) as gateway,
        socket.create_connection(gateway.socket_address) as stalled,
        ThreadPoolExecutor(1) as threads,
    ):
        stalled.sendall(b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        gateway.control("sim.compute = 2")
        reply = threads.submit(gateway.detect, PICTURE)
        wait_until(lambda: gateway.metric("elkhorn_pending_requests") == 1)
        gateway.process.send_signal(signal.SIGTERM)
        if cut_short_by == "a second signal":
            wait_until(lambda: gateway.logged("stopping"))
            gateway.process.send_signal(signal.SIGINT)
        assert gateway.process.wait(PATIENCE) == 0
        assert isinstance(reply.exception(), requests.ConnectionError)
