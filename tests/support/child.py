"""Calls a function of a test file in a process of its own, into which a device can be preloaded."""

import os
import pickle
import runpy
import socket
import subprocess
import sys
from pathlib import Path


def call_in_child(function, arguments, folder, environment):
    """What `function` returns. `environment` must have the tests' folder on its PYTHONPATH."""
    request, reply = folder / "request", folder / "reply"
    request.write_bytes(pickle.dumps((function.__code__.co_filename, function.__name__, arguments)))
    command = [sys.executable, "-m", __name__, request, reply]
    child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert child.returncode == 0, child.stdout + child.stderr
    return pickle.loads(reply.read_bytes())


def _serve_call(request, reply):
    from elkhorn import _firmware

    path, name, arguments = pickle.loads(request.read_bytes())
    # Whatever a test does, a download goes to a loopback port that refuses it.
    with socket.socket() as refuser:
        refuser.bind(("127.0.0.1", 0))
        _firmware.URL = f"http://127.0.0.1:{refuser.getsockname()[1]}/firmware.bin"
        os.environ["no_proxy"] = "127.0.0.1"
        reply.write_bytes(pickle.dumps(runpy.run_path(path)[name](*arguments)))


if __name__ == "__main__":
    _serve_call(*map(Path, sys.argv[1:]))


def build_preload(name, folder):
    """Compiles a C file beside this one into a library for LD_PRELOAD, and returns its path."""
    source, library = Path(__file__).with_name(name), folder / f"{name}.so"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    return library
