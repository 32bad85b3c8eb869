"""Writes the models for the C tests of this folder into the working directory."""

from pathlib import Path

from support import decoder_cases, movement_cases
from support.random_graph import random_graph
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


def corpus():
    for name in movement_cases.MAKERS:
        for seed, dtype in enumerate(["uint8", "int8", "float32", "int64"]):
            yield movement_cases.make(name, seed, dtype).build()
    for seed in range(40):
        yield random_graph(seed)[0]
    for seed, dtype in enumerate(["uint8", "int8", "float32"]):
        yield decoder_cases.detection(seed, dtype, use_regular_nms=False)[0]
        yield decoder_cases.detection(seed, dtype, use_regular_nms=True)[0]
        yield decoder_cases.posenet(decoder_cases.random_pose_maps(seed), dtype)[0]


Path("external.tflite").write_bytes(with_external_step())
Path("corpus").mkdir(exist_ok=True)
for number, model in enumerate(corpus()):
    Path(f"corpus/{number}.tflite").write_bytes(model)
