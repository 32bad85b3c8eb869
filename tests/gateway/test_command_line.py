"""The gateway starts only as its options safely allow, and says why when it does not."""

import socket
import subprocess
import sys

import pytest

from elkhorn.cli import _gateway, _parser, main
from support.gateway import Gateway, connected
from support.server import clean_environment
from support.waiting import PATIENCE

MODEL = "--model colours.tflite"


@pytest.fixture(autouse=True)
def _in_the_models_folder(files, monkeypatch):
    monkeypatch.chdir(files)
    monkeypatch.delenv("ELKHORN_TOKEN", raising=False)


@pytest.mark.parametrize(
    ("line", "token", "reason"),
    [
        (f"{MODEL} --http 0.0.0.0:0", None, "give a key"),
        (f"{MODEL} --http 127.0.0.1:0 --http [::]:0", None, "give a key"),
        (f"{MODEL} --zmq tcp://*:0", None, "--allow-anyone"),
        (f"{MODEL} --zmq tcp://0.0.0.0:0", "key", "no key covers ZeroMQ"),
        (f"{MODEL} --http 0.0.0.0:0", " ", "must be one line"),
        (f"{MODEL} --http 5000", None, "not HOST:PORT"),
        (f"{MODEL} --http 127.0.0.1:65536", None, "not HOST:PORT"),
        (f"{MODEL} --zmq 127.0.0.1:5555", None, "not tcp://HOST:PORT or ipc://PATH"),
        (f"{MODEL} {MODEL}", None, "two models are named 'colours'"),
        (f"{MODEL} --labels colors=colours.txt", None, "is for no --model"),
        (f"{MODEL} --labels a.txt --labels colours=b.txt", None, "given twice"),
        (f"{MODEL} --threshold high", None, "wrong number"),
        ("--model list=colours.tflite", None, "cannot be named 'list'"),
        ("--zmq tcp://127.0.0.1:0", None, "nothing to serve"),
    ],
)
def test_a_wrong_command_line_is_refused_before_anything_listens(
    line, token, reason, monkeypatch, capsys
):
    monkeypatch.setattr("elkhorn.gateway._server.serve", None)
    if token:
        monkeypatch.setenv("ELKHORN_TOKEN", token)
    assert main(["gateway", *line.split()]) == 2
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "has_key", "http", "zmq"),
    [
        ("", False, ["127.0.0.1:32168"], []),
        ("--zmq ipc:///tmp/a", False, [], ["/tmp/a"]),
        ("--http http://localhost:80/", False, ["127.0.0.1:80"], []),
        ("--http [::]:80", True, ["[::]:80"], []),
        ("--http *:80 --zmq tcp://*:* --allow-anyone", False, ["0.0.0.0:80"], ["0.0.0.0:0"]),
    ],
)
def test_which_addresses_are_used(line, has_key, http, zmq):
    arguments = _parser(["gateway"]).parse_args(["gateway", *line.split()])
    chosen = _gateway._read_addresses(arguments, has_key)
    assert [list(map(str, each)) for each in chosen] == [http, zmq]


def errors_of(line, prelude="pass", status=1):
    program = f"import sys; {prelude}; from elkhorn.cli import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", program, "gateway", "--device", "cpu", *line.split()],
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
        env=clean_environment(),
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_a_missing_library_names_the_extra():
    assert "elkhorn[gateway]" in errors_of(MODEL, "sys.modules['zmq'] = None")


@pytest.mark.parametrize(
    ("line", "reason"),
    [("--model a=colours_edgetpu.tflite", "Edge TPU"), ("--model a=absent.tflite", "No such file")],
)
def test_a_model_that_cannot_be_served_is_named(line, reason):
    message = errors_of(f"--http 127.0.0.1:0 {line}")
    assert "the model 'a'" in message and reason in message


def test_a_start_that_fails_leaves_frigates_handshake_for_the_next(tmp_path):
    endpoint = f"ipc://{tmp_path}/zmq"
    with connected(endpoint) as frigate:
        frigate.send_json({"model_request": True, "model_name": "colours"})
        errors_of(f"{MODEL} --model absent.tflite --zmq {endpoint}")
        assert not (tmp_path / "zmq").exists()
        with Gateway(*MODEL.split(), zmq=endpoint):
            assert frigate.recv_json()["model_loaded"]


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_while_the_device_opens_is_a_clean_stop(name):
    prelude = "import elkhorn, signal; elkhorn.open = lambda *_, **__: "
    prelude += f"signal.raise_signal(signal.{name})"
    assert errors_of(f"{MODEL} --http 127.0.0.1:0", prelude, status=0) == ""


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"on {address}: Address already in use" in errors_of(f"{MODEL} --http {address}")
        assert f"{address}: Address already in use" in errors_of(f"{MODEL} --zmq tcp://{address}")


def test_a_socket_replaces_neither_a_file_nor_another_gateway(tmp_path):
    (tmp_path / "notes").write_text("keep me")
    assert "a file of that name exists" in errors_of(f"{MODEL} --zmq ipc://{tmp_path}/notes")
    assert (tmp_path / "notes").read_text() == "keep me"
    with Gateway(*MODEL.split(), zmq=f"ipc://{tmp_path}/zmq"):
        assert "another program" in errors_of(f"{MODEL} --zmq ipc://{tmp_path}/zmq")
