"""CONV_3D and CONV_3D_TRANSPOSE."""

import numpy as np
import pytest

import elkhorn
from support.kernels import KERNEL_LEVELS
from support.oracle import assert_matches_reference, assert_operator, run_elkhorn
from support.volume_cases import random_volume, volume

both_kinds = pytest.mark.parametrize("transposed", [False, True])


def built(*args, **options):
    model, inputs = volume(np.random.default_rng(0), *args, **options)
    return model.build(model.outputs), inputs


@both_kinds
def test_convolution_matches_the_reference(transposed):
    for seed in range(50):
        model, inputs = random_volume(seed, transposed)
        assert_operator(model, inputs)


@both_kinds
@pytest.mark.parametrize("level", KERNEL_LEVELS)
def test_many_pixels_and_deep_weights_at_each_level(transposed, level, monkeypatch):
    monkeypatch.setenv("ELKHORN_KERNELS", level)
    assert_matches_reference(*built((9, 20, 21), transposed=transposed, strides=(1, 2, 1)))
    assert_matches_reference(*built((2, 2, 3), channels=(90, 70), transposed=transposed))


@both_kinds
def test_a_huge_dilation_needs_no_huge_padding(transposed):
    assert_matches_reference(*built(dilations=(5000, 6000, 7000), transposed=transposed))


@both_kinds
def test_a_huge_stride_leaves_one_window(transposed):
    assert_matches_reference(*built(strides=(2**30,) * 3, transposed=transposed))


@both_kinds
def test_a_batch_may_be_empty(transposed):
    assert_matches_reference(*built(transposed=transposed, batch=0))


def test_a_volume_may_have_no_windows():
    options = {"taps": (5, 1, 1), "padding": "VALID", "biases": False}
    assert_matches_reference(*built(**options))
    assert_operator(*built(transposed=True, **options), [np.zeros((1, 4, 5, 6, 3), "float32")])


def test_most_taps_may_reach_no_output():
    options = {"taps": (2**16, 1, 1), "strides": (2**16, 1, 1), "biases": False}
    assert_matches_reference(*built((1, 2, 3), channels=(1, 1), transposed=True, **options))


@pytest.mark.parametrize(
    ("sizes", "taps", "message"),
    [
        ((1, 1, 1), (256, 256, 1024), "packed weights .* the limit is 1073741824"),
        ((1, 1, 2**20), (32, 32, 1), "padded input .* the limit is 1073741824"),
    ],
)
def test_the_memory_of_a_convolution_is_limited(sizes, taps, message):
    model, _ = volume(np.random.default_rng(0), sizes, channels=(1, 1))
    model.operators[0].inputs[1] = model.input((*taps, 1, 1), "float32")
    with pytest.raises(elkhorn.UnsupportedError, match=message):
        elkhorn.load(model.build(model.outputs), "cpu")


def test_operators_that_share_weights_keep_their_own_strides_and_biases():
    model, inputs = volume(np.random.default_rng(0), (4, 4, 4), transposed=True)
    _, weights, x, biases = model.operators[0].inputs
    for stride, added in [(1, []), (2, [biases]), (1, [biases])]:
        shape = model.constant([1, 4, 4, 4 * stride, 3])
        model.outputs.append(model.tensor((), "float32"))
        strides = {"stride_d": 1, "stride_h": 1, "stride_w": stride}
        operands = [shape, weights, x, *added]
        model.operator("CONV_3D_TRANSPOSE", operands, model.outputs[-1:], **strides)
    assert_matches_reference(model.build(model.outputs), inputs)


@pytest.mark.parametrize(
    ("transposed", "operand", "values", "message"),
    [
        (False, 1, np.ones((1, 1, 1, 4, 3), "float32"), "do not fit 2 input channels"),
        (False, 1, np.ones((1, 1, 2, 3), "float32"), "must have 5 dimensions"),
        (False, 1, np.ones((1, 0, 1, 2, 3), "float32"), "with no elements"),
        (False, 1, np.ones((1, 1, 1, 2, 3), "int8"), "only these are supported: float32"),
        (False, 2, [1.0, 2.0], "has 2 values"),
        (True, 0, [1, 4, 5, 7, 3], r"cannot turn \(1, 4, 5, 6, 2\) into \(1, 4, 5, 7, 3\)"),
        (True, 0, [1, 4, 5, 6, 6], "cannot turn"),
        (True, 0, [2, 4, 5, 6, 3], "cannot turn"),
    ],
)
def test_operands_that_do_not_fit_are_refused(transposed, operand, values, message):
    model, inputs = volume(np.random.default_rng(0), transposed=transposed)
    model.operators[0].inputs[operand] = model.constant(values)
    with pytest.raises(elkhorn.Error, match=message):
        run_elkhorn(model.build(model.outputs), inputs)


@pytest.mark.parametrize("options", [{"strides": (1, 0, 1)}, {"dilations": (1, 1, -1)}])
def test_strides_and_dilations_must_be_positive(options):
    with pytest.raises(elkhorn.InvalidModelError, match="both must be positive"):
        run_elkhorn(*built(**options))
