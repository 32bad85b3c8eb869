"""Runs `elkhorn gateway` on loopback, and talks to it as its clients do."""

import io
import json
import re
import select
import subprocess
import sys
import tempfile

import numpy as np
import requests
import zmq
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from support.server import Server, clean_environment
from support.waiting import PATIENCE

# The real command, beside a thread that runs each line of its input with a simulator as `sim`.
_WITH_CONTROLS = """
import os, sys, threading
import elkhorn
from elkhorn.cli import main
from elkhorn.sim import Simulator

def obey():
    for line in open(0, closefd=False):
        uri, statement = line.split(" ", 1)
        with elkhorn.open(uri) as device:
            exec(statement, {"sim": Simulator(device)})
        os.write(1, b'"done"\\n')

threading.Thread(target=obey, daemon=True).start()
sys.exit(main(["gateway", *sys.argv[1:]]))
"""


class Gateway(Server):
    """A gateway that is listening. Leaving the `with` block requires a clean exit on SIGTERM."""

    def __init__(self, *arguments, http="127.0.0.1:0", zmq="tcp://127.0.0.1:0", **options):
        """`options` are `device`, `env` and `cwd`. None leaves an address or the device out."""
        named = {"--http": http, "--zmq": zmq, "--device": options.get("device", "cpu")}
        words = [word for pair in named.items() if pair[1] for word in pair]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-c", _WITH_CONTROLS, "--json", *words, *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env=clean_environment(**options.get("env", {})),
            cwd=options.get("cwd"),
        )
        try:
            addresses = self._read_line()
        except BaseException:
            self.kill()
            raise
        self.url, self.endpoint = (next(iter(addresses[key]), None) for key in ("http", "zmq"))
        self.address = self.url and self.url.removeprefix("http://")

    def _read_line(self):
        is_ready = select.select([self.process.stdout], [], [], 2 * PATIENCE)[0]
        line = is_ready and self.process.stdout.readline()
        assert line, self.log
        return json.loads(line)

    def control(self, statement, uri="sim:0"):
        """Runs a line such as `sim.inject("stall")` inside the gateway."""
        self.process.stdin.write(f"{uri} {statement}\n".encode())
        assert self._read_line() == "done"

    def kill(self):
        super().kill()
        self.process.stdin.close()
        self.process.stdout.close()

    def request(self, method, path, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, timeout=PATIENCE, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)

    def detect(self, image, path="/v1/vision/detection", **fields):
        return self.post(path, files={"image": image}, data=fields)

    def samples(self, **options):
        families = text_string_to_metric_families(self.get("/metrics", **options).text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        named = (each for each in self.samples() if each.name == name)
        return sum(each.value for each in named if labels.items() <= each.labels.items())

    def logged(self, pattern):
        return len(re.findall(pattern, self.log))


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


class Frigate:
    """One of Frigate's `zmq` detectors, which shakes hands as it is made and after a timeout."""

    def __init__(self, endpoint, content, name="model.tflite", timeout=PATIENCE):
        self._endpoint, self._content, self._name = endpoint, content, name
        self.timeout = timeout
        self.socket = None
        self.uploads = 0
        self.is_ready = self._start_over()

    def _start_over(self):
        self.close()
        self.socket = connected(self._endpoint)
        answer = self._negotiate("model_request")
        if not answer.get("model_available"):
            self.uploads += 1
            answer = self._negotiate("model_data", self._content)
            self.refusal = answer.get("error")
            return answer.get("model_saved", False) and answer.get("model_loaded", False)
        return answer.get("model_loaded", False)

    def _negotiate(self, kind, *frames):
        (reply,) = ask(self.socket, {kind: True, "model_name": self._name}, *frames)
        return json.loads(reply)

    def send(self, tensor):
        header = {"shape": list(tensor.shape), "dtype": tensor.dtype.name, "model_type": "ssd"}
        self.socket.send_multipart([json.dumps(header).encode(), tensor.tobytes()])

    def receive(self):
        """The 20 rows, or None after a timeout."""
        if not self.socket.poll(self.timeout * 1000):
            self._start_over()
            return None
        (reply,) = self.socket.recv_multipart()
        assert len(reply) == 480, reply
        return np.frombuffer(reply, np.float32).reshape(20, 6)

    def detect(self, tensor):
        assert self.is_ready
        self.send(tensor)
        return self.receive()

    def close(self):
        if self.socket:
            self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def connected(endpoint, kind=zmq.REQ):
    socket = zmq.Context.instance().socket(kind)
    socket.linger, socket.ipv6 = 0, "[" in endpoint
    socket.rcvtimeo = socket.sndtimeo = int(PATIENCE * 1000)
    socket.connect(endpoint)
    return socket


def ask(socket, header, *frames):
    first = header if isinstance(header, bytes) else json.dumps(header).encode()
    socket.send_multipart([first, *frames])
    return socket.recv_multipart()
