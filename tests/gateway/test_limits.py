"""Each limit gives a refusal that names it, and no client's load or stalling stops another."""

import http.client
import json
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import zmq

from support.detectors import assert_rows, colour_detector, frame
from support.gateway import Frigate, ask, connected, encoded
from support.open_models import loop
from support.tflite_writer import Model
from support.vision_models import flat
from support.waiting import PATIENCE, wait_until

RED = (255, 0, 0)
PICTURE = encoded(flat(RED))
MIB = 1 << 20


@pytest.fixture(scope="module")
def gateway(on_cpu):
    limits = (
        "--max-body-mib 4 --max-memory-mib 4 --max-pixels 2000000 --max-connections 20 "
        "--max-uploads 2 --max-upload-mib 1 --max-run-seconds 3 --allow-upload"
    )
    with on_cpu(*limits.split()) as gateway:
        yield gateway


def begin_post(gateway, length, sent=b""):
    raw = socket.create_connection(gateway.socket_address, PATIENCE)
    raw.sendall(b"POST /v1/run HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % length)
    raw.sendall(sent)
    return raw


def read_reply(raw):
    reply = http.client.HTTPResponse(raw)
    reply.begin()
    return reply.status, json.load(reply)


def is_closed(raw):
    with suppress(ConnectionResetError):
        return raw.recv(1) == b""
    return True


def assert_refused(reply, status, option):
    assert reply.status_code == status and option in reply.json()["error"], reply.text


def test_a_body_that_is_said_to_be_too_large_is_refused_unread(gateway):
    with begin_post(gateway, 1 << 40) as raw:
        status, reply = read_reply(raw)
    assert status == 413 and "--max-body-mib" in reply["error"]


def test_a_client_that_sends_too_much_before_it_reads_still_hears_why(gateway):
    assert_refused(gateway.detect(bytes(20 * MIB)), 413, "--max-body-mib")
    assert_refused(gateway.post("/v1/run", data=iter([bytes(MIB)] * 20)), 413, "--max-body-mib")
    assert gateway.post("/v1/run", data=PICTURE.ljust(4 * MIB, b"\0")).status_code == 200


@pytest.mark.parametrize("header", [b"P6 2000 1001 255 ", b"P6 90000 90000 255 "])
def test_too_many_pixels_are_refused_by_the_header_alone(gateway, header):
    assert_refused(gateway.detect(header), 413, "--max-pixels")


def test_the_largest_pictures_take_turns(gateway):
    largest = encoded(flat(RED, 1000, 2000))
    with ThreadPoolExecutor(4) as threads:
        assert [r.json()["count"] for r in threads.map(gateway.detect, [largest] * 4)] == [1] * 4


def test_a_frame_with_too_many_pixels_is_refused(gateway):
    with Frigate(gateway.endpoint, colour_detector()) as frigate:
        header = {"shape": [1, 2000, 1001, 1], "dtype": "uint8"}
        assert b"--max-pixels" in ask(frigate.socket, header, bytes(2000 * 1001))[0]


def test_stalled_uploads_that_fill_the_memory_leave_room_for_small_pictures(gateway):
    large = PICTURE.ljust(2 * MIB, b"\0")
    with ExitStack() as stack:

        def is_full_after_one_more():
            stack.enter_context(begin_post(gateway, 4 * MIB, bytes(2 * MIB)))
            return "--max-memory-mib" in gateway.detect(large).text

        wait_until(is_full_after_one_more)
        assert gateway.detect(PICTURE).status_code == 200
    wait_until(lambda: gateway.detect(large).status_code == 200)


def test_stalled_connections_make_way_for_new_ones(gateway):
    with ExitStack() as stack:
        stalled = [stack.enter_context(begin_post(gateway, 100, b"slow")) for _ in range(30)]
        assert gateway.detect(PICTURE).status_code == 200
        wait_until(lambda: len(select.select(stalled, [], [], 0)[0]) >= 10, "ten to be closed")


def test_a_running_request_outlasts_newer_connections_that_are_silent(on_sim):
    with on_sim("--max-connections", 4) as gateway, ExitStack() as stack:
        gateway.control("sim.compute = 1")
        running = stack.enter_context(begin_post(gateway, len(PICTURE), PICTURE))
        wait_until(lambda: gateway.metric("elkhorn_pending_requests") == 1)
        for _ in range(8):
            stack.enter_context(socket.create_connection(gateway.socket_address))
        assert read_reply(running)[0] == 200


def test_a_silent_or_stalled_client_is_dropped_in_the_end(on_cpu):
    with (
        on_cpu("--idle-seconds", 0.2, "--max-run-seconds", 1) as gateway,
        socket.create_connection(gateway.socket_address, PATIENCE) as silent,
        begin_post(gateway, 100, b"slow") as stalled,
    ):
        assert is_closed(silent) and is_closed(stalled)


def test_an_upload_that_is_too_large_is_refused(gateway):
    with Frigate(gateway.endpoint, colour_detector() + bytes(MIB)) as frigate:
        assert not frigate.is_ready and "--max-upload-mib" in frigate.refusal


def test_only_a_model_that_no_detector_uses_makes_way_for_another(gateway):
    def detector(number):
        return Frigate(gateway.endpoint, colour_detector(number), f"m{number}")

    with detector(1) as first:
        with detector(2) as second, detector(3) as third:
            assert_rows(second.detect(frame(RED)), RED, 2)
            assert not third.is_ready and "--max-uploads" in third.refusal
        wait_until(lambda: not gateway.get("/page/status").json()["models"][2]["detectors"])
        with detector(3) as third:
            assert_rows(third.detect(frame(RED)), RED, 3)
        assert_rows(first.detect(frame(RED)), RED, 1)
    assert {each.labels.get("model") for each in gateway.samples()} >= {"m1", "m3"}
    assert "m2" not in gateway.get("/metrics").text


def test_an_upload_that_never_ends_is_refused(on_sim):
    model = Model()
    model.input((1, 8, 8, 3), "uint8")
    start = model.constant(np.zeros((1, 4), np.float32))
    endless = model.build(loop(model, model.constant([-1]), [start], [(1, 4)], lambda _, x: x))
    with on_sim("--allow-upload", "--max-run-seconds", 1) as gateway:
        with Frigate(gateway.endpoint, endless) as frigate:
            assert not frigate.is_ready and "--max-run-seconds" in frigate.refusal
        assert gateway.detect(PICTURE).status_code == 200


def test_waiting_requests_are_limited_on_each_route_apart(on_sim, files):
    compiled = (files / "colours_edgetpu.tflite").read_bytes()
    with on_sim("--max-pending", 4) as gateway, ExitStack() as stack:
        detectors = [stack.enter_context(Frigate(gateway.endpoint, compiled)) for _ in range(5)]
        gateway.control("sim.inject('spin')")
        posts = [stack.enter_context(begin_post(gateway, len(PICTURE), PICTURE)) for _ in range(4)]
        wait_until(lambda: gateway.metric("elkhorn_pending_requests", route="http") == 4)
        assert_refused(gateway.detect(PICTURE), 503, "--max-pending")
        for detector in detectors[:4]:
            detector.send(frame(RED))
        wait_until(lambda: gateway.metric("elkhorn_pending_requests", route="zmq") == 4)
        detectors[4].send(frame(RED))
        assert b"--max-pending" in detectors[4].socket.recv()
        assert sorted(read_reply(each)[0] for each in posts)[::3] == [200, 500]
        assert_rows(detectors[3].receive(), RED)


def test_one_connection_cannot_take_every_place(on_sim):
    handshake = json.dumps({"model_request": True, "model_name": "colours"}).encode()
    header = json.dumps({"shape": [1, 32, 32, 3], "dtype": "uint8"}).encode()
    with on_sim("--max-pending", 8) as gateway, connected(gateway.endpoint, zmq.DEALER) as greedy:
        greedy.send_multipart([b"", handshake])
        greedy.recv_multipart()
        gateway.control("sim.compute = 0.3")
        for _ in range(10):
            greedy.send_multipart([b"", header, frame(RED).tobytes()])
        assert b"a quarter" in greedy.recv_multipart()[1]
        with Frigate(gateway.endpoint, None, "colours") as frigate:
            assert_rows(frigate.detect(frame(RED)), RED)


def test_the_work_of_clients_that_gave_up_is_dropped(on_sim):
    with on_sim() as gateway:
        gateway.control("sim.compute = 0.5")
        with ExitStack() as stack:
            for _ in range(10):
                stack.enter_context(begin_post(gateway, len(PICTURE), PICTURE))
            for _ in range(10):
                stack.enter_context(Frigate(gateway.endpoint, None, "colours")).send(frame(RED))
            wait_until(lambda: gateway.metric("elkhorn_pending_requests") >= 18)
        wait_until(lambda: gateway.metric("elkhorn_pending_requests") == 0)
        for route in ("http", "zmq"):
            assert gateway.metric("elkhorn_requests_total", route=route, outcome="cancelled") >= 8
        assert gateway.get("/page/status").json()["devices"][0]["succeeded"] < 12
        wait_until(lambda: gateway.logged("request_timeout_ms"))


def test_a_flood_of_refusals_does_not_flood_the_log(on_cpu):
    with on_cpu() as gateway:
        for number in range(100):
            gateway.get(f"/absent/{number}")
        assert gateway.metric("elkhorn_refusals_total", reason="not_found") == 100
        gateway.stop()
        assert gateway.logged("more such lines are left out")
        assert gateway.logged("no route") < 100
