"""Small models with open shapes, entry points, loops and variables, whose results are obvious."""

import functools

import numpy as np

from support.tflite_writer import Model


def apply(graph, operator, inputs, shape, dtype="float32", name=None, **options):
    """The one output of a new operator."""
    output = graph.tensor(shape, dtype, name=name)
    graph.operator(operator, inputs, [output], **options)
    return output


@functools.cache
def mirror():
    """ "x", float32 (1, 3) -> "reversed", and "twice", (1, 6), which repeats x."""
    model = Model()
    x = model.input((1, 3), "float32", name="x")
    backwards = apply(model, "REVERSE_V2", [x, model.constant([1])], (1, 3), "float32", "reversed")
    twice = apply(model, "TILE", [x, model.constant([1, 2])], (1, 6), "float32", "twice")
    return model.build([backwards, twice])


@functools.cache
def doubler(source="x", result="doubled"):
    """float32 (1, -1), by default (1, 4) -> twice that. "serving_default" is "value" -> "twice"."""
    model = Model()
    x = model.input((1, 4), "float32", name=source, signature=[1, -1])
    y = model.tensor((1, 4), "float32", name=result, signature=[1, -1])
    model.operator("ADD", [x, x], [y])
    model.signature("serving_default", {"value": x}, {"twice": y})
    return model.build([y])


@functools.cache
def pair_sums():
    """ "x", float32 (1, -1) -> "sums" of adjacent pairs. It cannot run on its default, (1, 1)."""
    model = Model()
    x = model.input((1, -1), "float32", name="x")
    pairs = apply(model, "RESHAPE", [x, model.constant([1, -1, 2])], (1, -1, 2))
    sums = apply(model, "SUM", [pairs, model.constant([2])], (1, -1), name="sums")
    return model.build([sums])


@functools.cache
def counter():
    """ "n", int32 (1,) -> "numbers", from 0 to n - 1: the input's value decides the shape."""
    model = Model()
    n = model.input((1,), "int32", name="n")
    limit = apply(model, "RESHAPE", [n, model.constant(np.zeros(0, np.int32))], (), "int32")
    bounds = [model.constant(0), limit, model.constant(1)]
    return model.build([apply(model, "RANGE", bounds, (-1,), "int32", "numbers")])


def loop(graph, count, carried, shapes, step):
    """Adds a WHILE that replaces the float32 tensors `carried` by `step(body, tensors)`.

    It repeats while an int32 (1,) that counts from 0 differs from `count`, so for ever if that is
    negative. Returns the last values.
    """
    condition, body = graph.subgraph(), graph.subgraph()
    for part in (condition, body):
        done, wanted = part.input((1,), "int32"), part.input((1,), "int32")
        values = [part.input(shape, "float32") for shape in shapes]
        if part is condition:
            part.outputs = [apply(part, "NOT_EQUAL", [done, wanted], (1,), "bool")]
        else:
            following = apply(part, "ADD", [done, part.constant([1])], (1,), "int32")
            part.outputs = [following, wanted, *step(part, values)]
    outputs = [graph.tensor((1,), "int32"), graph.tensor((1,), "int32")]
    outputs += [graph.tensor(shape, "float32") for shape in shapes]
    graph.operator(
        "WHILE",
        [graph.constant([0]), count, *carried],
        outputs,
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )
    return outputs[2:]


def _repeater(shape, step):
    model = Model()
    x, n = model.input(shape, "float32", name="x"), model.input((1,), "int32", name="n")
    (y,) = loop(model, n, [x], [shape], lambda body, values: [step(body, values[0])])
    model.tensors[y].name = "y"
    return model.build([y])


@functools.cache
def incrementer():
    """ "x", float32 (1, -1), and "n", int32 (1,) -> "y", x + n, in a loop. n = -1 never ends."""
    return _repeater((1, -1), lambda body, x: apply(body, "ADD", [x, body.constant(1.0)], (1, -1)))


@functools.cache
def grower():
    """ "x", float32 (-1,), and "n", int32 (1,) -> "y", which is x repeated 2**n times."""
    return _repeater((-1,), lambda body, x: apply(body, "CONCATENATION", [x, x], (-1,), axis=0))


def _start_total(model):
    """Adds the CALL_ONCE that sets the variable "total" to [100, 100]."""
    if model.index == 0:
        start = model.subgraph()
        total = start.handle("total")
        start.operator("ASSIGN_VARIABLE", [total, start.constant([100.0, 100.0])], [])
    model.operator("CALL_ONCE", [], [], init_subgraph_index=1)


@functools.cache
def accumulator(ballast_bytes=0):
    """Has a float32 (2,) variable, "total", which starts at [100, 100], and three entry points.

    "add", which is also the main graph: "x" (2,) -> "total", after adding x to it.
    "peek": "scale" (1,) -> "scaled", the total times the scale.
    "add_then_pick": "x" (2,) and int32 "index" (1,) -> "picked", the new total[index]. An index
    out of range fails the request, after the variable was assigned.

    `ballast_bytes` of weights, which add 0 to the result of "add", make the model large.
    """

    def add_to_total(graph, x):
        _start_total(graph)
        handle = graph.handle("total")
        total = apply(graph, "ADD", [apply(graph, "READ_VARIABLE", [handle], (2,)), x], (2,))
        graph.operator("ASSIGN_VARIABLE", [handle, total], [])
        return apply(graph, "READ_VARIABLE", [handle], (2,), name="total")

    model = Model()
    addend = x = model.input((2,), "float32", name="x")
    if ballast_bytes:
        rows = ballast_bytes // 1024
        wide = apply(model, "TILE", [x, model.constant([128])], (256,))
        weights = model.constant(np.zeros((rows, 256), np.float32))
        zeros = apply(model, "FULLY_CONNECTED", [wide, weights, None], (1, rows))
        zero = apply(model, "REDUCE_MAX", [zeros, model.constant([1])], (1,))
        addend = apply(model, "ADD", [x, zero], (2,))
    total = add_to_total(model, addend)
    model.signature("add", {"x": x}, {"total": total})

    peek = model.subgraph()
    scale = peek.input((1,), "float32", name="peek_scale:0")
    _start_total(peek)
    current = apply(peek, "READ_VARIABLE", [peek.handle("total")], (2,))
    peek.outputs = [apply(peek, "MUL", [current, scale], (2,))]
    peek.signature("peek", {"scale": scale}, {"scaled": peek.outputs[0]})

    pick = model.subgraph()
    index, x = pick.input((1,), "int32"), pick.input((2,), "float32")
    pick.outputs = [apply(pick, "GATHER", [add_to_total(pick, x), index], (1,))]
    pick.signature("add_then_pick", {"x": x, "index": index}, {"picked": pick.outputs[0]})
    return model.build([total])


@functools.cache
def calculator():
    """Stateless entry points on float32 (-1,) tensors, whose names are not in the graphs' order.

    "combine", which is also the main graph: "right", "left" -> "sum", "difference" (left - right).
    "negate": "x" -> "negated".
    """
    model = Model()
    left, right = (model.input((-1,), "float32", name=f"combine_{n}:0") for n in ("left", "right"))
    difference, total = (apply(model, name, [left, right], (-1,)) for name in ("SUB", "ADD"))
    model.signature(
        "combine", {"right": right, "left": left}, {"sum": total, "difference": difference}
    )
    negate = model.subgraph()
    x = negate.input((-1,), "float32")
    negate.outputs = [apply(negate, "NEG", [x], (-1,))]
    negate.signature("negate", {"x": x}, {"negated": negate.outputs[0]})
    return model.build([difference, total])
