"""Plans for the shapes that requests bring, and entry points, on the CPU."""

import numpy as np
import pytest

import elkhorn
from support import open_models
from support.open_models import apply
from support.tflite_writer import Model


def load(model, **options):
    return elkhorn.open("cpu", threads=1).load(model, **options)


def test_a_placeholder_loads_and_runs_once_it_has_a_real_shape():
    package = load(open_models.pair_sums())
    assert package.info.needs_shapes
    assert package.run(np.float32([[1, 2, 3, 4]]))[0].tolist() == [[3, 7]]
    with pytest.raises(elkhorn.InvalidArgumentError, match="cannot run on these inputs: RESHAPE"):
        package.run(np.float32([[1, 2, 3]]))

    fixed = load(open_models.pair_sums(), shapes={"x": (1, 6)})
    assert not fixed.info.needs_shapes
    assert fixed.outputs[0].shape == fixed.outputs[0].shape_signature == (1, 3)


@pytest.mark.parametrize(
    ("shapes", "complaint"),
    [
        ({"y": (1, 2)}, "'y', but the model's inputs are: x, value"),
        ({1: (1, 2)}, "input 1, but the model has 1 inputs"),
        ({"x": (1, 2), "value": (1, 3)}, "'x' is given two different shapes"),
        ({"x": (2**15, 2**15)}, "1073741824"),
    ],
)
def test_shapes_that_cannot_be_given_are_refused(shapes, complaint):
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        load(open_models.doubler(), shapes=shapes)


@pytest.mark.parametrize("stated", [(), (1, 0, 0, 1)])
def test_a_placeholder_with_no_signature_can_be_inspected_and_its_refusal_says_what_to_do(stated):
    model = Model()
    x = model.input(stated, "float32", name="x")
    data = model.build([apply(model, "RESIZE_BILINEAR", [x, model.constant([1, 2])], ())])
    assert elkhorn.inspect(data).needs_shapes
    device = elkhorn.open("cpu")
    with pytest.raises(elkhorn.InvalidModelError, match="of input 'x' is a placeholder, give a"):
        device.load(data)
    package = device.load(data, shapes={"x": (1, 1, 1, 1)})
    assert package.run(np.full((1, 1, 1, 1), 5, np.float32))[0].tolist() == [[[[5], [5]]]]


def test_shapes_that_the_model_cannot_run_on_are_refused_at_load():
    with pytest.raises(elkhorn.InvalidArgumentError, match="RESHAPE"):
        load(open_models.pair_sums(), shapes={"x": (1, 5)})


def test_an_open_input_does_not_excuse_a_wrong_type():
    model = Model()
    y = apply(model, "SIN", [model.input((1, -1), "int32")], (1, -1), "int32")
    with pytest.raises(elkhorn.UnsupportedError, match="is int32"):
        load(model.build([y]))


def test_an_open_vector_is_a_sequence_and_an_open_first_dimension_a_batch():
    def running_sum(shape):
        model = Model()
        x = model.input(shape, "float32")
        return load(model.build([apply(model, "CUMSUM", [x, model.constant(0)], shape)]))

    values = np.float32([1, 2, 3])
    assert running_sum((-1,)).run(values)[0].tolist() == [1, 3, 6]
    assert running_sum((-1, 1)).run(values[:, None])[0].tolist() == [[1], [2], [3]]


def test_a_shape_may_be_an_input():
    model = Model()
    x, shape = model.input((6,), "float32"), model.input((2,), "int32")
    package = load(model.build([apply(model, "RESHAPE", [x, shape], (-1, -1))]))
    assert package.info.has_dynamic_outputs
    values = np.arange(6, dtype=np.float32)
    for wanted in ((2, 3), (3, 2), (-1, 6), (2, 3)):
        got = package.run([values, np.int32(wanted)])[0]
        np.testing.assert_array_equal(got, values.reshape(wanted), strict=True)


