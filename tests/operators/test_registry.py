"""elkhorn has every operator that the installed LiteRT has a kernel for."""

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import elkhorn
from support.tflite_writer import Model

BUILTINS = {name: code for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
del BUILTINS["CUSTOM"], BUILTINS["PLACEHOLDER_FOR_GREATER_OP_CODES"]

# Those of LiteRT's own resolver, and those that its default delegate adds.
CUSTOM = [
    "AudioSpectrogram",
    "Mfcc",
    "NumericVerify",
    "TFLite_Detection_PostProcess",
    "aeq.hadamard_rotation",
    "Convolution2DTransposeBias",
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
]


def litert_resolves(code, version, resolver):
    """LiteRT looks up every code that a file lists, so no operator has to use it."""
    model = Model()
    x = model.input((2,), "float32")
    model._append((code, None, version), [x], [x])
    model.operators.clear()
    try:
        Interpreter(model_content=model.build([x]), experimental_op_resolver_type=resolver)
    except ValueError:
        return False
    return True


def litert_has(name):
    resolvers = (OpResolverType.AUTO, OpResolverType.BUILTIN_REF)
    return any(litert_resolves(BUILTINS[name], v, each) for each in resolvers for v in (1, 2, 3))


def elkhorn_lacks(name):
    """An operator that it has may well refuse these operands, but for another reason."""
    model = Model()
    x, y = model.input((2,), "float32"), model.tensor((2,), "float32")
    (model.operator if name in BUILTINS else model.custom)(name, [x], [y])
    try:
        return f"lacks: {name}." in elkhorn.inspect(model.build([y])).refusal
    except elkhorn.InvalidModelError:
        return False


def test_the_builtin_operators_that_elkhorn_lacks_are_those_that_litert_lacks():
    lacking = {name for name in BUILTINS if elkhorn_lacks(name)}
    assert lacking == {name for name in BUILTINS if not litert_has(name)}
    assert "STABLEHLO_SORT" in lacking and "CONV_2D" not in lacking


@pytest.mark.parametrize("name", CUSTOM)
def test_elkhorn_has_the_custom_operators_of_stock_litert(name):
    assert not elkhorn_lacks(name) and elkhorn_lacks(name + "2")
