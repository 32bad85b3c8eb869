"""Random programs of arithmetic, variables, branches, loops and shapes that depend on values.

Each takes "x", float32 (-1,), and "n", an int32 (1,) from 1 to 3. Every tensor is a float32 vector
of small integers, so results are exact.
"""

import numpy as np

from support.open_models import apply, loop
from support.tflite_writer import Model

VARIABLES = ("a", "b", "c")
ANY = (-1,)


class _Scope:
    """One subgraph under construction, and the tensors that its statements may use."""

    def __init__(self, rng, graph, vectors, n, depth, handles=()):
        self.rng, self.graph, self.n, self.depth = rng, graph, n, depth
        self.vectors = list(vectors)
        self.handles = [*handles, *(graph.handle(name) for name in VARIABLES)]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def vector(self):
        return self.pick(self.vectors)

    def apply(self, operator, inputs, shape=ANY, dtype="float32", **options):
        return apply(self.graph, operator, inputs, shape, dtype, **options)

    def total(self):
        return self.apply("SUM", [self.vector(), self.graph.constant([0])], (1,), keep_dims=True)

    def arithmetic(self):
        mixed = self.apply(self.pick(["ADD", "SUB"]), [self.vector(), self.total()])
        return self.apply("FLOOR_MOD", [mixed, self.graph.constant([97.0])])

    def shift(self):
        """The last three of two vectors joined, as a streaming model keeps its past."""
        joined = self.apply("CONCATENATION", [self.vector(), self.vector()], axis=0)
        bounds = [self.graph.constant([k]) for k in (-3, 0, 1)]
        return self.apply("STRIDED_SLICE", [joined, *bounds], end_mask=1)

    def repeat(self):
        """Its shape is a value that the graph has just computed."""
        times = self.apply("ADD", [self.n, self.graph.constant([1])], (1,), "int32")
        return self.apply("TILE", [self.shift(), times])

    def fill(self):
        """Its shape is another tensor's."""
        shape = self.apply("SHAPE", [self.vector()], (1,), "int32", out_type="INT32")
        return self.apply("BROADCAST_TO", [self.total(), shape], version=2)

    def read(self):
        """LiteRT gives the result the variable's shape only if the file states none."""
        return self.apply("READ_VARIABLE", [self.pick(self.handles)], ())

    def assign(self):
        value = self.vector()
        self.graph.operator("ASSIGN_VARIABLE", [self.pick(self.handles), value], [])
        return value

    def branch(self):
        """Both sides get a handle as an argument, so it is not known when they are loaded."""
        sides = [self.graph.subgraph(), self.graph.subgraph()]
        for side in sides:
            x, n = side.input(ANY, "float32"), side.input((1,), "int32")
            handle = side.input((), "resource")
            side.outputs = [_Scope(self.rng, side, [x], n, self.depth + 1, [handle] * 3).write(3)]
        condition = self.apply("LESS", [self.total(), self.graph.constant([60.0])], (1,), "bool")
        return self.apply(
            "IF",
            [condition, self.vector(), self.n, self.pick(self.handles)],
            then_subgraph_index=sides[0].index,
            else_subgraph_index=sides[1].index,
        )

    def repeat_statements(self):
        def step(body, values):
            return [_Scope(self.rng, body, values, body.inputs[1], self.depth + 1).write(3)]

        return loop(self.graph, self.n, [self.vector()], [ANY], step)[0]

    def write(self, count):
        """Adds statements, and returns a new tensor that depends on the last."""
        kinds = [self.arithmetic, self.shift, self.repeat, self.fill, *[self.read, self.assign] * 2]
        kinds += [self.branch, self.repeat_statements] * (self.depth < 2)
        for _ in range(count):
            self.vectors.append(self.pick(kinds)())
        return self.apply("FLOOR_MOD", [self.vectors[-1], self.graph.constant([89.0])])


def random_program(seed):
    rng, model = np.random.default_rng(seed), Model()
    start = model.subgraph()
    for number, name in enumerate(VARIABLES):
        start.operator("ASSIGN_VARIABLE", [start.handle(name), start.constant([number, 7.0])], [])
    x, n = model.input(ANY, "float32", name="x"), model.input((1,), "int32", name="n")
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    scope = _Scope(rng, model, [x], n, depth=0)
    last = scope.write(10)
    everything = scope.apply("CONCATENATION", scope.vectors, axis=0)
    return model.build([last, everything])
