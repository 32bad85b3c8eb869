"""The operators that move data, against NumPy in every type and against LiteRT's reference."""

import numpy as np
import pytest

import elkhorn
from support.arithmetic import broadcast_from, generators, random_shape
from support.movement_cases import ALL_TYPES, MAKERS, NUMBERS, Case, make
from support.oracle import assert_operator, assert_outputs, random_array, run_elkhorn
from support.tflite_writer import Model

FLOAT_ONLY_IN_LITERT = {"zeros_like", "fill", "embedding_lookup"}


@pytest.mark.parametrize("name", MAKERS)
def test_operator_matches_numpy_in_every_type(name):
    dtypes = NUMBERS if name == "top_k" else ALL_TYPES
    for seed in range(40):
        case = make(name, seed, dtypes[seed % len(dtypes)])
        assert_operator(case.build(), case.inputs, case.expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", MAKERS)
def test_operator_matches_the_reference_kernels(name):
    dtypes = ["float32"] if name in FLOAT_ONLY_IN_LITERT else ["float32", "uint8", "int8"]
    for seed in range(100, 124):
        case = make(name, seed, dtypes[seed % len(dtypes)])
        assert_operator(case.build(), case.inputs, rtol=0, atol=0)


@pytest.mark.parametrize("seed", range(10))
def test_concatenation_rescales_as_the_reference_does(seed):
    rng, model = np.random.default_rng(seed), Model()
    scales, zeros = rng.uniform(0.01, 0.1, 3), rng.integers(0, 256, 3)
    parts = [model.input((4, 4, 90), "uint8", *pair) for pair in zip(scales, zeros, strict=True)]
    joined = model.tensor((), "uint8", scales[0], zeros[0])
    model.operator("CONCATENATION", parts, [joined], axis=seed % 3)
    inputs = [random_array(rng, (4, 4, 90), "uint8") for _ in parts]
    assert_operator(model.build([joined]), inputs)


def test_concatenation_rescales_int8():
    model = Model()
    a, b = model.input((3,), "int8", 1.0, 0), model.input((3,), "int8", 4.0, -10)
    joined = model.tensor((), "int8", 2.0, 5)
    model.operator("CONCATENATION", [a, b], [joined], axis=0)
    inputs = [np.int8([-3, 0, 127]), np.int8([-128, -9, 100])]
    assert_operator(model.build([joined]), inputs, [np.int8([3, 5, 69, -128, 7, 127])])


def test_concatenation_joins_int16_unchanged_as_the_reference_does():
    model = Model()
    a, b = model.input((2,), "int16", 1.0), model.input((2,), "int16", 4.0)
    joined = model.tensor((), "int16", 2.0)
    model.operator("CONCATENATION", [a, b], [joined], axis=0)
    assert_operator(model.build([joined]), [np.int16([-300, 7]), np.int16([9, 20000])])


@pytest.mark.parametrize(
    ("operand", "options", "shape"),
    [
        (np.int32([6]), [3, 2], (6,)),
        (np.int64([6]), [3, 2], (3, 2)),
        (np.float32([6]), [3, 2], (3, 2)),
        (np.int64([1, 6]), None, (1, 6)),
        (np.int32([[1, 6]]), None, (1, 6)),
    ],
)
def test_reshape_prefers_its_options_to_anything_but_a_vector_of_int32(operand, options, shape):
    case = Case(0, "float32")
    x, array = case.data((2, 3))
    case.operator("RESHAPE", [x, operand], [array.reshape(shape)], new_shape=options)
    assert_operator(case.build(), case.inputs, case.expected)


def test_a_slice_with_a_length_runs_backwards_to_the_first_value():
    case = Case(0, "int32")
    x, array = case.data((5,))
    case.operator("STRIDED_SLICE", [x, [2], [-3], [-1]], [array[2::-1]], offset=True)
    assert_operator(case.build(), case.inputs, case.expected)


@pytest.mark.parametrize("stored_as", ["int4", "uint4", "int2"])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_gather_reads_a_table_of_under_a_byte(stored_as, axis):
    case = Case(0, "uint8" if stored_as == "uint4" else "int8")
    table = (case.values((5, 7)) >> (8 - int(stored_as[-1]))).astype(case.dtype)
    picks = case.rng.integers(0, 5, (9, 1))
    inputs = [case.model.constant(table, stored_as=stored_as), case.indices(picks)]
    if axis is None:
        case.operator("GATHER_ND", inputs, [table[picks[:, 0]]])
    else:
        case.operator("GATHER", inputs, [table.take(picks, axis)], axis=axis)
    assert_outputs(case.build(), case.inputs, case.expected)


def test_a_part_without_elements_can_be_split_off_and_joined():
    model = Model()
    x = model.input((2, 3), "float32")
    empty, rest, joined = (model.tensor((), "float32") for _ in range(3))
    model.operator("SPLIT_V", [x, model.constant([0, 3]), model.constant(1)], [empty, rest])
    model.operator("CONCATENATION", [rest, empty, rest], [joined], axis=1)
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_operator(model.build([empty, joined]), [array], [array[:, :0], np.tile(array, 2)])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 2, 3, 1), (3, 2, 1, 0), (0, 2, 1, 3)])
def test_large_transposes_are_shared_between_threads(dtype, order):
    case = Case(0, dtype)
    x, array = case.data((1, 67, 75, 83))
    case.operator("TRANSPOSE", [x, order], [array.transpose(order)])
    assert_operator(case.build(), case.inputs, case.expected, rtol=0, atol=0)


