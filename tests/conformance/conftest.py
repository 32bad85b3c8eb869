"""The conformance suite: what holds on every kind of device."""

import pytest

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
