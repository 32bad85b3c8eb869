"""EMBEDDING_LOOKUP, block-wise scales in the file, and the Hadamard rotation."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import elkhorn
from support import narrow_cases as cases
from support import oracle
from support.sparse_cases import add_sparse
from support.tflite_writer import Model

EXACT = {"rtol": 0, "atol": 0}
TABLES = [
    *((kind, by) for kind in ("int2", "int4", "int8", "uint8") for by in ("tensor", "channel")),
    *((kind, "size") for kind in ("int2", "int4")),
    *((kind, "shape") for kind in cases.RANGES),
]


def lookup(model, table, *result):
    y = model.tensor((), *result)
    model.operator("EMBEDDING_LOOKUP", [model.input((2,), "int32"), table], [y])
    return y


@pytest.mark.parametrize(("kind", "scaling"), TABLES)
def test_quantized_table_gives_reals(kind, scaling):
    for seed in range(6):
        result = "float16" if seed == 5 else "float32"
        model, inputs = cases.embedding_lookup(seed, kind, scaling, result)
        oracle.assert_matches_reference(model, inputs, **EXACT)


@pytest.mark.parametrize("kind", ["int2", "int4", "uint4"])
def test_packed_rows_may_start_inside_a_byte(kind):
    """LiteRT rounds such a row's start down, and ignores zero points."""
    values, model = cases.integers(np.random.default_rng(0), (6, 7), kind), Model()
    scales, picks = np.arange(1, 7, dtype=np.float32), np.int32([3, 5])
    table = model.constant(values, scales, 1, stored_as=kind)
    dtype = "uint8" if kind == "uint4" else "int8"
    outputs = [lookup(model, table, "float32"), lookup(model, table, dtype)]
    expected = [(values[picks] - 1) * scales[picks, None], values[picks].astype(dtype)]
    oracle.assert_outputs(model.build(outputs), [picks, picks], expected, **EXACT)


def test_packed_table_can_also_be_folded_expanded_and_an_output():
    values, model = cases.integers(np.random.default_rng(1), (4, 6), "int4"), Model()
    table, picks = model.constant(values, 0.5, stored_as="int4"), np.int32([2, 0])
    folded, whole = model.tensor((), "float32"), model.tensor((), "float32")
    model.operator("EMBEDDING_LOOKUP", [model.constant(picks), table], [folded])
    model.operator("DEQUANTIZE", [table], [whole])
    reals = values * np.float32(0.5)
    outputs = [folded, whole, lookup(model, table, "float32")]
    expected = [reals[picks], reals, reals[picks]]
    oracle.assert_outputs(model.build(outputs), [picks], expected, **EXACT)
    oracle.assert_outputs(model.build([*outputs, table]), [picks], [*expected, values], **EXACT)


@pytest.mark.parametrize("index", [-1, 4])
def test_index_outside_the_table_fails_the_request(index):
    model = Model()
    table = model.constant(np.ones((4, 8), np.int8), 0.5, stored_as="int4")
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"index {index} is outside .* of 4"):
        oracle.run_elkhorn(model.build([lookup(model, table, "float32")]), [np.int32([0, index])])


def test_table_with_no_scale_cannot_give_reals():
    model = Model()
    y = lookup(model, model.constant(np.ones((4, 8), np.int8), name="words"), "float32")
    with pytest.raises(elkhorn.InvalidModelError, match="'words' is int8 but has no scale"):
        oracle.run_elkhorn(model.build([y]), [])


@pytest.mark.parametrize("kind", cases.RANGES)
def test_dequantize_by_block(kind):
    for seed in range(12):
        model, inputs = cases.dequantize(seed, kind, computed=seed > 8 and kind[-1] in "86")
        oracle.assert_matches_reference(model, inputs, **EXACT)


def test_blockwise_dequantize_does_not_become_one_table():
    rng, model = np.random.default_rng(0), Model()
    x = model.input((256,), "int8")
    cases.set_blocks(model, x, model.constant([0.5, 0.25]), block_shape=[128])
    reals, y = model.tensor((), "float32"), model.tensor((), "int8", 0.7)
    model.operator("DEQUANTIZE", [x], [reals])
    model.operator("QUANTIZE", [reals], [y])
    oracle.assert_matches_reference(model.build([y]), [cases.integers(rng, 256, "int8")])


@pytest.mark.parametrize("kind", ["int2", "int4", "uint4"])
def test_sparse_packed_table(kind):
    rng, model = np.random.default_rng(2), Model()
    dense = cases.integers(rng, (5, 9), kind) * (rng.random((5, 9)) < 0.4)
    table = add_sparse(model, rng, dense, [0, 1], {}, [False, True], scale=0.5, stored_as=kind)
    file, picks = model.build([lookup(model, table, "float32")]), np.int32([4, 1])
    oracle.assert_outputs(file, [picks], [dense[picks] * np.float32(0.5)], **EXACT)


