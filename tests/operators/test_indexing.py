"""The operators that find, scatter or combine elements by position, against NumPy and LiteRT."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import elkhorn
import elkhorn.compat
from support.indexing_cases import LITERT_TYPES, MAKERS, TYPES, add_combiner, make
from support.oracle import assert_close, assert_operator, run_elkhorn, run_reference
from support.tflite_writer import Model

X = np.arange(6, dtype="float32").reshape(2, 3)
ONE = np.float32(1)
ROWS = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0]}
ROWS |= {"index_vector_dim": 1, "slice_sizes": [1, 3]}
ROW_UPDATES = {"update_window_dims": [1], "inserted_window_dims": [0]}
ROW_UPDATES |= {"scatter_dims_to_operand_dims": [0], "index_vector_dim": 1}
SUBGRAPH_OPTIONS = {
    "STABLEHLO_SCATTER": "update_computation_subgraph_index",
    "STABLEHLO_REDUCE_WINDOW": "body_subgraph_index",
}

# LiteRT reads outside their operands if the sizes of those do not agree.
UNCHECKED_IN_LITERT = {"stablehlo_gather", "stablehlo_scatter", "matrix_set_diag"}


def crashes_litert(case):
    """Whether StableHLO's index vectors are single values, with no axis of their own."""
    axis = getattr(case.model.operators[0].builtinOptions2, "indexVectorDim", None)
    return axis is not None and axis == case.inputs[1].ndim


