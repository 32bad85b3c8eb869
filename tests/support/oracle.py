"""Holds the CPU device to LiteRT's reference kernels."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import elkhorn

THREAD_COUNTS = (1, 3)


def random_array(rng, shape, dtype):
    """8-bit and 16-bit integers over their whole range; wider ones and reals of modest size."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.standard_normal(shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.integers(0, 2, shape), dtype)
    limits = np.iinfo(dtype if dtype.itemsize <= 2 else np.int16)
    return np.asarray(rng.integers(limits.min, limits.max, shape, endpoint=True), dtype)


def run_reference(model, inputs):
    """The outputs of LiteRT's reference kernels for the bytes of a model."""
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        # Otherwise LiteRT may work in place on a tensor whose RESHAPE is still needed.
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def run_elkhorn(model, inputs, threads=1):
    with elkhorn.open("cpu", threads=threads) as device:
        return list(device.load(model).run(list(inputs)))


def assert_outputs(model, inputs, expected, *, rtol=1e-4, atol=1e-5):
    """Integers must be exact and reals close, and all identical at every thread count."""
    first, *others = (run_elkhorn(model, inputs, threads) for threads in THREAD_COUNTS)
    for got, wanted in zip(first, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(got, wanted)
    for outputs in others:
        for got, wanted in zip(outputs, first, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg="the thread count changed a result")


def assert_matches_reference(model, inputs, **tolerances):
    assert_outputs(model, inputs, run_reference(model, inputs), **tolerances)
