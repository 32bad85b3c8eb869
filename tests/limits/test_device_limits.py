"""Pools, pipelines and remote devices refuse what is past a limit, under caps."""

import socket

import numpy as np
import pytest

import elkhorn
from elkhorn import InvalidArgumentError
from support.caps import MEMORY, MIB
from support.small_models import rectifier
from support.tflite_writer import Model


def open_with(uri, options):
    elkhorn.open(uri, **options).close()


def test_a_pool_of_too_many_members_is_refused(capped):
    with pytest.raises(InvalidArgumentError, match="at most 64 members"):
        capped(open_with, ["cpu"] * 65, {})


def run_pipeline(models, items):
    with elkhorn.open("cpu", threads=1) as device:
        package = elkhorn.pipeline([device.load(model) for model in models])
        package.run(np.zeros((items, 1), np.uint8))


def test_a_pipeline_of_too_many_segments_is_refused(capped):
    with pytest.raises(InvalidArgumentError, match="1 to 64"):
        capped(run_pipeline, [rectifier()] * 65, 1)


def segment(operator, argument, takes, gives, **options):
    """`takes` and `gives` are the widths of its two tensors, and name them."""
    model = Model()
    x = model.input((1, takes), "uint8", 1.0, name=f"takes {takes}")
    y = model.tensor((1, gives), "uint8", 1.0, name=f"takes {gives}" if gives > 1 else "result")
    model.operator(operator, [x, model.constant(argument)], [y], **options)
    return model.build([y])


def test_a_batch_that_passes_too_much_between_segments_is_refused(capped):
    models = segment("TILE", [1, MIB], 1, MIB), segment("REDUCE_MAX", [1], MIB, 1, keep_dims=True)
    capped(run_pipeline, models, 2)
    with pytest.raises(InvalidArgumentError, match="the limit is 2147483648"):
        capped(run_pipeline, models, 2049)


def test_a_remote_devices_options_past_their_limits_are_refused(capped, file_of):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        uri = f"grpcs://127.0.0.1:{deaf.getsockname()[1]}"
        # The first use starts gRPC's threads, each with a stack and a heap.
        with pytest.raises(InvalidArgumentError, match="1 to 4096 ASCII characters"):
            capped(open_with, uri, {"token": "x" * 4097}, memory=4 * MEMORY)
        with pytest.raises(OSError, match="4194305 bytes, and the limit is 4194304"):
            capped(open_with, uri, {"ca": file_of(4 * MIB + 1)}, memory=4 * MEMORY)
