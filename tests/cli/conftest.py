import json
from pathlib import Path
from typing import NamedTuple

import pytest

from elkhorn.cli import main
from support.dwn1_writer import compile_twin
from support.small_models import rectifier


class Ended(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that has m.tflite and m_edgetpu.tflite."""
    monkeypatch.delenv("ELKHORN_DEVICE", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(rectifier())
    Path("m_edgetpu.tflite").write_bytes(compile_twin(rectifier()))

    def run(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as ending:
            status = ending.code
        return Ended(status, *capsys.readouterr())

    return run
