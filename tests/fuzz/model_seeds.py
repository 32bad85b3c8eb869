"""Small sound models for the fuzzers to start from: each operator, and each kind of package."""

import io
import zipfile
from dataclasses import replace

import numpy as np

from support import (
    argmax_pooling_cases,
    composite_cases,
    decoder_cases,
    indexing_cases,
    lookup_cases,
    matrix_cases,
    movement_cases,
    narrow_cases,
    open_models,
    signal_cases,
    type_cases,
    typed_models,
    volume_cases,
)
from support import dwn1_writer as packages
from support.dwn1_writer import Buffer, Data, Executable, Layer, package, tiled
from support.random_graph import random_graph
from support.random_program import random_program
from support.recurrent_cases import seeds as recurrent_seeds
from support.sparse_cases import densified
from support.tflite_writer import Model

IMAGE = (1, 4, 5, 6)
FLOAT, BYTES = ["float32"], ["uint8", "int8"]
QUANTIZED = [*BYTES, "int16"]
NUMBERS = [*FLOAT, *QUANTIZED, "int32", "int64"]

RELU = {"fused_activation_function": "RELU6"}
STRIDES = {"padding": "VALID", "stride_w": 2, "stride_h": 1, **RELU}
DILATED = {"dilation_w_factor": 2, "dilation_h_factor": 2, **STRIDES}
WINDOW = {"filter_width": 2, "filter_height": 3, **STRIDES}

