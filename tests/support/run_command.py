"""Runs `elkhorn run` with a model that tells red, green and blue apart."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from elkhorn.cli import main
from support.vision_models import brightest_channel


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def runner_in(folder, monkeypatch, capture):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("no_proxy", "*")
    Path("m.tflite").write_bytes(brightest_channel())
    return lambda line: Ended(main(["run", "m.tflite", *line.split()]), *capture.readouterr())


@contextmanager
def started(line, prelude="pass"):
    """In a process of its own, which first runs the Python statement `prelude`."""
    program = f"import sys, resource; {prelude}; from elkhorn.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "run", "m.tflite", *line.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def in_child(line, prelude):
    with started(line, prelude) as process:
        printed = process.communicate(timeout=120)
        return Ended(process.returncode, *printed)
