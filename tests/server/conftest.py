"""Servers for the tests. They are the build with AddressSanitizer, once `make test-c` has made it.

Every server must exit with status 0 when its test ends, so each test also checks for leaks.
$ELKHORN_TEST_INSTALLED_SERVER chooses the installed server instead, which may have another gRPC.
"""

import contextlib
import fcntl
import os
import subprocess

import pytest
import tritonclient.grpc as triton

from support import served_models
from support.data import ROOT
from support.protocol import CHANNEL_OPTIONS, Connection
from support.served_state import Lstm
from support.server import SERVE, Server

TIME_CAP = ("prlimit", "--cpu=60")
# The sanitizer reserves terabytes of address space, so it has to do the capping itself.
MEMORY_CAP = {"ASAN_OPTIONS": "hard_rss_limit_mb=1536"}


@pytest.fixture(scope="session")
def server_command():
    build = ROOT / "build" / "asan"
    if "ELKHORN_TEST_INSTALLED_SERVER" in os.environ or not (build / "build.ninja").exists():
        return SERVE
    with open(build / "server.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["cmake", "--build", build, "--target", "elkhorn-server"], check=True)
    return (build / "bin" / "elkhorn-server",)


@pytest.fixture(scope="session")
def model_options(tmp_path_factory):
    """Serve "arithmetic", and "echo" of 1 MiB."""
    directory = tmp_path_factory.mktemp("models")
    options = []
    for name, model in (
        ("arithmetic", served_models.arithmetic()),
        ("echo", served_models.echo(2**20)),
    ):
        (directory / name).write_bytes(model)
        options += ["--model", f"{name}={directory / name}"]
    return options


@pytest.fixture
def resources():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(resources, server_command, model_options):
    def start(*arguments, models=model_options, command=server_command, env=(), **options):
        options |= {"command": (*TIME_CAP, *command), "env": MEMORY_CAP | dict(env)}
        return resources.enter_context(Server(*models, *arguments, **options))

    return start


@pytest.fixture(scope="session")
def lstm():
    return Lstm()


@pytest.fixture
def serve_lstm(serve, lstm):
    return lambda *options: serve("--model", f"lstm={lstm.path}", *options)


@pytest.fixture
def connect(resources):
    return lambda server, *rest: resources.enter_context(Connection(server.address, *rest))


@pytest.fixture
def connect_triton(resources):
    return lambda server, **options: resources.enter_context(
        triton.InferenceServerClient(server.address, channel_args=CHANNEL_OPTIONS, **options)
    )


@pytest.fixture(scope="module")
def common_server(server_command, model_options):
    """For tests that need no options and leave no trace."""
    with Server(*model_options, command=server_command) as server:
        yield server


@pytest.fixture
def connection(common_server, connect):
    return connect(common_server)