# Operators, their types, operands and options. A tuple is the shape of an input, a list is a
# constant, and a dict is the shape of weights, of int8 weights, of weights whose zero point is
# off centre, or of a bias.
SIGNATURES = [
    ("ADD SUB MUL DIV", NUMBERS, [IMAGE, (5, 1)], RELU),
    ("FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM", NUMBERS, [IMAGE, (6,)], {}),
    ("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", NUMBERS[::2], [IMAGE, ()], {}),
    ("POW SQUARED_DIFFERENCE", [*FLOAT, "int32"], [IMAGE, IMAGE], {}),
    ("ADD_N", [*FLOAT, "int32"], [IMAGE, IMAGE, IMAGE], {}),
    ("POW", FLOAT, [IMAGE, [3.0]], {}),
    ("SLICE", ["int32"], [(5, 6), (2,), [2, 3]], {}),
    ("ATAN2", FLOAT, [IMAGE, IMAGE], {}),
    ("CUMSUM", [*FLOAT, "int64"], [IMAGE, [2]], {"exclusive": True, "reverse": True}),
    ("LOCAL_RESPONSE_NORMALIZATION", FLOAT, [IMAGE], {"radius": 2, "bias": 1.0, "beta": 0.5}),
    ("PRELU SQUARED_DIFFERENCE", BYTES, [IMAGE, {"weights": (6,)}], {}),
    ("LOGICAL_AND LOGICAL_OR", ["bool"], [IMAGE, (1,)], {}),
    ("LOGICAL_NOT", ["bool"], [IMAGE], {}),
    ("CEIL COS FLOOR ROUND SIGN SIN SQUARE", FLOAT, [IMAGE], {}),
    ("ABS NEG CAST", NUMBERS, [IMAGE], {}),
    ("ELU GELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX", FLOAT + BYTES, [IMAGE], {}),
    ("EXP LOG LOGISTIC TANH RSQRT SQRT", FLOAT + QUANTIZED, [IMAGE], {}),
    ("RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 QUANTIZE", FLOAT + QUANTIZED, [IMAGE], {}),
    ("DEQUANTIZE", [*QUANTIZED, "float16"], [IMAGE], {}),
    ("LEAKY_RELU", FLOAT + QUANTIZED, [IMAGE], {"alpha": 0.1}),
    ("SOFTMAX", FLOAT + QUANTIZED, [IMAGE], {"beta": 1.0}),
    ("SELECT SELECT_V2", FLOAT + BYTES, ["condition", IMAGE, IMAGE], {}),
    ("MEAN SUM REDUCE_MAX REDUCE_MIN", NUMBERS, [IMAGE, [1, 2]], {"keep_dims": True}),
    ("REDUCE_PROD", [*FLOAT, "int64"], [IMAGE, [3]], {}),
    ("REDUCE_ALL REDUCE_ANY", ["bool"], [IMAGE, [1]], {}),
    ("ARG_MAX ARG_MIN", NUMBERS[::2], [IMAGE, [3]], {"output_type": "INT32"}),
    ("AVERAGE_POOL_2D MAX_POOL_2D", FLOAT + QUANTIZED, [IMAGE], WINDOW),
    ("L2_POOL_2D", FLOAT, [IMAGE], WINDOW),
    ("RESIZE_BILINEAR", FLOAT + QUANTIZED, [IMAGE, [7, 3]], {"half_pixel_centers": True}),
    ("RESIZE_NEAREST_NEIGHBOR", FLOAT + BYTES, [IMAGE, [7, 3]], {"align_corners": True}),
    ("CONV_2D", FLOAT + BYTES, [IMAGE, {"weights": (8, 2, 2, 3)}, {"bias": 8}], DILATED),
    (
        "DEPTHWISE_CONV_2D",
        FLOAT + BYTES,
        [IMAGE, {"weights": (1, 2, 2, 12)}, {"bias": 12}],
        {"depth_multiplier": 2, **DILATED},
    ),
    ("TRANSPOSE_CONV", FLOAT + BYTES, [[1, 5, 10, 3], {"weights": (3, 2, 2, 6)}, IMAGE], STRIDES),
    (
        "TRANSPOSE_CONV",
        FLOAT + BYTES,
        [[1, 4, 10, 3], {"weights": (3, 3, 3, 6)}, IMAGE, {"bias": 3}],
        STRIDES | {"padding": "SAME"},
    ),
    ("FULLY_CONNECTED", FLOAT + BYTES, [IMAGE, {"weights": (7, 6)}, {"bias": 7}], RELU),
    ("FULLY_CONNECTED", FLOAT + BYTES, [IMAGE, (7, 6)], {"keep_num_dims": True}),
    ("BATCH_MATMUL", [*FLOAT, "int8"], [IMAGE, (4, 3, 6)], {"adj_y": True}),
    ("BATCH_MATMUL", [*FLOAT, "int8"], [IMAGE, {"weights": (5, 2)}], {"adj_x": True}),
    ("CONV_2D", FLOAT, [IMAGE, {"int8": (8, 2, 2, 3)}, {"bias": 8}], DILATED),
    ("TRANSPOSE_CONV", FLOAT, [[1, 5, 10, 3], {"int8": (3, 2, 2, 6)}, IMAGE], STRIDES),
    ("BATCH_MATMUL", FLOAT, [IMAGE, {"int8": (4, 6, 2)}], {}),
    ("MEAN SUM REDUCE_MAX", FLOAT + BYTES, [IMAGE, [1, 3]], {}),
    ("ARG_MAX", FLOAT + BYTES, [IMAGE, [1]], {"output_type": "INT32"}),
    ("TRANSPOSE", ["int8"], [(20, 18), [1, 0]], {}),
    ("TRANSPOSE", FLOAT, [(2, 3, 4, 5), [3, 2, 1, 0]], {}),
    ("FULLY_CONNECTED", ["uint8"], [IMAGE, {"offset": (7, 6)}], {}),
    ("CONV_2D", ["uint8"], [IMAGE, {"offset": (8, 2, 2, 3)}], DILATED),
    # Computed at load.
    ("BROADCAST_ARGS", ["int32"], [[4, 1], [3]], {}),
    ("RANGE", ["int32"], [[1], [9], [2]], {}),
    ("RANGE", FLOAT, [[1.0], [9.0], [0.5]], {}),
    ("MAX_POOL_2D", FLOAT + BYTES, [{"weights": IMAGE}], WINDOW),
    ("CONV_2D", FLOAT + BYTES, [{"weights": IMAGE}, {"weights": (8, 2, 2, 3)}], DILATED),
]

# Where the output's type, or its quantization, is not the input's.
RESULT_TYPES = {
    "bool": "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL",
    "int32": "ARG_MAX ARG_MIN CAST",
    "int8": "QUANTIZE",
    "float32": "DEQUANTIZE",
}
UNIT_SCALES = {"LOGISTIC": 256, "SOFTMAX": 256, "TANH": 128, "L2_NORMALIZATION": 128}


def _coding(dtype, name=None):
    if dtype not in QUANTIZED:
        return ()
    if dtype == "int16":
        return (2.0**-15 if name in UNIT_SCALES else 2.0**-12, 0)
    if name == "LOG_SOFTMAX":
        return (1 / 16, np.iinfo(dtype).max)
    lowest = np.iinfo(dtype).min
    steps = UNIT_SCALES.get(name, 16)
    return (1 / steps, lowest if steps == 256 else lowest + 128)


