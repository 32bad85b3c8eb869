"""Writes the models for the C tests of this folder into the working directory."""

from pathlib import Path

import numpy as np

from support import lookup_cases
from support.open_models import apply, doubler
from support.tflite_writer import Model


def with_external_step():
    """y = -outside(-x, total), where "outside" may rewrite the variable."""
    model = Model()
    x = model.input((4,), "int32", name="x")
    total = model.tensor((4,), "int8", 1.0, 3, name="total", variable=True)
    before, after, y = (model.tensor((4,), "int32", name=n) for n in ("before", "after", "y"))
    old_total = model.tensor((), "int8", 1.0, 3)
    model.operator("RESHAPE", [total, model.constant([2, 2])], [old_total])
    model.operator("NEG", [x], [before])
    model.custom("outside", [before, total], [after])
    model.operator("NEG", [after], [y])
    model.metadata = {"first": b"one", "second": b"another"}
    return model.build([y, old_total])


def two_products():
    """Two entry points whose subgraphs widen and multiply by the same float16 buffer."""
    model = Model()
    buffer = model.tensors[model.constant(np.ones((512, 512), np.float16))].buffer
    for name, graph in (("first", model), ("second", model.subgraph())):
        x, halves = graph.input((-1, 512), "float32"), graph.tensor((512, 512), "float16")
        graph.tensors[halves].buffer = buffer
        weights = apply(graph, "DEQUANTIZE", [halves], (512, 512))
        graph.outputs = [apply(graph, "FULLY_CONNECTED", [x, weights, None], (-1, 512))]
        graph.signature(name, {"x": x}, {"y": graph.outputs[0]})
    return model.build(model.outputs)


def reading_text(operator):
    """Has no input, and reads a string of 64 KiB whose result is small."""
    model, text = Model(), lookup_cases.strings([b"a" * 2**16])
    if operator == "SKIP_GRAM":
        result = model.tensor((), "string")
        model.operator(operator, [model.constant(text)], [result], ngram_size=2)
    else:
        start = lookup_cases.initializer(model, lookup_cases.strings([b"a"]), np.array([1]))
        model.operator("CALL_ONCE", [], [], init_subgraph_index=start)
        handle = lookup_cases.table_handle(model, "string")
        result = lookup_cases.find(model, handle, model.constant(text), np.array(-1))[0]
    return model.build([apply(model, "SHAPE", [result], (1,), "int32")])


Path("skip_gram.tflite").write_bytes(reading_text("SKIP_GRAM"))
Path("find.tflite").write_bytes(reading_text("HASHTABLE_FIND"))
Path("doubler.tflite").write_bytes(doubler())
Path("two_products.tflite").write_bytes(two_products())
Path("external.tflite").write_bytes(with_external_step())
