"""Driving a pool, and seeing where the work went."""

from numpy.testing import assert_array_equal

from support.small_models import image, rectified


def check_stream(package, frames):
    """`package` is `small_models.rectifier`."""
    results = list(package.map(image(seed) for seed in range(frames)))
    assert len(results) == frames
    for seed, outputs in enumerate(results):
        assert_array_equal(outputs[0], rectified(image(seed)))


def shares(device):
    return [member.succeeded for member in device.stats.members]