def _operand(model, kind, dtype):
    if kind == "condition":
        return model.input(IMAGE, "bool")
    if isinstance(kind, tuple):
        return model.input(kind, dtype, *_coding(dtype))
    if isinstance(kind, list):
        return model.constant(kind)
    if "bias" in kind and dtype != "float32":
        return model.constant(np.ones(kind["bias"], np.int32), 1 / 256)
    [shape] = kind.values()
    if "offset" in kind:
        return model.constant(np.ones(shape, dtype), 0.1, 100)
    dtype = "int8" if "int8" in kind else dtype
    return model.constant(np.ones(shape, dtype), *_coding(dtype))


def _one_operator(name, dtype, operands, options):
    model = Model()
    inputs = [_operand(model, kind, dtype) for kind in operands]
    result = next((kind for kind, names in RESULT_TYPES.items() if name in names.split()), dtype)
    output = model.tensor((), result, *_coding(result, name))
    model.operator(name, inputs, [output], **options)
    return model.build([output])


def _block(dtype, side, stride):
    """Three layers that become one step, with a scale for each channel in int8."""
    model = Model()
    x = model.input((1, 9, 8, 3), dtype, *_coding(dtype))
    for name, shape, axis, step in [
        ("CONV_2D", (20, stride, stride, 3), 0, stride),
        ("DEPTHWISE_CONV_2D", (1, side, side, 20), 3, stride),
        ("CONV_2D", (5, 1, 1, 20), 0, 1),
    ]:
        coding = ([0.1] * shape[axis],) if dtype == "int8" else _coding(dtype)
        weights = model.constant(np.ones(shape, dtype), *coding, quantized_dimension=axis)
        y = model.tensor((), dtype, *_coding(dtype))
        model.operator(name, [x, weights], [y], stride_w=step, stride_h=step)
        x = y
    return model.build([x])


def _through_channel_scales():
    model = Model()
    coded = model.tensor((), "int8", [0.5] * IMAGE[1], quantized_dimension=1)
    y = model.tensor((), "float32")
    model.operator("QUANTIZE", [model.input(IMAGE, "float32")], [coded])
    model.operator("DEQUANTIZE", [coded], [y])
    return model.build([y])


def _side_by_side(dtype):
    """Each operator writes straight into a concatenation, which also takes a variable."""
    model = Model()
    x = model.input(IMAGE, dtype, *_coding(dtype))
    parts = [model.tensor((), dtype, *_coding(dtype)) for _ in range(4)]
    state = model.tensor(IMAGE, dtype, *_coding(dtype), variable=True)
    y = model.tensor((), dtype, *_coding(dtype))
    model.operator("ADD", [x, model.input((6,), dtype, *_coding(dtype))], parts[:1])
    model.operator("MAX_POOL_2D", [x], parts[1:2], **WINDOW | {"padding": "SAME", "stride_w": 1})
    model.operator("RESIZE_BILINEAR", [x, model.constant(IMAGE[1:3])], parts[2:3])
    model.operator("RESHAPE", [state, model.constant(IMAGE)], parts[3:])
    model.operator("CONCATENATION", parts, [y], axis=3)
    return model.build([y])


def _softmax_to_words():
    model = Model()
    y = model.tensor((), "int16", 2.0**-16, -(2**15))
    model.operator("SOFTMAX", [model.input(IMAGE, "int8", 0.1)], [y], beta=1.0)
    return model.build([y])


def _large_dynamic_range_layer(rows):
    """Its weights are too many to be packed, and are computed at load to keep the file small."""
    model = Model()
    weights, y = model.tensor((), "int8", 0.1), model.tensor((), "float32")
    row = model.constant(np.arange(401).astype(np.int8), 0.1)
    model.operator("BROADCAST_TO", [row, model.constant([350, 401])], [weights])
    model.operator("FULLY_CONNECTED", [model.input((rows, 401), "float32"), weights], [y])
    return model.build([y])


def _with_labels(model):
    file = io.BytesIO(model)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "cat\ndog\n")
    return file.getvalue()


