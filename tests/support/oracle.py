"""Holds the CPU device to LiteRT's reference kernels."""

import os
import zlib

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import elkhorn
from support import model_variants
from support.random_arrays import random_array as random_array

THREAD_COUNTS = (1, 3)

# Variants are slow to write, so they are tried for each test's first model and one in this many.
VARIED_ONE_IN = 10
_tests_seen = set()


def run_reference(model, inputs):
    """The outputs of LiteRT's reference kernels for the bytes of a model."""
    return run_reference_in_turn(model, [inputs])[0]


def run_reference_in_turn(model, calls):
    """The same for each list of inputs, on one interpreter that keeps its state."""
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        # Otherwise LiteRT may work in place on a tensor whose RESHAPE is still needed.
        experimental_preserve_all_tensors=True,
    )
    return [_invoke(interpreter, inputs) for inputs in calls]


def run_default(model, inputs):
    """The same for LiteRT's default kernels, which are XNNPACK's where it has one."""
    return _invoke(Interpreter(model_content=model, num_threads=1), inputs)


def _invoke(interpreter, inputs):
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if tuple(detail["shape"]) != np.shape(array):
            interpreter.resize_tensor_input(detail["index"], np.shape(array))
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def run_elkhorn(model, inputs, threads=1):
    with elkhorn.open("cpu", threads=threads) as device:
        return list(device.load(model).run(list(inputs)))


def assert_close(outputs, expected, *, rtol=1e-4, atol=1e-5):
    """Integers must be exact and reals close."""
    for got, wanted in zip(outputs, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def assert_outputs(model, inputs, expected, **tolerances):
    """The outputs must be close to those expected, and identical at every thread count."""
    first, *others = (run_elkhorn(model, inputs, threads) for threads in THREAD_COUNTS)
    assert_close(first, expected, **tolerances)
    for outputs in others:
        for got, wanted in zip(outputs, first, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg="the thread count changed a result")


def assert_matches_reference(model, inputs, **tolerances):
    assert_outputs(model, inputs, run_reference(model, inputs), **tolerances)


def reference_at_other_shapes(model, inputs, rng):
    """Inputs that are longer along one axis, with the outputs, wherever LiteRT takes them."""
    if not inputs or model_variants.has_channels_fixed_by_scales(model):
        return
    for axis in range(-np.ndim(inputs[0]), 0):
        longer = model_variants.resized(inputs, axis, inputs[0].shape[axis] + rng.integers(1, 9))
        try:
            yield longer, run_reference(model, longer)
        except (RuntimeError, ValueError):
            continue


def assert_variants(model, inputs, expected, *, resize, **tolerances):
    """The model gives the same with open shapes, and with its constants computed.

    With `resize`, the one package with open shapes must also follow LiteRT at other shapes.
    """
    rng = np.random.default_rng(zlib.crc32(model))
    others = list(reference_at_other_shapes(model, inputs, rng)) if resize else []
    with elkhorn.open("cpu", threads=int(rng.choice(THREAD_COUNTS))) as device:
        package = device.load(model_variants.with_open_shapes(model))
        for arrays, wanted in [(inputs, expected), *others, (inputs, expected)]:
            package.reset_state()
            assert_close(package.run(list(arrays)), wanted, **tolerances)
        for variant, added in [
            model_variants.with_constants_as_inputs(model),
            model_variants.with_constants_as_inputs(model, rng),
            model_variants.with_constants_from_shapes(model),
        ]:
            if added:
                assert_close(device.load(variant).run([*inputs, *added]), expected, **tolerances)


def assert_operator(model, inputs, expected=None, **tolerances):
    """Checks a small model, and for a fixed sample of models their variants too.

    The outputs are those `expected`, or else LiteRT's.
    """
    resize = expected is None
    expected = run_reference(model, inputs) if resize else expected
    assert_outputs(model, inputs, expected, **tolerances)
    test = os.environ.get("PYTEST_CURRENT_TEST")
    is_first = test not in _tests_seen
    _tests_seen.add(test)
    if is_first or zlib.crc32(model) % VARIED_ONE_IN == 0:
        assert_variants(model, inputs, expected, resize=resize, **tolerances)
