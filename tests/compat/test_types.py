"""Strings and the rarer types through `elkhorn.compat.Interpreter`, beside LiteRT's."""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert
from numpy.testing import assert_array_equal

from elkhorn import compat
from support.narrow_cases import set_blocks
from support.tflite_writer import Model
from support.typed_models import AWKWARD, NUMBERS, echo, labeller, sample, strings


def both(model):
    return [
        compat.Interpreter(model_content=model),
        litert.Interpreter(
            model_content=model, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF
        ),
    ]


def pass_through(dtype):
    model = Model()
    x = model.input((1, 4), dtype)
    model.signature("main", {"x": x}, {"y": x})
    return model.build([x])


def given_back(interpreter, x):
    """By index, after a resize, and through the signature."""
    interpreter.resize_tensor_input(0, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(0), interpreter.get_signature_runner()(x=x[:, ::-1])["y"]


BITS = np.array([[1, 7, 9, 200]], np.uint8)
CASES = [
    *((dtype, sample(dtype)) for dtype in [*NUMBERS, "string"] if "float8" not in dtype),
    ("string", np.array([[b"a\0b", b""]])),
    ("string", np.array([["\xe9", "reef", ""]])),
    ("float8_e4m3fn", BITS),
    ("float8_e5m2", BITS.view(np.int8)),
    ("int4", np.int8([[-8, -1, 7]])),
    ("uint4", np.uint8([[0, 8, 15]])),
]


@pytest.mark.parametrize(("dtype", "x"), CASES)
def test_inputs_and_outputs_are_litert_s(dtype, x):
    ours, theirs = both(pass_through(dtype))
    assert ours.get_input_details()[0]["dtype"] is theirs.get_input_details()[0]["dtype"]
    for got, wanted in zip(given_back(ours, x), given_back(theirs, x), strict=True):
        assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", [*NUMBERS, "string", "int4", "uint4", "int2"])
def test_constants_are_litert_s(dtype):
    model = Model()
    if dtype in ("int4", "uint4", "int2"):
        index = model.constant(np.arange(-7, 8, dtype=np.int8).reshape(3, 5), stored_as=dtype)
    else:
        index = model.constant(sample(dtype))
    ours, theirs = both(model.build([index]))
    assert ours.get_tensor_details()[index]["dtype"] is theirs.get_tensor_details()[index]["dtype"]
    assert_array_equal(ours.get_tensor(index), theirs.get_tensor(index), strict=True)
    ours.allocate_tensors()
    ours.invoke()
    assert_array_equal(ours.get_tensor(index), theirs.get_tensor(index), strict=True)


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_block_wise_quantization_is_described_as_in_litert(has_zero_points):
    model = Model()
    weights = model.constant(np.ones((2, 64), np.int8), stored_as="int4")
    scales = model.constant(np.float16([[1, 2], [3, 4]]))
    zero_points = model.constant([[0, 1], [-2, 3]]) if has_zero_points else -1
    set_blocks(model, weights, scales, zero_points, block_size=32)
    ours, theirs = (
        each.get_tensor_details()[weights]["quantization_parameters"]
        for each in both(model.build([scales]))
    )
    assert ours["block_size"] == 32
    for key in theirs:
        assert_array_equal(ours[key], theirs[key], strict=True)


def test_strings_come_out_beside_numbers():
    results = []
    for interpreter in both(labeller()):
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, np.int32([[2, 0]]))
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        results.append([interpreter.get_tensor(each["index"]).tolist() for each in outputs])
    assert results[0] == results[1] == [[[AWKWARD[2], AWKWARD[0]]], [[-2, 0]]]


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (np.zeros((1, 4), np.uint8), "Got value of type UINT8 but expected type STRING"),
        (strings([[b"a"]]), "Dimension mismatch"),
        (strings([[1, 2, 3, 4]]), None),
    ],
)
def test_wrong_strings_are_refused_as_in_litert(x, reason):
    for interpreter in both(pass_through("string")):
        interpreter.allocate_tensors()
        with pytest.raises(ValueError, match=reason):
            interpreter.set_tensor(0, x)


@pytest.mark.parametrize("dtype", ["string", "float8_e5m2"])
def test_views_stay_live(dtype):
    interpreter = compat.Interpreter(model_content=echo(dtype))
    interpreter.allocate_tensors()
    x, y = interpreter.tensor(0)(), interpreter.tensor(1)()
    interpreter.invoke()
    assert y.tolist() == [[b"" if dtype == "string" else 0] * 4]
    x[...] = sample(dtype).view(x.dtype)
    interpreter.invoke()
    assert y.tolist() == sample(dtype).view(x.dtype).tolist()


@pytest.mark.parametrize("dtype", ["float32", "bool", "string"])
def test_a_tensor_with_no_dimensions_is_a_scalar_unless_it_is_a_string(dtype):
    model = Model()
    x = model.input((1,), "int32")
    value = model.constant(strings(b"a") if dtype == "string" else np.ones((), dtype))
    model.signature("main", {"x": x}, {"y": value})
    seen = []
    for interpreter in both(model.build([value])):
        interpreter.allocate_tensors()
        given = interpreter.get_signature_runner()(x=np.int32([0]))["y"]
        seen.append((repr(interpreter.get_tensor(value)), repr(given)))
    assert seen[0] == seen[1]