def tflite():
    for names, dtypes, operands, options in SIGNATURES:
        for name in names.split():
            yield from (_one_operator(name, dtype, operands, options) for dtype in dtypes)
    for name in movement_cases.MAKERS:
        for seed, dtype in enumerate(["uint8", "int8", "float32", "int64"]):
            yield movement_cases.make(name, seed, dtype).build()
        if name != "top_k":
            yield movement_cases.make(name, 4, "object").build()
    for name, dtypes in indexing_cases.TYPES.items():
        for seed, dtype in enumerate(dtypes):
            if dtype in ("float32", "int8", "int32", "bool", "float16", "object"):
                yield indexing_cases.make(name, seed, dtype).build()
    yield from (typed_models.echo(dtype) for dtype in ("string", "complex128"))
    yield from (typed_models.labeller(), typed_models.delay_line(), typed_models.swapper())
    yield from (random_graph(seed)[0] for seed in range(40))
    for seed, dtype in enumerate(FLOAT + BYTES):
        yield decoder_cases.detection(seed, dtype, use_regular_nms=False)[0]
        yield decoder_cases.detection(seed, dtype, use_regular_nms=True)[0]
        yield decoder_cases.posenet(decoder_cases.random_pose_maps(seed), dtype)[0]
        yield decoder_cases.posenet(decoder_cases.random_pose_maps(seed, masks=True), dtype)[0]
    yield argmax_pooling_cases.pooling(IMAGE, (2, 2), padding=1, unpool=True)
    yield argmax_pooling_cases.pooling(IMAGE, (3, 4), padding=1, unpool=True)
    yield argmax_pooling_cases.pooling(IMAGE, (2, 3), (1, 2), activation=1, unpool=True)
    yield from (volume_cases.random_volume(seed, seed > 2)[0] for seed in range(1, 8))
    yield from lookup_cases.fuzz_seeds()
    yield decoder_cases.suppression(9, 4, 0.5, 0.1)
    yield decoder_cases.suppression(9, 4, 0.5, 0.1, 0.4)
    yield from recurrent_seeds()
    for dtype in FLOAT + BYTES:
        yield from (_block(dtype, side, stride) for side in (2, 3, 5) for stride in (1, 2))
        yield _side_by_side(dtype)
    for name in (
        "doubler",
        "pair_sums",
        "counter",
        "incrementer",
        "grower",
        "accumulator",
        "calculator",
    ):
        yield getattr(open_models, name)()
    yield from (random_program(seed) for seed in range(12))
    yield from (densified(seed)[0] for seed in range(6))
    yield from (composite_cases.nested(seed) for seed in range(3))
    yield composite_cases.passing_through()
    yield composite_cases.switch([1, 2, 3])
    yield from signal_cases.seeds()
    yield from narrow_cases.seeds()
    yield from matrix_cases.seeds()
    yield from (_large_dynamic_range_layer(rows) for rows in (1, 3, 9, 19))
    yield _through_channel_scales()
    yield _softmax_to_words()
    yield from type_cases.seeds()
    yield _with_labels(random_graph(0)[0])


def _between_host_steps(executables, result_type, *, stateful=False):
    model = Model()
    x = model.input((1, 8), "float32")
    a, b = model.tensor((1, 8), "uint8", 0.5), model.tensor((1, 8), result_type, 0.5)
    y = model.tensor((1, 8), "float32")
    state = [model.tensor((1, 8), "uint8", 0.5, variable=True)] if stateful else []
    model.operator("QUANTIZE", [x], [a])
    packages.add_operator(model, [a, *state], [b], package(executables))
    model.operator("DEQUANTIZE", [b], [y])
    return model.build([y])


def dwn1():
    x, y = Layer("x", z=8), Layer("y", z=8)
    slices = [
        (32, [(0, 0), (0, 1), (0, 3), (0, 2)], [40, 20, 4, 1]),
        (0, [(0, 0), (2, 2), (0, 3), (0, 2)], [24, 24, 6, 2]),
    ]
    hints = [0, Data(Buffer("input", "x"), 4), Data(Buffer("scratch"), 32, 8, to_host=True)]
    hints += ["fence", Data(Buffer("input", "x"), 4, 4), Data(Buffer("scratch"), 64)]
    hints += [Data(Buffer("output", "y"), 8), "interrupt"]
    state = [Layer("h", z=8)], [Layer("h_variable_output", z=8)]
    executables = [
        Executable([x], [y], parameters=bytes(16), cycles=1000),
        Executable([x], [y], scratch=64, hints=hints),
        Executable([x], [y], batch=2, complete=False),
        Executable([x], [replace(y, executions=3, z=5, dtype="int8")]),
        Executable(
            [replace(x, dtype="int16")], [tiled("y", 5, 3, 2, "int16"), tiled("z", 2, 6, 1)]
        ),
        Executable([x], [Layer("y", 3, 4, 3, padded=72, shape=(1, 3, 4, 3), slices=slices)]),
        Executable([x, *state[0]], [y, *state[1]]),
    ]
    for executable in executables:
        yield package([executable], identifier="name")
        yield package(packages.with_caching(executable, parameters=bytes(16)))
    for dtype in ("uint8", "uint16", "float32"):
        yield _between_host_steps([Executable([x], [replace(y, dtype=dtype)])], "uint8")
    yield _between_host_steps(executables[-1:], "uint8", stateful=True)
    for seed in range(4):
        yield packages.compile_twin(random_graph(seed)[0], parameter_bytes=8, batch=1 + seed % 2)
