"""A model past a limit is refused, under caps on memory and time."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import elkhorn
from elkhorn import InvalidModelError, UnsupportedError
from support import decoder_cases, dwn1_writer
from support.caps import MEMORY, MIB
from support.dwn1_writer import Buffer, Data, Executable, Layer
from support.tflite_writer import Model

GIB = 2**30
STRIDES = {"stride_h": 1, "stride_w": 1}


def load(model):
    elkhorn.open("cpu", threads=1).load(model)


def inspect(model):
    info = elkhorn.inspect(model)
    return [tensor.name for tensor in info.outputs], [entry.kind for entry in info.plan]


def use_zeros(function, size):
    getattr(elkhorn, function)(b"\0\0\0\0TFL3".ljust(size, b"\0"))


def negation(shape=(2, 3), name=None, operands=1):
    model = Model()
    x = model.input(shape, "float32", name=name)
    model.operator("NEG", [x] * operands, [model.tensor((), "float32")])
    return model


def with_list_of(count, field, in_subgraph=False):
    data = bytearray(negation().build([1]) + bytes(4 * count))
    root = schema.Model.GetRootAs(data)
    table = (root.Subgraphs(0) if in_subgraph else root)._tab
    elements = table.Vector(table.Offset(4 + 2 * field))
    data[elements - 4 : elements] = count.to_bytes(4, "little")
    return bytes(data)


def with_many_copies():
    model = negation()
    model.tensors += [model.tensors[model.constant(np.zeros(50_000, np.int16))]] * 100
    # At an odd address, the data must be copied for each tensor.
    model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = None, 3, 100_000
    return model.build([1]) + bytes(100_000)


def applying(operator, *operands, times=1, **options):
    """Tuples are the shapes of int8 inputs, and the other operands are constants."""
    model = Model()
    inputs = [
        model.input(x, "int8", 1.0) if isinstance(x, tuple) else model.constant(x, 1.0)
        for x in operands
    ]
    results = [model.tensor((), "int8", 1.0) for _ in range(times)]
    for result in results:
        model.operator(operator, inputs, [result], **options)
    return model.build(results)


def dilated(images, factor):
    options = {"dilation_h_factor": factor, "dilation_w_factor": factor, **STRIDES}
    return applying("CONV_2D", (images, 1, 1, 2), np.ones((4, 3, 3, 2), np.int8), **options)


def depthwise(side):
    """Its one channel is packed as a whole panel, of 16 or more."""
    weights = np.ones((1, side, side, 1), np.int8)
    return applying("DEPTHWISE_CONV_2D", (1, 1, 1, 1), weights, depth_multiplier=1, **STRIDES)


def transposed(stride):
    operands = [1, 8, 8, 4], np.ones((4, 3, 3, 2), np.int8), (1, 4, 4, 2)
    return applying("TRANSPOSE_CONV", *operands, stride_h=stride, stride_w=stride)


def pooling_all_around(side):
    window = {"filter_height": side, "filter_width": side, **STRIDES}
    return applying("MAX_POOL_2D", (1, side, side, 1), **window)


def with_gibibytes_in_use(count):
    model = Model()
    x, shape = model.input((), "uint8"), model.constant([GIB])
    filled, ends = ([model.tensor((), "uint8") for _ in range(count)] for _ in range(2))
    for tensor in filled:
        model.operator("FILL", [shape, x], [tensor])
    for tensor, end in zip(filled, ends, strict=True):
        model.operator("GATHER", [tensor, model.constant(0)], [end])
    return model.build(ends)


def decoding_poses(side, results):
    maps = [np.zeros((1, side, side, channels)) for channels in (17, 34, 64)]
    return decoder_cases.posenet(maps, "uint8", max_detections=results)[0]


INVALID = {
    "262145 tensors, and the limit is 262144": lambda: with_list_of(2**18 + 1, 0, True),
    "524289 buffers, and the limit is 524288": lambda: with_list_of(2**19 + 1, 4),
    "131073 operators, and the limit is 131072": lambda: with_list_of(2**17 + 1, 3, True),
    "131073 operator codes, and the limit is 131072": lambda: with_list_of(2**17 + 1, 1),
    "4097 .* the limit is 4096": lambda: negation(operands=4097).build([1]),
    "4098 .* the limit is 4096": lambda: negation().build([1] * 4098),
    "65537 bytes, and the limit is 65536": lambda: negation(name="x" * 65537).build([1]),
    "the same data too many times": with_many_copies,
    "has the shape .* over 1073741824 bytes": lambda: negation([GIB // 4 + 1]).build([1]),
    "would have .* over 1073741824 bytes": lambda: applying("TILE", (2,), [GIB // 2 + 1]),
    "65 values, and may have at most 64": lambda: applying("SUM", (2,), [0] * 65),
    "18 values, and may have at most 17": lambda: applying("STRIDED_SLICE", (2,), *[[1] * 18] * 3),
}
UNSUPPORTED = {
    "more than 8 dimensions": lambda: negation([1] * 9).build([1]),
    "would have more than 8 dimensions": lambda: applying("EXPAND_DIMS", (1,) * 8, 0),
    "to work in, and the limit is 2147483647": lambda: with_gibibytes_in_use(2),
    "packed weights .* the limit is 1073741824": lambda: depthwise(2**13),
    "padded input .* the limit is 1073741824": lambda: dilated(1, 2**15),
    "padded images .* the limit is 68719476736": lambda: dilated(1000, 5000),
    "strides .* the limit of 1073741824 bytes": lambda: transposed(2**20),
    "multiply-adds, and the limit is 4398046511104": lambda: applying(
        "BATCH_MATMUL", (2**15, 2**14), (2**14, 2**15)
    ),
    "the limit of 4398046511104 multiply-adds": lambda: applying(
        "BATCH_MATMUL", (2**13, 2**13), (2**13, 2**13), times=9
    ),
    "too much work": lambda: pooling_all_around(2**11),
    "8388609 8-bit values .* the limit is 8388608": lambda: applying("SUM", (2**23 + 1,), [0]),
    "the limit of 4096 places": lambda: applying(
        "SPACE_TO_BATCH_ND", (1, 4097, 1), [4097], [[0, 0]]
    ),
    "picks 65537 results": lambda: decoder_cases.detection(0, max_detections=65537)[0],
    "picks 65536 results .* 4294967296 pairs": lambda: decoding_poses(64, 65536),
}


@pytest.mark.parametrize("complaint", INVALID | UNSUPPORTED)
def test_a_plain_model_past_a_limit_is_refused(capped, complaint):
    model = (INVALID | UNSUPPORTED)[complaint]()
    error = InvalidModelError if complaint in INVALID else UnsupportedError
    with pytest.raises(error, match=complaint):
        capped(load, model)


def test_a_model_at_the_limits_of_rank_name_and_outputs_loads(capped):
    capped(load, negation([1] * 8, "x" * 65536).build([1] * 4096))


@pytest.mark.parametrize("use", [load, inspect])
def test_a_huge_file_is_refused_unread(capped, file_of, use):
    with pytest.raises(OSError, match="2147483648 bytes, and the limit is 2147483647"):
        capped(use, file_of(2 * GIB))


@pytest.mark.slow
@pytest.mark.parametrize("function", ["load", "inspect"])
def test_too_many_bytes_are_refused_uncopied(capped, function):
    with pytest.raises(InvalidModelError, match="2147483648 bytes, and the limit is 2147483647"):
        capped(use_zeros, function, 2 * GIB, memory=2 * GIB + MEMORY, seconds=60)


@pytest.mark.slow
def test_constants_computed_at_load_are_bounded(capped):
    model = applying("FILL", [GIB], np.int8(1), times=2)
    with pytest.raises(UnsupportedError, match="limit of 2147483647 bytes at load"):
        capped(load, model, memory=GIB + MEMORY, seconds=60)


def test_a_description_that_repeats_a_long_name_is_cut_short(capped):
    name = "x" * 65536
    names, _ = capped(inspect, negation(name=name).build([0] * 4096), memory=2 * MEMORY)
    assert names[0] == name and names[-1] == "..."
    assert 63 * MIB < sum(map(len, names)) < 65 * MIB


X, Y = Layer("x", z=8), Layer("y", z=8)
NO_TRANSFERS = {"hints": [0], "chunks": [(b"a", [])]}
WIDE = 2**13


def package(**fields):
    return dwn1_writer.package([replace(Executable([X], [Y]), **fields)])


def with_accelerator_steps(count):
    model = Model()
    tensors = [model.input((1, 8), "uint8")]
    for _ in range(count):
        tensors.append(model.tensor((1, 8), "uint8"))
        dwn1_writer.add_operator(model, tensors[-2:-1], tensors[-1:], package())
    return model.build(tensors[-1:])


COMPILED = {
    "more than 32 Edge TPU operators": lambda: with_accelerator_steps(33),
    "batch size is 257": lambda: package(batch=257, **NO_TRANSFERS),
    "1025 layers, and the limit is 1024": lambda: package(inputs=[X] * 1025, **NO_TRANSFERS),
    "4097 slices, and the limit is 4096": lambda: package(
        outputs=[replace(Y, shape=(8,), slices=[(0, [(0, 0)], [1])] * 4097)]
    ),
    "bytes of buffers, and the limit is 268435456": lambda: package(scratch=256 * MIB),
    "one run moves .* the limit is 1073741824": lambda: package(
        scratch=128 * MIB, hints=[Data(Buffer("scratch"), 128 * MIB)] * 9
    ),
    "67108864 steps for reading": lambda: package(
        outputs=[Layer("y", WIDE, WIDE, 1, tiles=[[0] * WIDE] * 6)], hints=[0]
    ),
}


@pytest.mark.parametrize("complaint", COMPILED)
def test_a_compiled_model_past_a_limit_is_refused(capped, complaint):
    with pytest.raises(InvalidModelError, match=complaint):
        capped(inspect, COMPILED[complaint]())


def test_a_very_long_plan_is_cut_short(capped):
    _, kinds = capped(inspect, package(hints=[0, *["fence"] * 5000], chunks=[(b"a", [])] * 5000))
    assert kinds.count("transfer") == kinds.count("instructions") == 4096
