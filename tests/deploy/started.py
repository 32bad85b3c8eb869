"""Starts the gateway as an example would, and uses it as Frigate would."""

import numpy as np

from support.dwn1_writer import compile_twin
from support.gateway import Frigate, Gateway
from support.vision_models import answering

KEY = "sesame"
WITH_KEY = {"Authorization": f"Bearer {KEY}"}

BOX, KIND, SCORE = [0.125, 0.25, 0.5, 0.75], 16, 0.875
DETECTOR = answering([[BOX]], [[KIND]], [[SCORE]], [1], takes=(1, 320, 320, 3))


def options(arguments):
    """By name. A flag's value is empty."""
    return dict(argument.partition("=")[::2] for argument in arguments)


def start(arguments, stand_ins, env=None):
    """With `sim` for the stick, and each text of `stand_ins` replaced."""
    for text, stand_in in {"=usb": "=sim:0", **stand_ins}.items():
        assert any(text in argument for argument in arguments)
        arguments = [argument.replace(text, stand_in) for argument in arguments]
    for name, value in options(arguments).items():
        if name in ("--http", "--zmq"):
            assert value.startswith(("127.0.0.1:", "tcp://127.0.0.1:", "ipc://"))
    return Gateway(
        *arguments,
        http=None,
        zmq=None,
        device=None,
        env={"ELKHORN_SIM_PATTERN": "1", **(env or {})},
    )


def expect_frigate_to_detect(endpoint):
    with Frigate(endpoint, DETECTOR) as frigate:
        rows = frigate.detect(np.zeros((1, 320, 320, 3), np.uint8))
    assert rows[0].tolist() == [KIND, SCORE, *BOX]


def unplug(gateway):
    """The fault strikes in the inference that the gateway runs on an uploaded model."""
    gateway.control("sim.inject('unplug')")
    with Frigate(gateway.endpoint, compile_twin(DETECTOR)):
        pass
