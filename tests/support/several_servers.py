"""Loads several servers through one remote device, and ends one of them."""

import signal
import threading

import numpy as np

from support.protocol import Connection
from support.served_models import echo

FRAME_BYTES = 300_000  # above the 256 KiB that gRPC keeps for a retry by default
FRAMES = 300


def succeeded(server):
    with Connection(server.address) as connection:
        return connection.call("GetStatistics").succeeded


def assert_nothing_is_lost(device, victim, end):
    """`end` is "stop" for SIGTERM, or "crash"."""
    frames = (np.full((1, FRAME_BYTES), number % 251, np.uint8) for number in range(FRAMES))
    killer = threading.Timer(0.2, victim.kill)
    for number, [output] in enumerate(device.load(echo(FRAME_BYTES)).map(frames)):
        assert (output == number % 251).all()
        if number == FRAMES // 3:
            assert succeeded(victim) > 0
            if end == "stop":
                victim.stop()
            else:
                # Frozen first, so that it dies with calls that it has not answered.
                victim.process.send_signal(signal.SIGSTOP)
                killer.start()
    if end == "crash":
        killer.join()
    assert (device.stats.succeeded, device.stats.failed, device.healthy) == (FRAMES, 0, True)
