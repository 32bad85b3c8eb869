"""What the tests of the Edge TPU backend share."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import elkhorn
from support.data import shared_file
from support.tflite_writer import Model


def compiled(name):
    return shared_file(f"models/{name}_edgetpu.tflite")


def plain(name):
    return shared_file(f"models/{name}.tflite")


def noise(package, seed=0, batch=1):
    """Random inputs."""
    random = np.random.default_rng(seed)
    return [
        random.integers(0, 256, (batch * tensor.shape[0], *tensor.shape[1:])).astype(tensor.dtype)
        for tensor in package.inputs
    ]


def same(got, wanted):
    pairs = zip(got, wanted, strict=True)
    return all(a.dtype == b.dtype and np.array_equal(a, b) for a, b in pairs)


def failure_of(action):
    with pytest.raises(elkhorn.Error) as raised:
        action()
    return type(raised.value).__name__, str(raised.value)


def timed(action):
    """Its result, and its seconds."""
    started = time.monotonic()
    return action(), time.monotonic() - started


def interrupted(action, after=0.2):
    """Presses Ctrl-C during `action`, which must not end sooner."""
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        action()


def transposer(shape, dtype):
    """A plain model that swaps axes 1 and 2, so that its answers are known."""
    model = Model()
    x = model.input(shape, dtype, scale=0.5, name="x")
    y = model.tensor((shape[0], shape[2], shape[1], shape[3]), dtype, scale=0.5, name="y")
    model.operator("TRANSPOSE", [x, model.constant([0, 2, 1, 3])], [y])
    return model.build([y])