def blockwise_table(scales=(4, 2), zero_points=None, **blocks):
    model = Model()
    table = model.constant(np.ones((4, 8), np.int8), stored_as="int4", name="words")
    if isinstance(scales, tuple):
        scales = model.constant(np.full(scales, 3, np.float16))
    if isinstance(zero_points, tuple):
        zero_points = model.constant(np.ones(zero_points, np.int32))
    cases.set_blocks(model, table, scales, -1 if zero_points is None else zero_points, **blocks)
    return model, table


def test_early_files_have_flat_scales_and_tensor_0_for_no_zero_points():
    model, table = blockwise_table((8,), 0, block_size=4)
    file = model.build([lookup(model, table, "float32")])
    oracle.assert_matches_reference(file, [np.int32([1, 3])], **EXACT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"block_size": 0}, "blocks that do not fit"),
        ({"block_size": 3}, "blocks that do not fit"),
        ({"block_shape": [4]}, "blocks that do not fit"),
        ({"block_shape": [1, -4]}, "blocks that do not fit"),
        ({"block_size": 2}, "block-wise scales"),
        ({"block_shape": [1, 2]}, "block-wise scales"),
        ({"block_shape": [1, 4], "scales": (8,)}, "block-wise scales"),
        ({"block_size": 4, "scales": 99}, "block-wise scales"),
        ({"block_size": 1, "scales": 0}, "block-wise scales"),
        ({"block_size": 4, "zero_points": (3,)}, "block-wise zero points"),
        ({"block_shape": [1, 4], "zero_points": -2}, "block-wise zero points"),
    ],
)
def test_blocks_that_make_no_sense_are_refused(arguments, message):
    model, table = blockwise_table(**arguments)
    with pytest.raises(elkhorn.UnsupportedError, match=f"'words' has {message}"):
        oracle.run_elkhorn(model.build([lookup(model, table, "float32")]), [])


@pytest.mark.parametrize("is_output", [False, True])
def test_other_operators_refuse_blockwise_tensors(is_output):
    model, table = blockwise_table(block_size=4)
    other = model.tensor((4, 8), "int8", 0.5)
    if is_output:
        model.tensors[table].buffer = 0
        model.inputs.append(other)
    source, result = (other, table) if is_output else (table, other)
    model.operator("RESHAPE", [source, model.constant([4, 8])], [result])
    with pytest.raises(elkhorn.UnsupportedError, match=r"RESHAPE.*'words' has block-wise"):
        oracle.run_elkhorn(model.build([result]), [])


def test_blockwise_input_cannot_change_its_shape():
    model = Model()
    table = model.input((2, 8), "int8", signature=[-1, 8])
    cases.set_blocks(model, table, model.constant(np.ones((2, 1), "f")), block_shape=[1, 8])
    file = model.build([lookup(model, table, "float32")])
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"scales are for \(2, 8\)"):
        oracle.run_elkhorn(file, [np.ones((9, 8), np.int8), np.int32([0, 8])])


def test_multi_axis_quantization_is_refused_by_name():
    model, table = blockwise_table(block_size=4)
    quantization = model.tensors[table].quantization
    quantization.detailsType = schema.QuantizationDetails.MultiAxisQuantization
    quantization.details = schema.MultiAxisQuantizationT(1, -1, 4, [0])
    with pytest.raises(elkhorn.UnsupportedError, match="'words' has multi-axis quantization"):
        oracle.run_elkhorn(model.build([lookup(model, table, "float32")]), [])


def test_custom_details_leave_the_usual_scale_in_force():
    model = Model()
    table = model.constant(np.arange(8, dtype=np.int8).reshape(4, 2), 0.5)
    quantization = model.tensors[table].quantization
    quantization.detailsType = schema.QuantizationDetails.CustomQuantization
    quantization.details = schema.CustomQuantizationT([1, 2, 3])
    file = model.build([lookup(model, table, "float32")])
    oracle.assert_matches_reference(file, [np.int32([1, 3])], **EXACT)


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16, 32, 128, 1024])
def test_hadamard_rotation(size):
    rng = np.random.default_rng(size)
    for shape in [(3, size), (2, 7, 3 * size)]:
        model, inputs = cases.hadamard_rotation(shape, size), [rng.standard_normal(shape, "f")]
        oracle.assert_operator(model, inputs, oracle.run_default(model, inputs))


def test_hadamard_rotation_takes_any_rank():
    """LiteRT rotates only a part of such a tensor."""
    x = np.random.default_rng(0).standard_normal((2, 3, 2, 4), np.float32)
    matrix = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]).astype(np.float32) / 2
    oracle.assert_operator(cases.hadamard_rotation(x.shape, 4), [x], [x @ matrix])


@pytest.mark.parametrize(
    ("size", "message"), [(0, "must be from 1"), (6, "power of two"), (8, "does not divide")]
)
def test_hadamard_rotation_checks_its_size(size, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        oracle.run_elkhorn(cases.hadamard_rotation((2, 12), size), [])
