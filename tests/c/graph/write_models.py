"""Writes the model for the C tests of this folder into the working directory."""

from pathlib import Path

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
    return model.build([y, old_total])


Path("external.tflite").write_bytes(with_external_step())
