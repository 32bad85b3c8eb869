"""Real models with open shapes, loops, signatures and variables give LiteRT's results."""

import subprocess
import sys

import pytest

from support.data import shared_file

MODELS = [
    "lyra_quantizer",
    "lyra_soundstream_encoder",
    "micro_wake_word_alexa_v1",
    "micro_wake_word_okay_nabu",
    "micro_wake_word_vad",
    "minilm_l6_dynamic_range",
    "nested_while",
    "open_wake_word_melspectrogram",
    "precise_hey_mycroft",
    "two_stage_wake_word",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_zoos_own_check_passes(name):
    check = shared_file("zoo/check.py")
    done = subprocess.run([sys.executable, check, f"{name}.tflite"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
