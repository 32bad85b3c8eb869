"""Inputs of any shape that fits, shapes fixed at load, and outputs that a run sizes."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn.testing import Vectors, verify
from support import open_models, small_models
from support.open_models import apply
from support.targets import ON_THE_HOST
from support.tflite_writer import Model

pytestmark = ON_THE_HOST


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def count(n):
    return np.array([n], np.int32)


def open_rectifier():
    """uint8 (1, -1, -1, 3), with scale 0.5 and zero point 128 -> the same, but at least 128."""
    model = Model()
    x, y = (make((1, -1, -1, 3), "uint8", 0.5, 128) for make in (model.input, model.tensor))
    model.operator("RELU", [x], [y])
    return model.build([y])


def test_the_signature_shows_open_dimensions_and_the_shape_stays_the_default(load):
    package = load(open_models.doubler())
    for tensor in (package.inputs["x"], package.outputs["doubled"]):
        assert (tensor.shape, tensor.shape_signature) == ((1, 4), (1, -1))
    assert "float32 (1, -1) -> float32 (1, -1)" in repr(package)


def test_a_fixed_model_has_its_shape_as_its_signature(package):
    assert package.inputs[0].shape_signature == small_models.IMAGE_SHAPE
    assert not package.info.has_dynamic_outputs and not package.info.needs_shapes


def test_every_way_of_running_takes_any_size_that_fits(load, device):
    package = load(open_models.doubler())
    frames = [ramp(1, width) for width in (4, 9, 1, 0, 9, 5000, 4)]
    requests = [package.submit(x) for x in frames]
    for results in (
        [package.run(x) for x in frames],
        [package.run({"x": x[0]}, timeout=60) for x in frames],
        [request.result() for request in requests],
        list(package.map(frames)),
        device.run_all((package, x) for x in frames),
    ):
        for x, outputs in zip(frames, results, strict=True):
            assert_array_equal(outputs["doubled"], 2 * x, strict=True)


def test_results_are_writable_and_outlive_everything_else(load, device):
    package = load(open_models.doubler())
    first, second = package.run(ramp(1, 7))[0], package.submit(ramp(1, 7)).result()[0]
    package.close(), device.close(), gc.collect()
    first += 1
    assert_array_equal(first, 2 * ramp(1, 7) + 1)
    assert_array_equal(second, 2 * ramp(1, 7))


def test_submit_copies_an_input_of_another_size(load):
    package, x = load(open_models.doubler()), ramp(1, 9)
    requests = []
    for value in range(20):
        x[:] = value
        requests.append(package.submit(x))
    assert [request.result()[0].mean() for request in requests] == list(range(0, 40, 2))


def test_a_shape_that_does_not_fit_is_refused_with_the_signature(load):
    package = load(open_models.doubler())
    for shape in ((2, 5), (1, 2, 3), ()):
        with pytest.raises(elkhorn.InvalidArgumentError, match=r"'x' wants float32 \(1, -1\), got"):
            package.run(np.zeros(shape, np.float32))
    with pytest.raises(elkhorn.InvalidArgumentError, match="at most 1073741824 bytes"):
        package.run(np.broadcast_to(np.float32(0), (1, 2**40)))


def test_a_stack_of_the_default_shape_is_still_a_batch(load):
    assert_array_equal(load(open_models.doubler()).run(ramp(3, 4))[0], 2 * ramp(3, 4), strict=True)
    # With the leading dimension open, items that were run together would be summed.
    model = Model()
    x = model.input((-1, 2), "float32")
    total = apply(model, "SUM", [x, model.constant([0])], (1, 2), keep_dims=True)
    assert_array_equal(load(model.build([total])).run(ramp(3, 2))[0], ramp(3, 2), strict=True)


def test_conversions_work_at_any_size(load):
    package = load(open_rectifier())
    planes = (ramp(1, 3, 2, 5) - 15) / 2
    for given in (planes, planes[0]):
        [result] = package.run(given, quantize=True, dequantize=True, layout="nchw")
        assert_array_equal(result, np.maximum(planes, 0), strict=True)
    with pytest.raises(elkhorn.InvalidArgumentError, match='layout="nchw"'):
        package.run(planes, quantize=True)


def test_out_must_have_the_shape_that_the_result_turns_out_to_have(load):
    package, out = load(open_models.doubler()), np.zeros((1, 6), np.float32)
    assert package.run(ramp(1, 6), out=out)[0] is out
    assert_array_equal(out, 2 * ramp(1, 6))
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"output 'doubled'.*\(1, 6\)"):
        package.run(ramp(1, 7), out=out)
    assert_array_equal(out, 2 * ramp(1, 6))


@pytest.mark.parametrize("key", ["x", "value", 0])
def test_shapes_fix_an_input_by_its_name_its_signatures_name_or_its_index(load, key):
    package = load(open_models.doubler(), shapes={key: (1, 6)})
    for tensor in (package.inputs[0], package.outputs[0]):
        assert tensor.shape == tensor.shape_signature == (1, 6)
    assert_array_equal(package.run(ramp(2, 6))[0], 2 * ramp(2, 6), strict=True)
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"wants float32 \(1, 6\)"):
        package.run(ramp(1, 4))


def test_shapes_can_force_what_the_signature_does_not_allow(load):
    package = load(open_models.doubler(), shapes={"x": [2, 3, 5]})
    assert_array_equal(package.run(ramp(2, 3, 5))[0], 2 * ramp(2, 3, 5), strict=True)


@pytest.mark.parametrize(
    ("shapes", "text"),
    [
        ({"y": (1, 2)}, "'y'"),
        ({1: (1, 2)}, "1"),
        ({"x": (1, -1)}, "the shape of 'x'"),
        ({"x": (1,) * 9}, "up to 8 sizes"),
        ({"x": 5}, "the shape of 'x'"),
        ([(1, 2)], "must be a dict"),
    ],
)
def test_bad_shapes_are_named(device, shapes, text):
    with pytest.raises(elkhorn.InvalidArgumentError, match=text):
        device.load(open_models.doubler(), shapes=shapes)


def test_a_placeholder_loads_and_runs_once_it_has_a_real_shape(load):
    package = load(open_models.pair_sums())
    assert package.info.needs_shapes and package.inputs[0].shape == (1, 1)
    for action in (lambda: package.run(ramp(1, 1)), package.bind):
        with pytest.raises(elkhorn.InvalidArgumentError, match="placeholder"):
            action()
    with pytest.raises(elkhorn.InvalidArgumentError, match="RESHAPE"):
        package.run(ramp(1, 5))
    assert package.run(ramp(1, 6))[0].tolist() == [[1, 5, 9]]
    assert package.device.healthy


def test_bindings_and_known_answers_use_the_shapes_that_were_fixed(load):
    package = load(open_models.pair_sums(), shapes={"x": (1, 4)})
    assert not package.info.needs_shapes
    binding = package.bind()
    binding.inputs["x"][:] = ramp(1, 4)
    binding.upload(), binding.execute()
    assert binding.download()["sums"].tolist() == [[1, 5]]
    package.add_known_answer(ramp(1, 4), np.array([[1, 5]], np.float32))
    with pytest.raises(elkhorn.InvalidArgumentError, match="shapes="):
        load(open_models.doubler()).add_known_answer(ramp(1, 6), 2 * ramp(1, 6))


def test_an_inputs_value_can_decide_an_outputs_shape(load):
    package, sizes = load(open_models.counter()), (3, 0, 1, 4000, 3)
    assert package.info.has_dynamic_outputs
    for n, (numbers,) in zip(sizes, package.map(map(count, sizes)), strict=True):
        assert_array_equal(numbers, np.arange(n, dtype=np.int32), strict=True)
        assert_array_equal(package.run(count(n))[0], numbers, strict=True)
    assert package.run(count(2), out=np.zeros(2, np.int32))[0].tolist() == [0, 1]


def test_sizes_pass_from_one_segment_of_a_pipeline_to_the_next(device):
    segments = [open_models.doubler("audio", "x"), open_models.pair_sums()]
    with elkhorn.pipeline([device.load(segment) for segment in segments]) as package:
        for width in (4, 8, 2):
            x = ramp(1, width)
            assert_array_equal(package.run(x)[0], 2 * (x[:, ::2] + x[:, 1::2]), strict=True)


@pytest.mark.parametrize(
    ("model", "frames"),
    [
        (open_models.doubler, [ramp(1, 6), ramp(1, 6)]),
        (open_models.doubler, [ramp(1, 6), ramp(1, 4), ramp(1, 1)]),
        (open_models.counter, [count(3), count(0), count(5)]),
    ],
)
def test_vectors_of_other_sizes_replay(load, tmp_path, model, frames):
    Vectors.record(elkhorn.load(model(), "cpu"), frames).save(tmp_path / "v.npz")
    report = verify(load(model()), tmp_path / "v.npz")
    assert report and report.items == len(frames), report
