"""Buffers, staged use and the plan."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.small_models import IMAGE_SHAPE, image, rectified
from support.waiting import run_python


def test_a_buffer_is_an_aligned_array_that_requests_read_and_write(device, package):
    source, result = (device.buffer(IMAGE_SHAPE, np.uint8) for _ in range(2))
    assert source.ctypes.data % device.alignment == 0 and device.alignment >= 64
    assert not source.any()
    source[...] = image()
    package.run(source, out=result)
    assert_array_equal(result, rectified(image()))
    assert np.from_dlpack(result).ctypes.data == result.ctypes.data


def test_another_process_maps_an_exported_buffer(device):
    buffer = device.buffer((2, 3), np.float32)
    buffer[0] = 1, 2, 3
    descriptor = buffer.export()
    try:
        source = f"""
            import elkhorn
            shared = elkhorn.Buffer.attach({descriptor}, (2, 3), "float32")
            shared[1] = 2 * shared[0]
        """
        run_python(source, pass_fds=[descriptor])
        with pytest.raises(elkhorn.InvalidArgumentError, match="24 bytes, not 28"):
            elkhorn.Buffer.attach(descriptor, 7, np.float32)
        with pytest.raises(PermissionError):
            os.ftruncate(descriptor, 0)
    finally:
        os.close(descriptor)
    assert buffer[1].tolist() == [2, 4, 6]
    with pytest.raises(elkhorn.InvalidArgumentError, match="view"):
        buffer[1].export()


def test_a_binding_runs_what_was_uploaded_and_shows_it_only_on_download(package):
    binding = package.bind()
    binding.inputs["image"][...] = image(1)
    binding.upload()
    binding.inputs[0][...] = image(2)
    binding.execute()
    assert not binding.outputs[0].any()
    binding.download()
    assert_array_equal(binding.outputs["positive"], rectified(image(1)), strict=True)


def test_a_binding_refuses_its_stages_out_of_order(target, device, package):
    binding = package.bind()
    for stage, missing in ((binding.start, "upload"), (binding.download, "started")):
        with pytest.raises(elkhorn.InvalidArgumentError, match=missing):
            stage()
    binding.upload()
    with target.occupied(device):
        binding.start()
        with pytest.raises(elkhorn.DeadlineExceededError):
            binding.wait(timeout=0.01)
        with pytest.raises(elkhorn.InvalidArgumentError, match="under way"):
            binding.upload()
    binding.wait()
    assert (binding.download()[0] == 128).all()


def test_a_raw_binding_has_the_padded_bytes_of_the_device(needs, target, package):
    needs("raw_layout")
    binding, output = package.bind(raw=True), package.outputs[0]
    binding.inputs[0][:24] = 200 + np.arange(24)
    binding.upload()
    binding.execute()
    [raw] = binding.download()
    assert raw.nbytes == output.padded_nbytes
    assert output.device_layout == ("tiled" if target.compiled else "dense")
    assert set(raw.tolist()) >= set(range(200, 224))


@pytest.mark.any_results
def test_the_plan_lists_steps_and_for_an_accelerator_its_transfers(target, package):
    kinds = {entry.kind for entry in package.plan}
    assert kinds == ({"accelerator", "instructions", "transfer"} if target.compiled else {"host"})
    assert (package.native_batch, package.stateful) == (1, False)
