"""A stateful model's state belongs to one stream, or to one sequence of one client."""

import queue

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from support.data import shared_file
from support.protocol import infer_request, outputs_of, refused
from support.waiting import wait_until

LSTM = "models/keras_lstm_mnist_ptq.tflite"


class Lstm:
    """One input, and what LiteRT answers when it is given again and again."""

    def __init__(self):
        self.path = shared_file(LSTM)
        reference = Interpreter(
            str(self.path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
        )
        reference.allocate_tensors()
        (given,), (result,) = reference.get_input_details(), reference.get_output_details()
        image = np.random.default_rng(1).integers(0, 40, given["shape"]).astype(given["dtype"])
        self.inputs, self.answers = {given["name"]: image}, []
        for _ in range(3):
            reference.set_tensor(given["index"], image)
            reference.invoke()
            self.answers.append(reference.get_tensor(result["index"]).tobytes())
        assert len(set(self.answers)) == 3

    def request(self, **parameters):
        return infer_request("lstm", self.inputs, **parameters)

    def step_of(self, response):
        return self.answers.index(outputs_of(response)[0].tobytes())


@pytest.fixture(scope="module")
def lstm():
    return Lstm()


@pytest.fixture
def serve_lstm(serve, lstm):
    return lambda *options: serve("--model", f"lstm={lstm.path}", *options)


class Stream:
    def __init__(self, connection):
        self.requests = queue.SimpleQueue()
        self.replies = connection.stream(iter(self.requests.get, None))

    def ask(self, request):
        self.requests.put(request)
        return next(self.replies)

    def close(self):
        self.requests.put(None)
        assert list(self.replies) == []


def test_each_stream_has_its_own_state(serve_lstm, connect, lstm):
    connection = connect(serve_lstm())
    a, b = Stream(connection), Stream(connection)

    def steps(*streams):
        return [lstm.step_of(stream.ask(lstm.request()).infer_response) for stream in streams]

    assert steps(a, a, b) == [0, 1, 0]
    reset = b.ask(infer_request("lstm", {}, sequence_start=True))
    assert (reset.error_message, len(reset.infer_response.outputs)) == ("", 0)
    assert "got 0" in a.ask(infer_request("lstm", {})).error_message
    assert steps(b, a, b) == [0, 2, 1]
    a.close()
    b.close()


def test_requests_sent_ahead_keep_their_order(serve_lstm, connect, lstm):
    requests = [lstm.request(sequence_start=i % 3 == 0, elkhorn_priority=i) for i in range(30)]
    replies = connect(serve_lstm()).stream(requests)
    assert [lstm.step_of(reply.infer_response) for reply in replies] == [0, 1, 2] * 10


def test_a_sequence_belongs_to_its_client(serve_lstm, connect, lstm):
    server = serve_lstm()
    owner, other = connect(server), connect(server)

    def step(connection, **parameters):
        return lstm.step_of(connection.submit(lstm.request(**parameters)).result())

    with refused("INVALID_ARGUMENT", "use a stream, or give a sequence_id"):
        step(owner)
    assert step(owner, sequence_id=7, sequence_start=True) == 0
    with refused("INVALID_ARGUMENT", "no sequence '7'"):
        step(other, sequence_id=7)
    assert step(other, sequence_id=7, sequence_start=True, sequence_end=True) == 0
    assert step(owner, sequence_id="x", sequence_start=True) == 0
    assert step(owner, sequence_id=7) == 1
    assert step(owner, sequence_id=7, sequence_end=True) == 2
    with refused("INVALID_ARGUMENT", "no sequence '7'"):
        step(owner, sequence_id=7)


def test_a_stateful_model_takes_no_batches(serve_lstm, connect_triton):
    config = connect_triton(serve_lstm()).get_model_config("lstm").config
    assert (config.max_batch_size, config.HasField("sequence_batching")) == (0, True)


def test_states_are_limited_and_end_with_their_stream(serve_lstm, connect, lstm):
    server = serve_lstm("--max-states", 4)
    greedy = connect(server)
    first, second = Stream(greedy), Stream(greedy)
    assert not first.ask(lstm.request()).error_message
    assert "--max-states" in second.ask(lstm.request()).error_message
    assert not next(connect(server).stream([lstm.request()])).error_message
    first.replies.cancel()
    first.requests.put(None)
    wait_until(lambda: not second.ask(lstm.request()).error_message, "the state to be freed")
    second.close()


def test_an_idle_sequence_expires(serve_lstm, connect, lstm):
    connection = connect(serve_lstm("--max-states", 1, "--idle-seconds", 1))
    connection.infer(lstm.request(sequence_id=1, sequence_start=True))
    another = lstm.request(sequence_id=2, sequence_start=True)
    wait_until(lambda: connection.submit(another).exception() is None, "room for a state")
    with refused("INVALID_ARGUMENT", "ended or expired"):
        connection.infer(lstm.request(sequence_id=1))
