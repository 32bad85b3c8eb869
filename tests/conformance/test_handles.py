"""Opening, loading and closing, and a package's state."""

import concurrent.futures as futures
import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.data import shared_file
from support.oracle import random_array, run_reference
from support.small_models import image, laborious, labour, rectified, rectifier
from support.waiting import PATIENCE, wait_until


def test_a_model_loads_from_a_path_or_from_bytes_that_may_then_change(target, device, tmp_path):
    path, content = tmp_path / "modèle.tflite", bytearray(target.model(rectifier()))
    path.write_bytes(content)
    packages = [device.load(model, twin=rectifier()) for model in (path, str(path), content)]
    content[:] = bytes(len(content))
    path.write_bytes(b"")
    for package in packages:
        assert_array_equal(package.run(image())[0], rectified(image()))


@pytest.mark.any_results
def test_a_missing_or_damaged_file_is_named(target, device, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.tflite") as caught:
        device.load(tmp_path / "absent.tflite")
    assert isinstance(caught.value, elkhorn.Error)
    (tmp_path / "cut.tflite").write_bytes(target.model(rectifier())[:100])
    with pytest.raises(elkhorn.InvalidModelError, match=r"cut\.tflite"):
        device.load(tmp_path / "cut.tflite")


@pytest.mark.any_results
def test_the_device_lists_its_open_packages(device, package, pair):
    assert device.packages == [package, pair]
    package.close()
    assert device.packages == [pair] and not package.is_open
    with pytest.raises(elkhorn.ClosedError):
        package.run(image())


@pytest.mark.any_results
def test_closing_drains_and_can_be_repeated(target, device):
    slow = target.load(device, laborious())
    requests = [slow.submit(labour(2)) for _ in range(10)]
    device.close()
    device.close()
    assert all(request.done() and request.exception() is None for request in requests)
    assert not (device.is_open or device.healthy or slow.is_open)
    for use in (lambda: slow.submit(labour()), lambda: target.load(device, rectifier())):
        with pytest.raises(elkhorn.ClosedError):
            use()


@pytest.mark.any_results
def test_closing_with_cancel_drops_the_queue(target, device, package):
    with target.occupied(device):
        requests = [package.submit(image()) for _ in range(3)]
        package.close(cancel=True)
        assert all(request.cancelled() for request in requests)


@pytest.mark.any_results
def test_closing_releases_a_thread_that_waits_for_room(target, device, package):
    with futures.ThreadPoolExecutor(1) as thread, target.occupied(device):
        device.max_pending = 1
        waiting = thread.submit(package.run, image())
        assert not futures.wait([waiting], 0.02).done
        package.close()
        assert isinstance(waiting.exception(PATIENCE), elkhorn.ClosedError)


@pytest.mark.any_results
def test_a_callback_may_close_the_device(target, device, package):
    with target.occupied(device):
        package.submit(image()).add_done_callback(lambda _: device.close())
    wait_until(lambda: not device.is_open)


def test_closing_one_handle_leaves_another_alone(target, package):
    with target.open() as other:
        assert other is not package.device and other.uri == package.device.uri
        target.load(other, rectifier()).run(image())
        assert other.packages == []
    assert_array_equal(package.run(image())[0], rectified(image()))


def test_a_package_keeps_its_handle_open_and_the_last_reference_closes_it(target):
    gc.collect()
    before = elkhorn.opened_devices()
    package = target.load(target.open(), rectifier())
    gc.collect()
    assert_array_equal(package.run(image())[0], rectified(image()))
    assert package.device.info in elkhorn.opened_devices()
    del package
    assert elkhorn.opened_devices() == before


@pytest.fixture
def recurrent(target, device):
    """Loads an LSTM, and gives an input and the reference's output from the initial state."""
    plain = shared_file("models/keras_lstm_mnist_ptq.tflite")
    compiled = shared_file("models/keras_lstm_mnist_ptq_edgetpu.tflite")
    tensor = elkhorn.inspect(plain).inputs[0]
    # A faint input, so that the state still shows in the output.
    digit = random_array(np.random.default_rng(0), tensor.shape, tensor.dtype) // 8
    [wanted] = run_reference(plain.read_bytes(), [digit])
    return lambda: device.load(compiled if target.compiled else plain, twin=plain), digit, wanted


def test_each_load_has_its_own_state_until_it_is_reset(recurrent):
    load, digit, wanted = recurrent
    first, second = load(), load()
    assert first.stateful
    assert_array_equal(first.run(digit)[0], wanted)
    assert not np.array_equal(first.run(digit)[0], wanted)
    assert_array_equal(second.run(digit)[0], wanted)
    first.reset_state()
    assert_array_equal(first.run(digit)[0], wanted)


def test_a_stateful_package_runs_in_order_and_keeps_only_successes(target, device, recurrent):
    load, digit, wanted = recurrent
    package = load()
    with target.occupied(device):
        with pytest.raises(elkhorn.DeadlineExceededError):
            package.run(digit, timeout=0.005)
        early, urgent = package.submit(digit), package.submit(digit, priority=9)
    assert_array_equal(early.result()[0], wanted)
    assert not np.array_equal(urgent.result()[0], wanted)


@pytest.mark.any_results
def test_a_stateful_package_refuses_batches(recurrent):
    load, digit, _ = recurrent
    with pytest.raises(elkhorn.InvalidArgumentError, match="stateful"):
        load().run(np.concatenate([digit, digit]))
