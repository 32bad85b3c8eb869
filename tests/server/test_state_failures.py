"""After a failure, a sequence goes on from what its caller was given, or says that it is lost."""

import numpy as np
import pytest

import elkhorn
from support.data import shared_file
from support.protocol import infer_request, refused
from support.served_state import Stream
from support.waiting import PATIENCE, wait_until

LOST = "state is lost"
FAILURES = {
    "wrong tensor": lambda _, **more: infer_request("lstm", {"x": np.zeros(1, np.uint8)}, **more),
    "wrong parameter": lambda lstm, **more: lstm.request(elkhorn_guard=256, **more),
    "expired": lambda lstm, **more: lstm.request(timeout=1, **more),
}
on_each_failure = pytest.mark.parametrize("failing", FAILURES.values(), ids=list(FAILURES))


@pytest.fixture
def serve_slowly(serve, lstm):
    def start(seconds):
        compiled = shared_file("models/keras_lstm_mnist_ptq_edgetpu.tflite")
        models = ["--model", f"lstm={compiled}", "--twin", f"lstm={lstm.path}"]
        env = {"ELKHORN_SIM_COMPUTE_US": str(int(seconds * 1e6))}
        return serve(models=models, device="sim", env=env)

    return start


@on_each_failure
def test_a_caller_that_waits_for_each_reply_goes_on(serve_lstm, connect, lstm, failing):
    connection = connect(serve_lstm("--max-client-pending", 1))
    stream = Stream(connection)
    assert lstm.outcome_of(stream.ask(lstm.request())) == 0
    assert stream.ask(failing(lstm, sequence_end=True)).error_message
    assert lstm.outcome_of(stream.ask(lstm.request())) == 1
    stream.close()

    assert lstm.step(connection, sequence_id=7, sequence_start=True) == 0
    assert connection.submit(failing(lstm, sequence_id=7)).exception()
    assert lstm.step(connection, sequence_id=7) == 1
    assert connection.submit(failing(lstm, sequence_id=7)).exception()
    assert lstm.step(connection, sequence_id=7, sequence_start=True) == 0


@on_each_failure
def test_requests_sent_ahead_of_a_failure_fail_too(serve_slowly, connect, lstm, failing):
    requests = [lstm.request(), failing(lstm), lstm.request(), lstm.request(sequence_end=True)]
    requests += [lstm.request(), lstm.request(sequence_start=True), lstm.request()]
    outcomes = [lstm.outcome_of(reply) for reply in connect(serve_slowly(0.5)).stream(requests)]
    assert [LOST in error for error in outcomes[1:5]] == [False, True, True, True]
    assert [outcomes[0], *outcomes[5:]] == [0, 0, 1]


def test_a_failure_spares_the_streams_other_sequences(serve_slowly, connect, lstm):
    requests = [lstm.request(sequence_id=each, sequence_start=True) for each in (1, 2)]
    requests += [FAILURES["expired"](lstm, sequence_id=1)]
    requests += [lstm.request(sequence_id=each) for each in (1, 2)]
    outcomes = [lstm.outcome_of(reply) for reply in connect(serve_slowly(0.3)).stream(requests)]
    assert (LOST in outcomes[3], outcomes[4]) == (True, 1)


@on_each_failure
def test_a_failed_start_never_continues_the_old_state(serve_lstm, connect, lstm, failing):
    stream = Stream(connect(serve_lstm()))
    assert lstm.outcome_of(stream.ask(lstm.request())) == 0
    assert stream.ask(failing(lstm, sequence_start=True)).error_message
    assert "its first request failed" in stream.ask(lstm.request()).error_message
    assert lstm.outcome_of(stream.ask(lstm.request(sequence_start=True))) == 0
    stream.close()


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_a_reply_that_was_never_delivered_loses_the_sequence(serve_lstm, connect, lstm, ending):
    # The id comes back in the reply, which then does not fit in the window until it is read.
    small_window = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    connection = connect(serve_lstm(), None, small_window)
    assert lstm.step(connection, sequence_id=7, sequence_start=True) == 0
    unread = connection.method("ModelInfer", "unary_stream")(
        lstm.request(id="x" * 4096, sequence_id=7), timeout=2 if ending == "expired" else PATIENCE
    )
    wait_until(lambda: connection.call("GetStatistics").succeeded == 2)
    if ending == "cancelled":
        unread.cancel()
    wait_until(unread.done)
    with refused("FAILED_PRECONDITION", "may not have reached"):
        lstm.step(connection, sequence_id=7)
    assert lstm.step(connection, sequence_id=7, sequence_start=True) == 0


def test_a_reply_that_leaves_just_before_its_deadline_is_not_relied_on(serve_slowly, connect, lstm):
    connection = connect(serve_slowly(1))
    connection.infer(infer_request("lstm", {}, sequence_id=7, sequence_start=True))
    late = connection.submit(lstm.request(sequence_id=7), timeout=1.24).exception()
    following = connection.submit(lstm.request(sequence_id=7))
    if late and not following.exception():  # on a busy machine, it expires before it has run
        assert lstm.step_of(following.result()) == 0
    else:
        assert LOST in following.details()


def test_a_cancelled_call_leaves_the_state_as_it_was(serve_slowly, connect, lstm):
    connection = connect(serve_slowly(1))
    connection.infer(infer_request("lstm", {}, sequence_id=7, sequence_start=True))
    call = connection.submit(lstm.request(sequence_id=7))
    wait_until(lambda: connection.call("GetStatistics").active)
    call.cancel()
    wait_until(lambda: not connection.call("GetStatistics").active)
    following = connection.submit(lstm.request(sequence_id=7))
    assert (
        LOST in following.details()
        if following.exception()
        else lstm.step_of(following.result()) == 0
    )


def test_a_call_that_grpc_repeats_does_not_run_twice(serve_lstm, connect, lstm):
    # With its own retries on, gRPC would take this header out of a first attempt.
    connection = connect(serve_lstm(), None, [("grpc.enable_retries", 0)])
    assert lstm.step(connection, sequence_id=7, sequence_start=True) == 0
    with refused("FAILED_PRECONDITION", "retried"):
        lstm.step(connection, [("grpc-previous-rpc-attempts", "1")], sequence_id=7)


def test_a_unary_request_that_was_overtaken_loses_the_sequence(serve_lstm, connect, lstm):
    connection = connect(serve_lstm())
    assert lstm.step(connection, sequence_id=7, sequence_start=True) == 0

    def overtaken():
        connection.call("ServerLive")  # so the server has seen this call begin
        lstm.step(connection, sequence_id=7)
        yield lstm.request(sequence_id=7)

    with refused("FAILED_PRECONDITION", "overtook"):
        connection.method("ModelInfer", "stream_unary")(overtaken(), timeout=PATIENCE)


def test_the_remote_device_goes_on_after_a_timeout(serve_slowly, lstm):
    with elkhorn.open(f"grpc://{serve_slowly(0.5).address}") as device:
        package, (image,) = device.load(name="lstm"), lstm.inputs.values()
        for answer in lstm.answers[:2]:
            with pytest.raises(elkhorn.DeadlineExceededError):
                package.run(image, timeout=0.05)
            assert package.run(image)[0].tobytes() == answer
