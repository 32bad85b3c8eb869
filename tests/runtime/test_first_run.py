"""The demo and the C example, as installed."""

import json
import subprocess
from importlib import resources
from pathlib import Path

import numpy as np

import elkhorn
from elkhorn.cli import main
from support.data import ROOT
from support.oracle import assert_matches_reference

DATA = resources.files(elkhorn) / "data"
SAMPLES = np.loadtxt(str(DATA / "digits.csv"), int, delimiter=",")


def digit(row):
    return np.round(SAMPLES[row, 1:] * 255 / 16 - 128).astype(np.int8).reshape(1, 8, 8, 1)


def test_the_demo_recognises_its_digits(capsys):
    assert main(["demo", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["answers"] == SAMPLES[:, 0].tolist()
    assert main(["demo"]) == 0
    assert "8 of 8 right" in capsys.readouterr().out


def test_the_demo_model_is_an_ordinary_tflite_file():
    assert_matches_reference((DATA / "digits.tflite").read_bytes(), [digit(0)])


def test_the_c_example_builds_against_the_installed_header_and_library(tmp_path):
    home, program = Path(elkhorn.__file__).parent, tmp_path / "classify"
    flags = ["-std=c11", "-pedantic", "-Wall", "-Werror", f"-I{home}/include", f"-L{home}/lib"]
    source = ROOT / "examples" / "classify.c"
    subprocess.run(
        ["cc", source, *flags, "-lelkhorn", f"-Wl,-rpath,{home}/lib", "-o", program], check=True
    )
    digit(1).tofile(tmp_path / "digit.raw")
    command = [program, DATA / "digits.tflite", tmp_path / "digit.raw"]
    output = subprocess.check_output(command, env={"ELKHORN_DEVICE": "cpu"})
    assert int(output) == SAMPLES[1, 0]
