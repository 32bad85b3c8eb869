"""Priorities, deadlines, cancellation, fairness and shutdown, on a slow simulator."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.data import shared_file
from support.protocol import infer_request, methods, refused
from support.waiting import PATIENCE, wait_until

ELK_QUEUE_FULL = 12
CHANNELS = {"input1": 3, "inputs/rnn1": 1, "inputs/rnn2": 2}

# Makes the call in its arguments twenty times, and waits to be killed.
DOOMED_CLIENT = """
import sys, grpc
address, path, request = sys.argv[1:]
channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
calls = [channel.unary_unary(path).future(bytes.fromhex(request)) for _ in range(10)]
stream = channel.stream_stream(path.replace("ModelInfer", "ModelStreamInfer"))
calls.append(stream(iter([bytes.fromhex(request)] * 10)))
sys.stdin.read()
"""


def request(items=1, **parameters):
    inputs = {name: np.zeros((items, 8, 8, size), np.uint8) for name, size in CHANNELS.items()}
    return infer_request("slow", inputs, **parameters)


def long_request():
    """A minute of work that nothing is urgent enough to interrupt. A test cancels it."""
    return request(2000, elkhorn_priority=2**31 - 1)


@pytest.fixture
def serve_slowly(serve):
    def start(*options, item_ms=30):
        models = [
            *("--model", f"slow={shared_file('models/split_concat_edgetpu.tflite')}"),
            *("--twin", f"slow={shared_file('models/split_concat.tflite')}"),
        ]
        env = {"ELKHORN_SIM_COMPUTE_US": str(item_ms * 1000)}
        return serve("--max-batch", 2000, *options, models=models, device="sim", env=env)

    return start


def pending(connection):
    statistics = connection.call("GetStatistics")
    return statistics.queued + statistics.active


class Jam:
    """Fills the device, so that what is submitted meanwhile stays in the queue."""

    def __init__(self, connection):
        self.connection, self.calls = connection, []
        while not self.calls or connection.call("GetStatistics").queued == 0:
            self.calls.append(self.enqueue(connection, long_request()))
        self.calls.pop().cancel()
        wait_until(lambda: pending(connection) == len(self.calls))

    def enqueue(self, connection, message, **options):
        before = pending(self.connection)
        call = connection.submit(message, **options)
        wait_until(lambda: pending(self.connection) > before)
        return call

    def release(self):
        for call in self.calls:
            call.cancel()

    def order_of(self, submissions):
        """Queues (connection, request) pairs, and returns the ids in the order that they ran."""
        calls = []
        for connection, message, *metadata in submissions:
            calls.append(self.enqueue(connection, message, metadata=metadata))
        order = []
        for call in calls:
            call.add_done_callback(lambda done: order.append(done.result().id))
        self.release()
        wait_until(lambda: len(order) == len(calls))
        return order


def test_priorities_reach_the_scheduler(serve_slowly, connect):
    server = serve_slowly()
    client = connect(server)
    wanted = {
        "native 200": {"elkhorn_priority": 200, "priority": 500},
        "triton 1": {"priority": 1},
        "triton 2": {"priority": 2},
        "default": {"priority": 0},
        "native -1": {"elkhorn_priority": -1},
    }
    submissions = [(client, request(id=name, **wanted[name])) for name in reversed(wanted)]
    assert Jam(connect(server)).order_of(submissions) == list(wanted)


def test_the_operator_can_cap_priority(serve_slowly, connect):
    server = serve_slowly("--max-priority", 5)
    client = connect(server)
    submissions = [(client, request(id=str(n), elkhorn_priority=n)) for n in (4, 5, 900, 6)]
    assert Jam(connect(server)).order_of(submissions) == ["5", "900", "6", "4"]


def test_clients_take_turns(serve_slowly, connect):
    server = serve_slowly()
    shared = connect(server)
    submissions = [(shared, request(id=name), ("elkhorn-client", name)) for name in "aaabbb"]
    assert "".join(Jam(connect(server)).order_of(submissions)) == "ababab"


@pytest.mark.parametrize("transport", ["tcp", "unix"])
def test_each_connection_has_a_share_of_the_queue(serve_slowly, connect, tmp_path, transport):
    server = serve_slowly("--max-pending", 8, "--listen", f"unix:{tmp_path}/socket")
    if transport == "unix":
        server.address = f"unix:{tmp_path}/socket"
    calls = []
    for count in 2, 4, 6, 8:
        client = connect(server)
        calls += [client.submit(long_request()) for _ in range(2)]
        wait_until(lambda client=client, count=count: pending(client) == count)
        with refused("RESOURCE_EXHAUSTED") as refusal:
            client.infer(request())
        assert refusal.elk_status == str(ELK_QUEUE_FULL)
    with refused("RESOURCE_EXHAUSTED"):
        connect(server).infer(request())
    for call in calls:
        call.cancel()


def test_a_flood_causes_no_error_for_two_cameras(serve_slowly, connect):
    server = serve_slowly(item_ms=20)

    def camera():
        connection, start = connect(server), time.monotonic()
        for frame in range(15):
            time.sleep(max(0, start + frame / 10 - time.monotonic()))
            # Behind the flooder's 64 requests, a frame would need 1.3 s.
            connection.infer(request(timeout=1_000_000))

    flooder, message, refusals = connect(server), request().SerializeToString(), 0
    calls = [flooder.submit(message) for _ in range(100)]
    with ThreadPoolExecutor() as pool:
        cameras = [pool.submit(camera) for _ in range(2)]
        while not all(each.done() for each in cameras):
            for index, call in enumerate(calls):
                if call.done():
                    refusals += call.code().name == "RESOURCE_EXHAUSTED"
                    calls[index] = flooder.submit(message)
            time.sleep(0.01)
    assert [each.exception() for each in cameras] == [None, None]
    assert refusals > 0
    for call in calls:
        call.cancel()


def test_expired_work_is_dropped(serve_slowly, connect):
    server = serve_slowly()
    client, jam = connect(server), Jam(connect(server))
    with refused("DEADLINE_EXCEEDED"):
        client.infer(request(timeout=1000))
    assert client.call("GetStatistics").expired == 1
    calls = [client.submit(request(), timeout=0.01 * (1 + i)) for i in range(30)]
    assert {call.code().name for call in calls} == {"DEADLINE_EXCEEDED"}
    wait_until(lambda: pending(client) == len(jam.calls))
    jam.release()
    client.infer(request())
    assert client.call("GetStatistics").succeeded == 1


def test_cancelling_touches_no_other_client(serve_slowly, connect):
    server = serve_slowly()
    leaving, staying, jam = connect(server), connect(server), Jam(connect(server))
    dropped = [jam.enqueue(leaving, request()) for _ in range(3)]
    kept = jam.enqueue(staying, request())
    dropped[0].cancel()
    wait_until(lambda: pending(staying) == len(jam.calls) + 3)
    leaving.channel.close()
    wait_until(lambda: pending(staying) == len(jam.calls) + 1)
    jam.release()
    assert kept.exception() is None
    assert staying.call("GetStatistics").succeeded == 1


def test_a_killed_clients_work_is_dropped(serve_slowly, connect):
    server = serve_slowly()
    observer = connect(server)
    arguments = server.address, methods()["ModelInfer"][0], request(100).SerializeToString().hex()
    with subprocess.Popen(
        [sys.executable, "-c", DOOMED_CLIENT, *arguments], stdin=subprocess.PIPE
    ) as client:
        wait_until(lambda: pending(observer) >= 15)
        client.kill()
    wait_until(lambda: pending(observer) == 0)
    assert observer.call("GetStatistics").cancelled >= 12
    observer.infer(request())


def test_shutdown_finishes_the_work_that_was_accepted(serve_slowly, connect):
    server = serve_slowly()
    client, jam = connect(server), Jam(connect(server))
    watch = client.watch()
    assert next(watch).status == 1
    calls = [jam.enqueue(client, request()) for _ in range(10)]
    stream = client.stream([request()] * 100)
    wait_until(lambda: pending(client) == len(jam.calls) + 10 + 16)

    server.process.terminate()
    assert next(watch).status == 2
    with refused("UNAVAILABLE"):
        connect(server).call("ServerLive")
    jam.release()
    assert [call.exception() for call in calls] == [None] * 10
    replies = []
    with refused("UNAVAILABLE", "shutting down"):
        replies.extend(reply.error_message for reply in stream)
    assert replies == [""] * 16
    assert server.process.wait(PATIENCE) == 0, server.log


def test_shutdown_under_load_loses_nothing_silently(serve_slowly, connect):
    server = serve_slowly(item_ms=1)

    def hammer():
        connection, answered = connect(server), 0
        while (code := connection.submit(request()).code().name) == "OK":
            answered += 1
        return answered, code

    with ThreadPoolExecutor(6) as pool:
        clients = [pool.submit(hammer) for _ in range(6)]
        observer = connect(server)
        wait_until(lambda: observer.call("GetStatistics").succeeded > 100)
        server.stop()
    assert sum(client.result()[0] for client in clients) > 100
    assert {client.result()[1] for client in clients} <= {"UNAVAILABLE", "CANCELLED"}


@pytest.mark.parametrize("drain_seconds", [0, 1000])
def test_the_drain_ends_at_its_limit_or_a_second_signal(serve_slowly, connect, drain_seconds):
    server = serve_slowly("--drain-seconds", drain_seconds)
    jam = Jam(connect(server))
    server.process.send_signal(signal.SIGINT)
    if drain_seconds:
        wait_until(lambda: "stopping" in server.log)
        server.process.terminate()
    assert server.process.wait(PATIENCE) == 0, server.log
    assert {call.code().name for call in jam.calls} == {"UNAVAILABLE"}
