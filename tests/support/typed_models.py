"""Small models of strings and of the rarer numeric types, and arrays for them."""

import functools

import ml_dtypes  # noqa: F401  (NumPy then knows its types by name)
import numpy as np

from support.open_models import apply
from support.tflite_writer import Model

SMALL_FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
NUMBERS = ["uint16", "uint32", "uint64", "float64", "complex64", "complex128", *SMALL_FLOATS]

# With zeros at the end, nothing at all, and bytes that are not UTF-8.
AWKWARD = [b"coral\0\0", b"", b"\xff\0\xfe", b"reef" * 1000]


def strings(values):
    return np.array(values, object)


def sample(dtype):
    """Four elements, in the shape (1, 4), that use the whole of their type."""
    if dtype == "string":
        return strings([AWKWARD])
    if np.dtype(dtype).kind == "u":
        return np.array([[0, 1, 2, np.iinfo(dtype).max]], dtype)
    reals = np.array([[0.1, -2.5, 96, 0]])
    return (reals + 1j * reals[:, ::-1] if np.dtype(dtype).kind == "c" else reals).astype(dtype)


@functools.cache
def echo(dtype="string", source="x", result="y"):
    """(1, -1), by default (1, 4) -> the same. "main" is "value" -> "same"."""
    model = Model()
    x = model.input((1, 4), dtype, name=source, signature=[1, -1])
    y = model.tensor((1, 4), dtype, name=result, signature=[1, -1])
    model.operator("RESHAPE", [x, model.constant([1, -1])], [y])
    model.signature("main", {"value": x}, {"same": y})
    return model.build([y])


@functools.cache
def labeller():
    """ "ids", int32 (1, 2) -> "labels", from a constant of AWKWARD, and "negated", a number."""
    model = Model()
    ids = model.input((1, 2), "int32", name="ids")
    labels = model.constant(strings(AWKWARD))
    return model.build(
        [
            apply(model, "GATHER", [labels, ids], (1, 2), "string", "labels"),
            apply(model, "NEG", [ids], (1, 2), "int32", "negated"),
        ]
    )


@functools.cache
def delay_line():
    """ "x", strings (-1,) -> "y", the x of two runs before, or [b"start"].

    Each run stores strings whose bytes are another variable's, while it replaces that variable.
    """
    model = Model()
    start = model.subgraph()
    for name in ("older", "newer"):
        first = start.constant(strings([b"start"]))
        start.operator("ASSIGN_VARIABLE", [start.handle(name), first], [])
    x = model.input((-1,), "string", name="x")
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    older, newer = model.handle("older"), model.handle("newer")
    y = apply(model, "READ_VARIABLE", [older], (-1,), "string", "y")
    last = apply(model, "READ_VARIABLE", [newer], (-1,), "string")
    model.operator("ASSIGN_VARIABLE", [newer, x], [])
    model.operator("ASSIGN_VARIABLE", [older, last], [])
    return model.build([y])


@functools.cache
def swapper():
    """ "a" and "b", strings (-1,), and "n", int32 (1,) -> "first", after n swaps in a loop."""
    model = Model()
    condition, body = model.subgraph(), model.subgraph()
    for graph in (model, condition, body):
        a, b = (graph.input((-1,), "string", name=name) for name in "ab")
        n = graph.input((1,), "int32", name="n")
    condition.outputs = [apply(condition, "NOT_EQUAL", [n, condition.constant([0])], (1,), "bool")]
    body.outputs = [b, a, apply(body, "SUB", [n, body.constant([1])], (1,), "int32")]
    outputs = [model.tensor((-1,), "string", name=name) for name in ("first", "second")]
    model.operator(
        "WHILE",
        [a, b, n],
        [*outputs, model.tensor((1,), "int32")],
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )
    return model.build(outputs[:1])


@functools.cache
def chooser():
    """ "flag", bool (1,), and "x", strings (-1,) -> "y": x if the flag is set, or else AWKWARD."""
    model = Model()
    flag, x = model.input((1,), "bool", name="flag"), model.input((-1,), "string", name="x")
    kept, replaced = model.subgraph(), model.subgraph()
    kept.outputs = [kept.input((-1,), "string")]
    replaced.input((-1,), "string")
    replaced.outputs = [replaced.constant(strings(AWKWARD))]
    y = model.tensor((-1,), "string", name="y")
    model.operator(
        "IF", [flag, x], [y], then_subgraph_index=kept.index, else_subgraph_index=replaced.index
    )
    return model.build([y])


@functools.cache
def stretcher():
    """ "x", strings (1, 1) -> "y", (1, 8), which repeats it."""
    model = Model()
    x = model.input((1, 1), "string", name="x")
    return model.build([apply(model, "TILE", [x, model.constant([1, 8])], (1, 8), "string", "y")])


@functools.cache
def repeater(stores=False):
    """ "x", strings (1,), and "ids", int32 zeros (-1,) -> x for each id. With `stores`, those go to
    a variable, and it returns the ids."""
    model = Model()
    x, ids = model.input((1,), "string", name="x"), model.input((-1,), "int32", name="ids")
    y = apply(model, "GATHER", [x, ids], (-1,), "string", "y")
    if stores:
        model.operator("ASSIGN_VARIABLE", [model.handle("kept"), y], [])
    return model.build([ids if stores else y])