@pytest.mark.parametrize("bounds", [(2, 11, 3), (5, -6, -2), (0.5, 3.0, 0.1), (1.0, -1.0, -0.3)])
def test_range_matches_the_reference(bounds):
    model = Model()
    y = model.tensor((), "float32" if isinstance(bounds[0], float) else "int32")
    x = model.input((1,), "float32")
    model.operator("RANGE", [model.constant(bound) for bound in bounds], [y])
    assert_operator(model.build([y, x]), [np.float32([0])], rtol=0, atol=0)


@pytest.mark.parametrize(
    "bounds", [(2**60 + 1, 2**60 + 8, 2), (2**63 - 1, -(2**63), -(2**62)), (4, 4, -1)]
)
def test_range_takes_any_int64(bounds):
    case = Case(0, "int64")
    case.operator("RANGE", [*map(np.int64, bounds)], [np.array(range(*bounds), "int64")])
    assert_operator(case.build(), [], case.expected)


@pytest.mark.parametrize("bounds", [(0, 5, 0), (5, 0, 0), (5, 0, 1), (0, 2**40, 1)])
def test_a_range_that_never_arrives_is_refused(bounds):
    case = Case(0, "int64")
    case.operator("RANGE", [*map(np.int64, bounds)], [np.int64(0)])
    with pytest.raises(elkhorn.InvalidModelError, match="do not lead from"):
        run_elkhorn(case.build(), [])


@pytest.mark.parametrize("name", ["GATHER", "GATHER_ND"])
@pytest.mark.parametrize("index", [-1, 3, 2**40])
def test_an_index_out_of_range_fails_only_its_own_run(name, index):
    model = Model()
    x, picks, y = model.input((3,), "int32"), model.input((1,), "int64"), model.tensor((), "int32")
    model.operator(name, [x, picks], [y])
    with elkhorn.open("cpu") as device:
        package = device.load(model.build([y]))
        with pytest.raises(elkhorn.InvalidArgumentError, match=f"{name}.*index {index} is outside"):
            package.run([np.int32([7, 8, 9]), np.int64([index])])
        assert package.run([np.int32([7, 8, 9]), np.int64([2])])[0].item() == 9


def test_constant_indices_that_run_past_the_end_fail_the_request():
    case = Case(0, "float32")
    x, array = case.data((8,))
    case.operator("GATHER", [x, list(range(1, 9))], [array])
    with pytest.raises(elkhorn.InvalidArgumentError, match="index 8 is outside"):
        run_elkhorn(case.build(), case.inputs)


@pytest.mark.parametrize(
    ("name", "constants", "options", "message"),
    [
        ("RESHAPE", [[5, -1]], {}, "cannot become"),
        ("RESHAPE", [[-1, -1]], {}, "negative"),
        ("SQUEEZE", [], {"squeeze_dims": [1]}, "is not 1"),
        ("EXPAND_DIMS", [[5]], {}, "the axis is 5"),
        ("TRANSPOSE", [[0, 1, 1, 2]], {}, "axis 1 twice"),
        ("PAD", [[[0, -1]] * 4], {}, "negative"),
        ("PAD", [[[2**31 - 1] * 2] * 4], {}, "over 1073741824 bytes"),
        ("MIRROR_PAD", [[[0, 1]] * 4], {"mode": "reflect"}, "too wide"),
        ("SLICE", [[0, 1, 0, 0], [1, 4, 1, 1]], {}, "takes 4 values from index 1"),
        ("STRIDED_SLICE", [[0], [1], [0]], {}, "stride 0 is 0"),
        ("STRIDED_SLICE", [[1], [2], [1]], {"shrink_axis_mask": 1}, "index 1 is outside"),
        ("STRIDED_SLICE", [[0] * 5, [1] * 5, [1] * 5], {}, "indexes 5 dimensions"),
        ("SPLIT_V", [[3], 1], {}, "do not add up"),
        ("UNPACK", [], {"axis": 1}, "1 outputs"),
        ("TILE", [[1, 1, -1, 1]], {}, "-1 times"),
        ("BROADCAST_TO", [[4, 2]], {}, "does not broadcast"),
        ("SPACE_TO_DEPTH", [], {"block_size": 0}, "block size 0"),
        ("DEPTH_TO_SPACE", [], {"block_size": 2**16}, "block size 65536"),
        ("SPACE_TO_BATCH_ND", [[3, 3], [[0, 0]] * 2], {}, "does not divide"),
        ("BATCH_TO_SPACE_ND", [[100, 100], [[0, 0]] * 2], {}, "limit of 4096 places"),
        ("CONCATENATION", [[1.0]], {"axis": 0}, "cannot be joined"),
        ("GATHER", [[7]], {"axis": 4}, "the axis is 4"),
    ],
)
def test_impossible_operands_are_refused_at_load(name, constants, options, message):
    model = Model()
    x, y = model.input((1, 4, 4, 2), "float32"), model.tensor((), "float32")
    model.operator(name, [x, *map(model.constant, constants)], [y], **options)
    with pytest.raises(elkhorn.Error, match=rf"{name} \(operator 0\).*{message}"):
        run_elkhorn(model.build([y]), [])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_broadcast_args_follows_from_shapes(dtype):
    for rng in generators():
        shape, model = random_shape(rng, 1), Model()
        first, second = broadcast_from(rng, shape) or shape, broadcast_from(rng, shape)
        x, y = model.input(first, "float32"), model.tensor((), "float32")
        own, joint = model.tensor((), dtype), model.tensor((), dtype)
        model.operator("SHAPE", [x], [own], out_type=dtype)
        model.operator("BROADCAST_ARGS", [own, model.constant(np.array(second, dtype))], [joint])
        model.operator("BROADCAST_TO", [x, joint], [y])
        array, wanted = random_array(rng, first, "float32"), np.broadcast_shapes(first, second)
        expected = [np.array(wanted, dtype), np.broadcast_to(array, wanted)]
        assert_operator(model.build([joint, y]), [array], expected)
