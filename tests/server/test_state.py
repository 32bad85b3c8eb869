"""A stateful model's state belongs to one stream, or to one sequence of one client."""

import pytest

from support.protocol import infer_request, refused
from support.served_state import Stream
from support.waiting import wait_until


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
    step = lstm.step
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


def test_clients_with_many_states_leave_room_for_one_with_none(serve_lstm, connect, lstm):
    server = serve_lstm("--max-states", 16)
    starts = [lstm.request(sequence_id=number, sequence_start=True) for number in range(1, 5)]
    greedy = [connect(server) for _ in range(4)]
    started = [[not each.submit(start).exception() for start in starts] for each in greedy]
    assert [sum(row) for row in started] == [4, 4, 4, 2]
    assert lstm.step(connect(server), sequence_id=1, sequence_start=True) == 0


def test_a_stream_does_not_continue_anothers_sequence(serve_lstm, connect, lstm):
    connection = connect(serve_lstm())
    first, second = Stream(connection), Stream(connection)
    assert lstm.outcome_of(first.ask(lstm.request(sequence_id=7, sequence_start=True))) == 0
    assert "no sequence '7'" in second.ask(lstm.request(sequence_id=7)).error_message
    assert lstm.outcome_of(second.ask(lstm.request(sequence_id=7, sequence_start=True))) == 0
    assert lstm.outcome_of(first.ask(lstm.request(sequence_id=7))) == 1
    first.close()
    second.close()


def test_a_sequence_on_a_stream_stays_ended(serve_lstm, connect, lstm):
    flags = [{"sequence_start": True}, {"sequence_end": True}, {}, {"sequence_start": True}, {}]
    replies = connect(serve_lstm()).stream(lstm.request(sequence_id=7, **each) for each in flags)
    outcomes = [lstm.outcome_of(reply) for reply in replies]
    assert "no sequence '7'" in outcomes.pop(2)
    assert outcomes == [0, 1, 0, 1]


def test_two_clients_on_one_connection_never_share_a_sequence(serve_lstm, connect, lstm):
    """Channels of one process share their connection, so the server sees one client."""
    shared = connect(serve_lstm())
    assert lstm.step(shared, sequence_id=7, sequence_start=True) == 0
    for start in True, False, True, False:
        with refused("FAILED_PRECONDITION", "two clients"):
            lstm.step(shared, sequence_id=7, sequence_start=start)
    assert shared.infer(infer_request("lstm", {}, sequence_id=7, sequence_end=True)) == []
    assert lstm.step(shared, sequence_id=7, sequence_start=True) == 0
    assert lstm.step(shared, sequence_id=7) == 1


def test_two_clients_with_one_name_never_share_a_sequence(serve_lstm, connect, lstm):
    server, name = serve_lstm(), [("elkhorn-client", "camera")]
    a, b = connect(server), connect(server)
    assert lstm.step(a, name, sequence_id=7, sequence_start=True) == 0
    with refused("INVALID_ARGUMENT", "no sequence '7'"):
        lstm.step(b, name, sequence_id=7)
    assert lstm.step(b, name, sequence_id=7, sequence_start=True) == 0
    assert [lstm.step(each, name, sequence_id=7) for each in (a, b, a)] == [1, 1, 2]


def test_two_names_for_one_file_have_their_own_states(serve_lstm, connect, connect_triton, lstm):
    server = serve_lstm("--allow-upload")
    files = {"file:1/model.tflite": lstm.path.read_bytes()}
    connect_triton(server).load_model("alias", config="{}", files=files)
    connection = connect(server)
    replies = connection.stream(map(lstm.request, ["lstm", "alias", "lstm", "alias"]))
    assert [lstm.outcome_of(reply) for reply in replies] == [0, 0, 1, 1]

    names = ["lstm", connection.call("DescribeModel", model="lstm").id]
    assert [lstm.outcome_of(r) for r in connection.stream(map(lstm.request, names))] == [0, 1]


@pytest.mark.parametrize("sequence", [{}, {"sequence_id": 7}])
def test_a_sequence_does_not_follow_its_name_to_another_file(
    serve, connect, connect_triton, lstm, sequence
):
    server = serve("--allow-upload")
    client, stream, file = connect_triton(server), Stream(connect(server)), lstm.path.read_bytes()

    def ask(**flags):
        return lstm.outcome_of(stream.ask(lstm.request(**sequence, **flags)))

    client.load_model("lstm", config="{}", files={"file:1/model.tflite": file})
    assert ask(sequence_start=True) == 0
    client.unload_model("lstm")
    client.load_model("lstm", config="{}", files={"file:1/model.tflite": file + b"other"})
    assert "another file" in ask()
    assert [ask(sequence_start=True), ask()] == [0, 1]
    stream.close()
