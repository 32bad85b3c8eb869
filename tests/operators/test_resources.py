"""Hash tables, and the variables that old files name by a number."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import elkhorn
from support import lookup_cases as cases
from support.arithmetic import generators
from support.lookup_cases import find, initializer, strings, table, table_handle
from support.oracle import assert_close, assert_matches_reference, run_elkhorn
from support.tflite_writer import Model

WORDS, NUMBERS = strings([b"reef", b"", b"coral", b"reef"]), np.int64([1, 2, 3, 4])


def load(model):
    return elkhorn.load(model.build(model.outputs), "cpu")


def lists(outputs):
    return [x.tolist() for x in outputs]


@pytest.mark.parametrize("key_type", ["int64", "string"])
@pytest.mark.parametrize("constant", [True, False])
def test_a_table_matches_the_reference(key_type, constant):
    for rng in generators(12):
        assert_matches_reference(*cases.random_table(rng, key_type, constant))


@pytest.mark.parametrize("constant", [True, False])
def test_a_table_and_the_keys_that_are_wanted_may_be_empty(constant):
    model, inputs = table(WORDS[:0], NUMBERS[:0], WORDS, constant=constant)
    assert lists(load(model).run(inputs)) == [[-1] * 4, [0]]
    model, inputs = table(NUMBERS, WORDS, NUMBERS[:0], constant=constant)
    assert lists(load(model).run(inputs)) == [[], [4]]


def test_only_the_first_import_counts_until_the_state_is_reset():
    model, inputs = table(NUMBERS, WORDS, np.int64([3, 9]), constant=False)
    package, others = load(model), [inputs[0], NUMBERS * 3, WORDS]
    assert package.stateful
    assert lists(package.run(inputs)) == lists(package.run(others)) == [[b"coral", b"?"], [4]]
    package.reset_state()
    assert lists(package.run(others)) == [[b"reef", b"coral"], [4]]


def test_keys_that_all_collide_are_found():
    """These times the table's multiplier are small. A linear search would take many minutes."""
    count = 400_000
    keys = (np.arange(count, dtype="uint64") * pow(0x9E3779B97F4A7C15, -1, 2**64)).view("int64")
    values = strings([b"even", b"odd"] * (count // 2))
    model, inputs = table(keys, values, keys, constant=False)
    assert_close(load(model).run(inputs), [values, np.int64([count])])


def test_tables_are_told_apart_by_their_ids_and_pass_into_subgraphs():
    model = Model()
    x, branch = model.input((2,), "string"), model.subgraph()
    for number in (5, -3):
        index = initializer(model, WORDS, NUMBERS * number, number)
        model.operator("CALL_ONCE", [], [], init_subgraph_index=index)
    given = branch.input((1,), "resource"), branch.input((2,), "string")
    branch.outputs = find(branch, *given, np.array(0))
    for number in (5, -3):
        results = [model.tensor((), "int64") for _ in range(2)]
        operands = [model.constant(True), table_handle(model, "string", number), x]
        both = {"then_subgraph_index": branch.index, "else_subgraph_index": branch.index}
        model.operator("IF", operands, results, **both)
        model.outputs.append(results[0])
    assert lists(load(model).run([WORDS[1:3]])) == [[10, 15], [-6, -9]]


def filled_by_an_entry_point():
    model = Model()
    model.outputs = find(model, table_handle(model, "string"), model.input((4,), "string"), NUMBERS)
    filler = model.subgraph()
    filler.operator("CALL_ONCE", [], [], init_subgraph_index=initializer(model, WORDS, NUMBERS))
    filler.outputs = [filler.input((1,), "int32")]
    filler.signature("fill", {"x": filler.inputs[0]}, {"y": filler.outputs[0]})
    return model


def test_one_entry_point_may_fill_a_table_for_another():
    package = load(filled_by_an_entry_point())
    with pytest.raises(elkhorn.InvalidArgumentError, match="its table is not filled yet"):
        package.run([WORDS])
    package.entry_points["fill"].run([np.int32([0])])
    assert lists(package.run([WORDS])) == [[1, 2, 3, 1], [3]]


def test_keys_and_values_must_pair_up():
    with pytest.raises(elkhorn.InvalidModelError, match="must have one shape"):
        load(table(WORDS, NUMBERS[1:], WORDS)[0])
    model, inputs = table(WORDS, NUMBERS[1:], WORDS, constant=False)
    with pytest.raises(elkhorn.InvalidArgumentError, match="must have one shape"):
        load(model).run(inputs)
    with pytest.raises(elkhorn.UnsupportedError, match="only these are supported: int64"):
        load(table(WORDS, WORDS, WORDS)[0])


@pytest.mark.parametrize(
    ("imports", "message"), [(True, "its table would take"), (False, "its keys have more than")]
)
def test_many_references_to_a_long_string_are_refused(imports, message):
    model, [word] = table(WORDS, NUMBERS, strings([bytes(2**20)]))
    keys, handle = model.tensor((), "string"), table_handle(model, "string", int(imports))
    model.operator("TILE", [model.inputs[0], model.constant([1025])], [keys])
    if imports:
        model.operator("HASHTABLE_IMPORT", [handle, keys, model.constant(np.arange(1025))], [])
    model.outputs = find(model, handle, keys, NUMBERS)
    with pytest.raises(elkhorn.UnsupportedError, match=f"{message} .* 1073741824"):
        load(model).run([word])


def test_a_table_of_other_types_is_refused():
    model = Model()
    model.outputs = find(model, table_handle(model, "int32"), model.constant(NUMBERS), WORDS)
    with pytest.raises(elkhorn.UnsupportedError, match="must map int64 to strings"):
        load(model)


@pytest.mark.parametrize(
    ("make_handle", "keys", "default", "message"),
    [
        (lambda model: model.handle("v"), WORDS, NUMBERS, "must be a hash table"),
        (lambda model: model.constant([0]), WORDS, NUMBERS, "must have the type resource"),
        (lambda model: table_handle(model, "int64"), NUMBERS, WORDS, "its table's are not"),
        (lambda model: table_handle(model, "string"), WORDS, NUMBERS[:0], "default value is empty"),
    ],
)
def test_a_search_checks_its_operands(make_handle, keys, default, message):
    model = Model()
    model.operator("CALL_ONCE", [], [], init_subgraph_index=initializer(model, WORDS, NUMBERS))
    model.outputs = find(model, make_handle(model), model.input(keys.shape, keys.dtype), default)
    with pytest.raises(elkhorn.Error, match=message):
        load(model).run([keys])


@pytest.mark.parametrize("in_a_subgraph", [False, True])
def test_a_table_cannot_be_assigned_as_a_variable(in_a_subgraph):
    model = graph = Model()
    model.outputs, handle = [model.input((), "bool")], table_handle(model, "string")
    if in_a_subgraph:
        graph = model.subgraph()
        both = {"then_subgraph_index": graph.index, "else_subgraph_index": graph.index}
        model.operator("IF", [model.inputs[0], handle], [], **both)
        handle = graph.input((), "resource")
    graph.operator("ASSIGN_VARIABLE", [handle, graph.constant(NUMBERS)], [])
    with pytest.raises(elkhorn.InvalidModelError, match="a hash table, and must be a variable"):
        load(model).run([np.array(True)])


def test_a_dynamic_operator_cannot_make_up_a_handle():
    model = Model()
    model.operator("READ_VARIABLE", [model.constant([0])], [model.tensor((), "resource")])
    model.outputs = [model.input((1,), "int32")]
    with pytest.raises(elkhorn.UnsupportedError, match="output 't1' has the type resource"):
        load(model)


def constant_resource(model, number):
    tensor = model.constant(number)
    model.tensors[tensor].type = schema.TensorType.RESOURCE
    return tensor


@pytest.mark.parametrize(
    "numbers",
    [
        lambda model: [model.constant([0]), model.constant(7), model.constant([[0]])],
        lambda model: [constant_resource(model, [7]), constant_resource(model, 0)],
        lambda model: [model.input((1,), "int32"), model.constant([7])],
    ],
    ids=["int32", "resource", "computed"],
)
def test_variables_with_numbers_match_litert(numbers):
    model = cases.numbered_sums(numbers)
    package = elkhorn.load(model, "cpu")
    reference = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    reference.allocate_tensors()
    for number in (7, 0, 7):
        inputs = [np.float32([1, number]), np.int32([number])][: len(package.inputs)]
        for detail, array in zip(reference.get_input_details(), inputs, strict=True):
            reference.set_tensor(detail["index"], array)
        reference.invoke()
        wanted = [reference.get_tensor(x["index"]) for x in reference.get_output_details()]
        assert_close(package.run(inputs), wanted)


@pytest.mark.parametrize("number", [[-1], [1024], [0, 0]])
def test_a_computed_number_of_a_variable_is_checked(number):
    model = cases.numbered_sums(lambda model: [model.input((len(number),), "int32")])
    with pytest.raises(elkhorn.InvalidArgumentError, match="one int32 from 0 to 1023"):
        run_elkhorn(model, [np.float32([1, 2]), np.int32(number)])