def test_a_shape_that_is_computed_from_shapes_keeps_the_outputs_known():
    model = Model()
    x = model.input((2, -1), "float32", name="x")
    shape = apply(model, "SHAPE", [x], (2,), "int32", out_type="INT32")
    flipped = apply(model, "REVERSE_V2", [shape, model.constant([0])], (2,), "int32")
    data = model.build([apply(model, "RESHAPE", [x, flipped], (-1, 2))])
    package = load(data, shapes={"x": (2, 5)})
    assert not package.info.has_dynamic_outputs
    assert package.outputs[0].shape == (5, 2)


def test_a_binding_refuses_a_result_of_another_shape():
    binding = load(open_models.counter()).bind()
    binding.inputs[0][...] = 3
    binding.upload()
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"'numbers' came out with the shape"):
        binding.execute()


def with_second_entry(add_operators):
    model = Model()
    y = apply(model, "NEG", [model.input((1,), "float32")], (1,))
    other = model.subgraph()
    x, result = other.input((1,), "float32"), other.tensor((1,), "float32")
    other.outputs = [result]
    add_operators(other, x, result)
    other.signature("other", {"x": x}, {"result": result})
    return model.build([y])


def huge_tensor(graph, x, result):
    graph.operator("ADD", [x, graph.tensor((2**20, 2**20), "float32")], [result])


@pytest.mark.parametrize(
    ("add_operators", "complaint"),
    [
        (lambda graph, x, result: graph.custom("FlexSave", [x], [result]), "lacks: FlexSave"),
        (huge_tensor, "too large shape"),
    ],
)
def test_an_entry_point_that_cannot_run_does_not_stop_the_others(add_operators, complaint):
    package = load(with_second_entry(add_operators))
    assert package.run(np.float32([2]))[0].tolist() == [-2]
    with pytest.raises(elkhorn.UnsupportedError, match=complaint):
        package.entry_points["other"].run(np.float32([2]))


@pytest.mark.filterwarnings("ignore:the model is not compiled")
def test_a_main_graph_that_cannot_run_does_not_stop_the_entry_points():
    model = Model()
    x, y = model.input((1,), "float32"), model.tensor((1,), "float32")
    model.custom("FlexTrain", [x], [y])
    model.signature("train", {"x": x}, {"y": y})
    with pytest.raises(elkhorn.UnsupportedError, match="lacks: FlexTrain"):
        load(model.build([y]))

    infer = model.subgraph()
    infer.outputs = [apply(infer, "NEG", [infer.input((1,), "float32")], (1,))]
    infer.signature("infer", {"x": infer.inputs[0]}, {"y": infer.outputs[0]})
    for device in ("cpu", "sim"):
        package = elkhorn.open(device).load(model.build([y]))
        assert package.entry_points["infer"].run(np.float32([2]))["y"].tolist() == [-2]
        with pytest.raises(elkhorn.UnsupportedError, match="lacks: FlexTrain"):
            package.run(np.float32([2]))


def test_an_input_that_a_signature_leaves_out_is_zero():
    model = Model()
    a, b = (model.input((2,), "float32") for _ in "ab")
    y = apply(model, "SUB", [a, b], (2,))
    model.signature("negate", {"x": b}, {"y": y})
    package = load(model.build([y]))
    package.run([np.float32([5, 6])] * 2)
    assert package.entry_points["negate"].run(np.float32([1, 2]))["y"].tolist() == [-1, -2]


def test_a_signature_may_name_only_its_subgraph_s_inputs_and_outputs():
    model = Model()
    x = model.input((1,), "float32")
    inner = apply(model, "NEG", [x], (1,))
    y = apply(model, "ABS", [inner], (1,))
    model.signature("from_inside", {"x": inner}, {"y": y})
    model.signature("to_inside", {"x": x}, {"y": inner})
    for entry in load(model.build([y])).entry_points.values():
        with pytest.raises(elkhorn.InvalidModelError, match=f"entry point '{entry.name}' has"):
            entry.run(np.float32([2]))
