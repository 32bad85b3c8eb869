"""What a real Coral must do. The same bodies run on sim."""

import numpy as np
import pytest

import elkhorn
from elkhorn.testing import Vectors, verify
from support.data import shared_file
from support.oracle import random_array

# The chip rounds differently from TFLite's reference kernels, and the differences add up.
TOLERANCE = 12


@pytest.fixture(params=[pytest.param("coral", marks=pytest.mark.hardware), "sim"])
def device(request):
    if request.param == "sim":
        return request.getfixturevalue("elkhorn_sim").device
    return request.getfixturevalue("elkhorn_device")


def load(device, compiled, plain):
    """The compiled model, and vectors from its twin."""
    twin = shared_file(f"models/{plain}.tflite")
    reference, rng = elkhorn.load(twin, "cpu"), np.random.default_rng(0)
    frames = [[random_array(rng, t.shape, t.dtype) for t in reference.inputs] for _ in range(4)]
    package = device.load(shared_file(f"models/{compiled}_edgetpu.tflite"), twin=twin)
    return package, Vectors.record(reference, frames)


def test_the_registers_pass_their_selftest(device):
    device.selftest()
    assert device.healthy


def test_a_model_that_only_moves_bytes_is_exact(device):
    report = verify(*load(device, "split_concat", "split_concat"))
    assert report, report


def test_a_classifier_agrees_with_its_twin_before_and_after_a_reset(device):
    package, vectors = load(device, "mobilenet_v1_0.25_128_quant", "mobilenet_v1_0.25_128_quant")
    for _ in range(2):
        report = verify(package, vectors, batch=2, tolerance=TOLERANCE)
        assert report, report
        device.reset()


def test_co_compiled_models_upload_their_parameters_once(device):
    small, large = "mobilenet_v1_0.25_128_quant", "mobilenet_v1_0.5_160_quant"
    loaded = [
        load(device, f"{a}_cocompiled_with_{b}", a) for a, b in ((small, large), (large, small))
    ]
    before = device.stats.parameter_uploads
    for package, vectors in 2 * loaded:
        assert verify(package, vectors, tolerance=TOLERANCE)
    assert device.stats.parameter_uploads - before == 2
