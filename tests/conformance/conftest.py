"""The conformance suite: what holds on every kind of device."""

import pytest

import elkhorn
from support import small_models
from support.targets import TARGETS


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    with TARGETS[request.param]() as target:
        yield target


@pytest.fixture
def device(target):
    device = target.open()
    yield device
    device.close(cancel=True)


@pytest.fixture
def package(target, device):
    """`small_models.rectifier`."""
    return target.load(device, small_models.rectifier())


@pytest.fixture
def pair(target, device):
    """`small_models.extremes`."""
    return target.load(device, small_models.extremes())


@pytest.fixture
def needs(device):
    """Skips a test of what the device says it cannot do. test_health.py checks the refusals."""

    def needs(capability):
        if capability not in device.capabilities:
            pytest.skip(f"{device.uri} does not offer {capability}")

    return needs


@pytest.fixture(params=["alone", "pipeline"])
def load(request, device):
    """Loads a plain model, which every device runs on its host, alone or as a pipeline of one.

    The Edge TPU's compiler takes no open shapes, loops or resource variables.
    """
    loaded = []

    def load(plain, **options):
        loaded.append(device.load(plain, **options))
        if request.param == "pipeline":
            loaded.append(elkhorn.pipeline(loaded[-1:]))
        return loaded[-1]

    yield load
    for package in reversed(loaded):
        package.close(cancel=True)
