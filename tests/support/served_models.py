"""Small models whose results NumPy can tell, for the tests of the server."""

import numpy as np

from support.protocol import infer_request
from support.tflite_writer import Model


def arithmetic():
    """From "a" and "b", both int32 (1, 4), computes "sum" and "difference"."""
    model = Model()
    a, b = (model.input((1, 4), "int32", name=name) for name in "ab")
    outputs = [model.tensor((1, 4), "int32", name=name) for name in ("sum", "difference")]
    model.operator("ADD", [a, b], outputs[:1], fused_activation_function="NONE")
    model.operator("SUB", [a, b], outputs[1:], fused_activation_function="NONE")
    return model.build(outputs)


A, B = np.int32([[1, 20, 300, -4]]), np.int32([[5, 6, 7, 8]])


def arithmetic_request(model="arithmetic", **parameters):
    return infer_request(model, {"a": A, "b": B}, **parameters)


def assert_serves_arithmetic(connection, model="arithmetic", **options):
    np.testing.assert_array_equal(
        connection.infer(arithmetic_request(model), **options), [A + B, A - B]
    )


def echo(size, dtype="uint8"):
    """Returns "x", of shape (1, size), as "y"."""
    model = Model()
    x, y = model.input((1, size), dtype, name="x"), model.tensor((1, size), dtype, name="y")
    model.operator("RESHAPE", [x, model.constant([1, size])], [y])
    return model.build([y])
