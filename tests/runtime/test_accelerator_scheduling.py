"""Scheduling that shows only on an Edge TPU: batches in parts, and cached parameters."""

import concurrent.futures as futures

from numpy.testing import assert_array_equal

from support.dwn1_writer import compile_twin
from support.small_models import image, rectified, rectifier
from support.waiting import PATIENCE, wait_until


def load(simulator, token):
    return simulator.load(compile_twin(rectifier(), token=token), twin=rectifier())


def test_an_urgent_request_gets_in_between_the_parts_of_long_batches(elkhorn_sim):
    package = load(elkhorn_sim, token=1)
    elkhorn_sim.compute = 0.01
    batches = [package.submit(image(items=300)) for _ in range(3)]
    wait_until(batches[1].running)
    assert_array_equal(package.run(image(), priority=1)[0], rectified(image()))
    assert not any(batch.done() for batch in batches)
    elkhorn_sim.compute = 0
    assert_array_equal(batches[0].result()[0], rectified(image(items=300)))


def test_a_burst_of_two_models_is_grouped_unless_it_is_run_in_order(elkhorn_sim):
    device, packages = elkhorn_sim.device, [load(elkhorn_sim, token) for token in (1, 2)]
    elkhorn_sim.compute = 0.002
    blocker = packages[0].submit(image(items=50))
    burst = [packages[i % 2].submit(image()) for i in range(40)]
    assert not futures.wait([blocker, *burst], PATIENCE).not_done
    grouped = device.stats.parameter_uploads
    assert grouped <= 20
    device.run_all([(packages[i % 2], image()) for i in range(10)])
    assert device.stats.parameter_uploads - grouped >= 9
