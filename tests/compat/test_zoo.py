"""Real models of every kind give LiteRT's results, in no more memory."""

import subprocess
import sys

import pytest

from support import peak_memory
from support.data import shared_file, shared_names

MODELS = shared_names("zoo/models", "*.tflite")


def output_of(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", MODELS)
def test_the_zoos_own_check_passes(name):
    assert output_of(shared_file("zoo/check.py"), name).endswith("1 passed, 0 failed\n")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_needs_no_more_memory_than_in_litert(name):
    model = shared_file(f"zoo/models/{name}")
    ours, theirs = (output_of(peak_memory.__file__, each, model) for each in ("elkhorn", "litert"))
    assert int(ours) <= int(theirs)
