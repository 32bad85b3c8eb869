"""Models with STABLEHLO_COMPOSITE and STABLEHLO_CASE."""

import numpy as np

from support.tflite_writer import Model

SHAPE = (-1, 3)


def call(graph, callee, inputs, dtype="float32", *coding):
    """A composite that stands for `callee`. Returns its outputs."""
    outputs = [graph.tensor(SHAPE, dtype, *coding) for _ in callee.outputs]
    graph.operator(
        "STABLEHLO_COMPOSITE",
        inputs,
        outputs,
        name=b"test.block",
        decomposition_subgraph_index=callee.index,
        composite_attributes=[0],
    )
    return outputs


def _fill(graph, rng, callees, steps):
    """Gives a graph two inputs and random steps. Returns the results of those."""
    inputs = [graph.input(SHAPE, "float32") for _ in range(2)]
    results = []
    for _ in range(steps):
        operands = [int(each) for each in rng.choice(inputs + results, 2)]
        if callees and rng.random() < 0.6:
            results += call(graph, callees[rng.integers(len(callees))], operands)
            continue
        if rng.random() < 0.3:
            operands[1] = graph.constant(rng.standard_normal(3).astype(np.float32))
        results.append(graph.tensor(SHAPE, "float32"))
        graph.operator(str(rng.choice(["ADD", "SUB", "MAXIMUM"])), operands, results[-1:])
    return results


def nested(seed):
    """Decompositions that call one another, and that several composites share."""
    rng, model, callees = np.random.default_rng(seed), Model(), []
    for _ in range(rng.integers(1, 4)):
        graph = model.subgraph()
        graph.outputs = _fill(graph, rng, callees, rng.integers(2, 4))[-rng.integers(1, 3) :]
        callees.append(graph)
    last = _fill(model, rng, callees, 3)[-2:]
    return model.build(call(model, callees[-1], last))


def passing_through():
    """Gives (x, -x, -x, a constant), which only a call can do."""
    model = Model()
    graph = model.subgraph()
    x, negated = graph.input(SHAPE, "float32"), graph.tensor(SHAPE, "float32")
    graph.operator("NEG", [x], [negated])
    graph.outputs = [x, negated, negated, graph.constant([[1.0, 2.0, 3.0]])]
    return model.build(call(model, graph, [model.input(SHAPE, "float32")]))


def switch(addends):
    """Of an index and x, gives x plus that one of `addends`."""
    model = Model()
    index, x = model.input((1,), "int32"), model.input(SHAPE, "float32")
    branches = [model.subgraph() for _ in addends]
    for graph, addend in zip(branches, addends, strict=True):
        inner = graph.input(SHAPE, "float32")
        graph.outputs = [graph.tensor(SHAPE, "float32")]
        graph.operator("ADD", [inner, graph.constant([float(addend)])], graph.outputs)
    y = model.tensor(SHAPE, "float32")
    indices = [graph.index for graph in branches]
    model.operator("STABLEHLO_CASE", [index, x], [y], branch_subgraph_indices=indices)
    return model.build([y])
