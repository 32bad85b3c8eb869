"""The demo and the C example, as installed."""

import json
from pathlib import Path

import elkhorn
from elkhorn.cli import main
from support.digits import LABELS, MODEL, build_example, classify, digit
from support.oracle import assert_matches_reference


def test_the_demo_recognises_its_digits(capsys):
    assert main(["demo", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["answers"] == LABELS
    assert main(["demo"]) == 0
    assert "8 of 8 right" in capsys.readouterr().out


def test_the_demo_model_is_an_ordinary_tflite_file():
    assert_matches_reference(MODEL.read_bytes(), [digit(0)])


def test_the_c_example_builds_against_the_installed_header_and_library(tmp_path):
    program = build_example(Path(elkhorn.__file__).parent, tmp_path)
    assert classify([program], 1, tmp_path, ELKHORN_DEVICE="cpu").stdout == f"{LABELS[1]}\n"
