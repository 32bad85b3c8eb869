"""Runs a file through elkhorn.vision, and asks Ultralytics what the same raw outputs mean."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import elkhorn
from elkhorn import vision
from support.data import ROOT
from support.server import clean_environment

BUILD = ROOT / "build"
THRESHOLD, IOU = 0.25, 0.45


@pytest.fixture(scope="session")
def _reference(tmp_path_factory):
    """One process for all the tests, since PyTorch takes seconds to import."""
    if not (BUILD / "ultralytics.stamp").exists():
        pytest.skip("needs `make build/ultralytics.stamp`")
    environment = clean_environment(
        PYTHONPATH=str(BUILD / "ultralytics/litert"),
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="0",
        YOLO_CONFIG_DIR=str(tmp_path_factory.mktemp("settings")),
        OMP_NUM_THREADS="1",
    )
    command = [BUILD / "ultralytics/env/bin/python", Path(__file__).with_name("reference.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        yield process
        process.kill()


@pytest.fixture
def both(_reference, tmp_path):
    """Gives what elkhorn finds in a picture, its model's input, and Ultralytics' arrays."""

    def predict(path, picture):
        with elkhorn.load(path, "cpu") as package:
            run, seen = package.run, []

            def record(inputs):
                outputs = run(inputs)
                seen.extend(np.array(each) for each in (inputs[0], *outputs))
                return outputs

            package.run = record
            model = vision.Model(package, threshold=THRESHOLD, iou=IOU)
            found = model(picture)
        fed, *outputs = seen

        question = {"conf": THRESHOLD, "iou": IOU, "verbose": False}
        question |= {trait: trait in path.name for trait in ("saved_model", "end2end")}
        (tmp_path / "model.tflite").symlink_to(path)
        (tmp_path / "question.json").write_text(json.dumps(question))
        np.savez(tmp_path / "question.npz", picture, *outputs)
        print(tmp_path, file=_reference.stdin, flush=True)
        assert "done\n" in _reference.stdout, "Ultralytics' process ended"
        assert not (error := tmp_path / "error.txt").exists(), error.read_text()
        with np.load(tmp_path / "answer.npz") as answer:
            return found, fed, SimpleNamespace(**answer)

    return predict