@pytest.mark.parametrize("name", MAKERS)
def test_operator_matches_numpy_in_every_type(name):
    for seed in range(36):
        case = make(name, seed, TYPES[name][seed % len(TYPES[name])])
        assert_operator(case.build(), case.inputs, case.expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", MAKERS)
def test_operator_matches_the_reference_kernels(name):
    for seed in range(100, 124):
        case = make(name, seed, LITERT_TYPES[name][seed % len(LITERT_TYPES[name])])
        model = case.build()
        if not crashes_litert(case):
            expected = run_reference(model, case.inputs) if name in UNCHECKED_IN_LITERT else None
            assert_operator(model, case.inputs, expected, rtol=0, atol=0)


def build(name, operands, results=("float32",), combine=("STABLEHLO_ADD", {}), **options):
    """A model and its inputs, which are the operands that are arrays. Lists become constants."""
    model = Model()
    inputs = [x for x in operands if not isinstance(x, list)]
    tensors = [
        model.constant(x) if isinstance(x, list) else model.input(x.shape, x.dtype)
        for x in operands
    ]
    outputs = [model.tensor((), dtype) for dtype in results]
    if name in SUBGRAPH_OPTIONS:
        index = add_combiner(model, results[0], combine[0], **combine[1])
        options = {SUBGRAPH_OPTIONS[name]: index} | options
    model.operator(name, tensors, outputs, **options)
    return model.build(outputs), inputs


def nothing(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


NO_IDS, NO_ROWS = nothing(0, dtype="int32"), nothing(0, 1, dtype="int32")


@pytest.mark.parametrize(
    ("name", "operands", "options", "expected"),
    [
        ("DYNAMIC_UPDATE_SLICE", [X, X[:0], [1, 1]], {}, [X]),
        ("WHERE", [X[:0]], {}, [nothing(0, 2, dtype="int64")]),
        ("WHERE", [np.float32([0, -0.0, np.nan])], {}, [np.int64([[2]])]),
        ("UNIQUE", [nothing(0)], {}, [nothing(0), NO_IDS]),
        (
            "UNIQUE",
            [np.float32([np.nan, -0.0, np.inf, 0, np.nan, np.inf])],
            {},
            [np.float32([np.nan, 0, np.inf, np.nan]), np.int32([0, 1, 2, 1, 3, 2])],
        ),
        ("SCATTER_ND", [NO_ROWS, X[:0], [2, 3]], {}, [0 * X]),
        ("SPARSE_TO_DENSE", [NO_IDS, [3], nothing(0), ONE], {}, [np.float32([1, 1, 1])]),
        ("SEGMENT_SUM", [X[:0], NO_IDS], {}, [X[:0]]),
        ("SEGMENT_SUM", [X, np.int64([0, 2])], {}, [np.insert(X, 1, 0, 0)]),
        ("UNSORTED_SEGMENT_PROD", [X[:0], NO_IDS, [2]], {}, [X**0]),
        ("REVERSE_SEQUENCE", [X[:0], NO_IDS], {"seq_dim": 1}, [X[:0]]),
        ("MATRIX_DIAG", [X[:, :0]], {}, [nothing(2, 0, 0)]),
        ("MATRIX_SET_DIAG", [X[:0], nothing(0)], {}, [X[:0]]),
        ("BITCAST", [X[:0]], {}, [nothing(0, 3, 2, dtype="int16")]),
        ("DILATE", [X[:0], [3, 2], ONE], {}, [nothing(0, 5)]),
        ("STABLEHLO_PAD", [X[:0], ONE], {"edge_padding_low": [2, 0]}, [X**0]),
        ("STABLEHLO_PAD", [X, ONE], {"edge_padding_low": [-2, 0]}, [X[:0]]),
        ("STABLEHLO_GATHER", [X, NO_ROWS], ROWS, [X[:0]]),
        ("STABLEHLO_GATHER", [X, np.int64([[2**63 - 1], [-(2**63)]])], ROWS, [X[::-1]]),
        ("STABLEHLO_SCATTER", [X, NO_ROWS, X[:0]], ROW_UPDATES, [X]),
        ("STABLEHLO_SCATTER", [X, np.int64([[2**63 - 1], [-(2**63)]]), X], ROW_UPDATES, [X]),
        ("REDUCE_WINDOW", [X, ONE, [3, 1], [1, 1], [1, 1]], {"reduce_function": 1}, [X[:0]]),
        (
            "STABLEHLO_REDUCE_WINDOW",
            [X, ONE],
            {"window_dimensions": [1, 1], "padding": [-2, 2, 0, 0]},
            [X**0 + 1],
        ),
    ],
)
def test_empty_tensors_and_extreme_values(name, operands, options, expected):
    model, inputs = build(name, operands, [x.dtype for x in expected], **options)
    assert_operator(model, inputs, expected)


@pytest.mark.parametrize(
    ("name", "operands", "options", "message"),
    [
        ("DYNAMIC_UPDATE_SLICE", [X, X.T, [0, 0]], {}, "does not fit in"),
        ("DYNAMIC_UPDATE_SLICE", [X, X, [0]], {}, "has 1 values, and must have 2"),
        ("DYNAMIC_UPDATE_SLICE", [X, [[1]], [0, 0]], {}, "is int32, and must be float32"),
        ("WHERE", [X], {}, "must be int64"),
        ("UNIQUE", [X], {}, "needs 2"),
        ("SCATTER_ND", [[[0]], X, [2, 3]], {}, r"must have \(1, 3\)"),
        ("SCATTER_ND", [[[0, 0, 0]], X, [2, 3]], {}, "indices for 3 dimensions"),
        ("SPARSE_TO_DENSE", [[0, 1], [2, 3], ONE, ONE], {}, "indices for 1 dimensions"),
        ("SPARSE_TO_DENSE", [[0, 1], [2], X[0], ONE], {}, "has 3 values, and must have 2"),
        ("UNSORTED_SEGMENT_SUM", [X, [0, 0, 0], [1]], {}, "must start with"),
        ("UNSORTED_SEGMENT_SUM", [X, [0, 0], [-1]], {}, "negative"),
        ("REVERSE_SEQUENCE", [X, [1, 1]], {"seq_dim": 0}, "both its batch and its sequence"),
        ("REVERSE_SEQUENCE", [X, [1]], {"seq_dim": 1}, "must have 2"),
        ("MATRIX_DIAG", [nothing(2**15)], {}, "over 1073741824 bytes"),
        ("MATRIX_SET_DIAG", [X, X[0]], {}, r"must have \(2\)"),
        ("BITCAST", [X.astype("uint8")], {}, "must end with 4"),
        ("BITCAST", [X], {"results": ["string"]}, "is string, where only"),
        ("BITCAST", [np.array([b"a"], object)], {}, "is string, where only"),
        ("BITCAST", [X], {"results": ["int4"]}, "under a byte"),
        ("DILATE", [X, [1, 0], ONE], {}, "dilation of 0"),
        ("DILATE", [X, [1, 2**31 - 1], ONE], {}, "over 1073741824 bytes"),
        ("STABLEHLO_PAD", [X, ONE], {"edge_padding_low": [0]}, "has 1 values, and must have 2"),
        ("STABLEHLO_PAD", [X, ONE], {"interior_padding": [0, 2**40]}, "does not fit 32 bits"),
        ("STABLEHLO_GATHER", [X, [[0]]], ROWS | {"slice_sizes": [1, 4]}, "do not fit in"),
        ("STABLEHLO_GATHER", [X, [[0]]], ROWS | {"slice_sizes": [2, 3]}, "which is not 1"),
        ("STABLEHLO_GATHER", [X, [[0]]], ROWS | {"start_index_map": [2]}, "lists axis 2"),
        ("STABLEHLO_GATHER", [X, [[0]]], ROWS | {"start_index_map": [0, 0]}, "axis 0 twice"),
        ("STABLEHLO_GATHER", [X, [[0]]], ROWS | {"index_vector_dim": 3}, "along axis 3"),
        ("STABLEHLO_GATHER", [X, [[0]]], ROWS | {"offset_dims": []}, "keep 0 and drop 1"),
        ("STABLEHLO_GATHER", [X, [[0, 0]]], ROWS, "have 2 values for 1"),
        ("STABLEHLO_SCATTER", [X, [[0]], X], ROW_UPDATES, "must be 1, as for its indices"),
        ("STABLEHLO_SCATTER", [X, [[0]], X], {"combine": ("SUB", {})}, "values with SUB"),
        ("STABLEHLO_SCATTER", [X, [[0]], X], {"combine": ("STABLEHLO_AND", {})}, "for bool AND"),
        (
            "STABLEHLO_SCATTER",
            [X, [[0]], X],
            {"combine": ("ADD", {"fused_activation_function": "RELU"})},
            "the plain ADD",
        ),
        ("STABLEHLO_REDUCE_WINDOW", [X, ONE], {"body_subgraph_index": 5}, "subgraph 5 of 2"),
        ("STABLEHLO_REDUCE_WINDOW", [X, ONE], {}, "the window 0"),
        ("REDUCE_WINDOW", [X, ONE, [1, 1], [1, 1], [1, 1]], {}, "unknown function 0"),
        (
            "STABLEHLO_REDUCE_WINDOW",
            [X[0], ONE],
            {"window_dimensions": [2**22], "padding": [2**22, 2**22]},
            "too much work",
        ),
    ],
)
def test_impossible_operands_are_refused_at_load(name, operands, options, message):
    with (
        elkhorn.open("cpu") as device,
        pytest.raises(elkhorn.Error, match=rf"{name} \(operator 0\).*{message}"),
    ):
        device.load(build(name, operands, **options)[0])


@pytest.mark.parametrize(
    ("name", "operands", "options", "message"),
    [
        ("SCATTER_ND", [np.int32([[0], [2]]), X, [2, 3]], {}, "index 2 is outside"),
        ("SPARSE_TO_DENSE", [np.int64([-1]), [2], ONE, ONE], {}, "index -1 is outside"),
        ("SEGMENT_SUM", [X, np.int32([1, 0])], {}, "index 1 is outside"),
        ("SEGMENT_SUM", [X, np.int32([0, -1])], {}, "index -1 is outside"),
        ("SEGMENT_SUM", [X, np.int32([0, 2**30])], {}, "over 1073741824 bytes"),
        ("SEGMENT_SUM", [X, np.int32([0])], {}, "one for each row"),
        ("UNSORTED_SEGMENT_MAX", [X, np.int32([0, 2]), [2]], {}, "index 2 is outside"),
        ("REVERSE_SEQUENCE", [X, np.int32([0, 4])], {"seq_dim": 1}, "length 4 is outside"),
        ("UNIQUE", [X], {"results": ["float32", "int32"]}, "must be a vector"),
    ],
)
def test_bad_values_fail_the_request(name, operands, options, message):
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"{name}.*{message}"):
        run_elkhorn(*build(name, operands, **options))


def test_unique_takes_a_million_values_that_differ_only_in_their_high_bits():
    values = np.random.default_rng(0).permutation(2**20).astype("int64") << 40
    outputs = run_elkhorn(*build("UNIQUE", [values], ["int64", "int32"]))
    assert_close(outputs, [values, np.arange(2**20, dtype="int32")])


def test_a_cache_is_updated_in_place_unless_its_old_value_is_still_needed():
    model = Model()
    x, row, at = model.input((4, 3), "int32"), model.input((1, 3), "int32"), model.constant([1, 0])
    cache, first, second, y = (model.tensor((), "int32") for _ in range(4))
    model.operator("NEG", [x], [cache])
    model.operator("DYNAMIC_UPDATE_SLICE", [cache, row, at], [first])
    model.operator("DYNAMIC_UPDATE_SLICE", [first, row, model.constant([3, 0])], [second])
    model.operator("SUB", [second, cache], [y])
    data = model.build([y])
    with elkhorn.open("cpu") as device:
        assert ["in place" in step.detail for step in device.load(data).plan[1:3]] == [False, True]
    assert_operator(data, [np.arange(12, dtype="int32").reshape(4, 3), np.int32([[7, 8, 9]])])


def test_an_update_leaves_the_callers_cache_as_it_was():
    cache = X.copy()
    outputs = run_elkhorn(*build("DYNAMIC_UPDATE_SLICE", [cache, -X[1:], [0, 0]]))
    assert_close([*outputs, cache], [np.concatenate([-X[1:], X[1:]]), X])


def masked_rows():
    """tf.boolean_mask as the converter writes it, and then tf.unique and a sum of what is kept."""
    model = Model()
    x = model.input((40, 3), "float32")
    scores, mask = model.tensor((40,), "float32"), model.tensor((40,), "bool")
    found, picks = model.tensor((-1, 1), "int64"), model.tensor((-1,), "int64")
    rows, flat = model.tensor((-1, 3), "float32"), model.tensor((-1,), "float32")
    values, places = model.tensor((-1,), "float32"), model.tensor((-1,), "int32")
    doubled, total = model.tensor((-1,), "float32"), model.tensor((), "float32")
    model.operator("REDUCE_MAX", [x, model.constant([1])], [scores], keep_dims=False)
    model.operator("GREATER", [scores, model.constant(0.0)], [mask])
    model.operator("WHERE", [mask], [found])
    model.operator("SQUEEZE", [found], [picks], squeeze_dims=[1])
    model.operator("GATHER", [x, picks], [rows], axis=0)
    model.operator("RESHAPE", [rows, model.constant([-1])], [flat])
    model.operator("UNIQUE", [flat], [values, places], idx_out_type="int32")
    model.operator(
        "MUL", [values, model.constant(2.0)], [doubled], fused_activation_function="NONE"
    )
    model.operator("SUM", [doubled, model.constant([0])], [total], keep_dims=False)
    return model.build([rows, places, doubled, total])


def invoke(interpreter, x):
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    details = interpreter.get_output_details()
    # LiteRT cannot give a tensor that has never had any elements.
    return [
        interpreter.get_tensor(d["index"]) if d["shape"].all() else np.zeros(d["shape"], d["dtype"])
        for d in details
    ]


def test_ordinary_operators_follow_the_sizes_that_each_request_finds():
    model, rng = masked_rows(), np.random.default_rng(0)
    theirs, ours = Interpreter(model_content=model), elkhorn.compat.Interpreter(model_content=model)
    theirs.allocate_tensors()
    ours.allocate_tensors()
    with elkhorn.open("cpu") as device:
        package = device.load(model)
        for highest in (0, 1, 9, 0, 2, 99, 1):
            x = rng.integers(-9, highest + 1, (40, 3)).astype("float32")
            expected = invoke(theirs, x)
            assert (len(expected[0]) == 0) == (highest == 0)
            assert_close(package.run([x]), expected)
            assert_close(invoke(ours, x), expected)
            assert_close([ours.get_tensor(ours.get_output_details()[0]["index"])], expected[:1])


def test_many_segment_ids_may_change_on_every_request():
    rng, values = np.random.default_rng(0), np.ones(50_000, "int32")
    with elkhorn.open("cpu") as device:
        package = device.load(build("SEGMENT_SUM", [values, values], ["int32"])[0])
        for count in (3, 700, 41):
            ids = np.sort(rng.integers(0, count, values.size, "int32"))
            assert_close(package.run([values, ids]), [np.bincount(ids).astype("int32")])
