"""Models of hash tables and of the other look-up operators, with inputs. Needs no elkhorn."""

import numpy as np

from support.tflite_writer import Model


def strings(values):
    return np.array(values, object)


def random_values(rng, shape, dtype):
    """Few enough different strings, or int64, that some are equal."""
    if dtype == "string":
        count = int(np.prod(shape))
        words = [bytes(rng.choice(list(b"ab\xff"), rng.integers(6)).tolist()) for _ in range(count)]
        return strings(words).reshape(shape)
    if dtype == "int64":
        return np.asarray(rng.integers(-40, 40, shape) * (2**56 + 1))
    return (rng.standard_normal(shape) * 50).astype("int32").astype(dtype)


def one_operator(name, operands, types, constants=(), **options):
    """The model and its inputs. `constants` are the numbers of the operands that the file holds."""
    model = Model()
    tensors = [
        model.constant(x) if number in constants else model.input(x.shape, x.dtype)
        for number, x in enumerate(operands)
    ]
    outputs = [model.tensor((), dtype) for dtype in types]
    model.operator(name, tensors, outputs, **options)
    return model.build(outputs), [x for n, x in enumerate(operands) if n not in constants]


def sorted_lookup(rng, dtype):
    count = int(rng.integers(1, 40))
    keys = np.sort(rng.integers(-30, 30, count, "int32"))
    row = () if dtype == "string" else rng.integers(1, 5, rng.integers(3))
    wanted = rng.integers(-32, 32, rng.integers(1, 20), "int32")
    operands = [wanted, keys, random_values(rng, (count, *row), dtype)]
    return one_operator("HASHTABLE_LOOKUP", operands, [dtype, "uint8"], (1, 2))


def sparse_embedding_operands(rng):
    dense, count = rng.integers(1, 4, rng.integers(1, 4), "int32"), int(rng.integers(1, 20))
    table = rng.standard_normal((7, *rng.integers(1, 20, rng.integers(1, 3))), np.float32)
    indices = rng.integers(0, dense, (count, len(dense)), "int32")
    if rng.random() < 0.7:
        indices = indices[np.lexsort(indices.T[::-1])]
    weights = rng.uniform(0.5, 2, count).astype("float32")
    return [rng.integers(0, 7, count, "int32"), indices, dense, weights, table]


def sparse_embedding(operands, combiner):
    return one_operator("EMBEDDING_LOOKUP_SPARSE", operands, ["float32"], (2, 4), combiner=combiner)


def projection(rng, rows, *, is_sparse=False, seeds=(3, 8), weighted=True):
    operands = [rng.standard_normal(seeds, np.float32), rows]
    operands += [rng.standard_normal(len(rows), np.float32)] * weighted
    return one_operator("LSH_PROJECTION", operands, ["int32"], (0,), type=1 if is_sparse else 2)


def skip_gram(sentence, size, skipped, shorter):
    options = {"ngram_size": size, "max_skip_size": skipped, "include_all_ngrams": shorter}
    return one_operator("SKIP_GRAM", [strings([sentence])], ["string"], **options)


def table_handle(graph, key_type, table_id=0):
    handle = graph.tensor((1,), "resource")
    value_type = "INT64" if key_type == "string" else "STRING"
    types = {"key_dtype": key_type, "value_dtype": value_type}
    graph.operator("HASHTABLE", [], [handle], table_id=table_id, **types)
    return handle


def key_type_of(keys):
    return "string" if keys.dtype == object else "int64"


def initializer(model, keys, values, table_id=0):
    """The index of a new subgraph that imports these constants."""
    graph = model.subgraph()
    handle = table_handle(graph, key_type_of(keys), table_id)
    graph.operator("HASHTABLE_IMPORT", [handle, graph.constant(keys), graph.constant(values)], [])
    return graph.index


def find(graph, handle, keys, default):
    """The tensors of the values that are found, and of the table's size."""
    found, size = graph.tensor((), default.dtype), graph.tensor((1,), "int64")
    graph.operator("HASHTABLE_FIND", [handle, keys, graph.constant(default)], [found])
    graph.operator("HASHTABLE_SIZE", [handle], [size])
    return [found, size]


def table(keys, values, wanted, *, constant=True):
    """A table that is filled as the converter does it, or else from the last two inputs."""
    model, inputs = Model(), [wanted]
    x = model.input(wanted.shape, wanted.dtype)
    if constant:
        model.operator("CALL_ONCE", [], [], init_subgraph_index=initializer(model, keys, values))
    handle = table_handle(model, key_type_of(keys))
    if not constant:
        inputs += [keys, values]
        given = [model.input(array.shape, array.dtype) for array in inputs[1:]]
        model.operator("HASHTABLE_IMPORT", [handle, *given], [])
    default = np.array(-1) if keys.dtype == object else strings(b"?")
    model.outputs = find(model, handle, x, default)
    return model, inputs


def random_table(rng, key_type, constant):
    count = int(rng.integers(1, 120))
    keys = random_values(rng, count, key_type)
    values = random_values(rng, count, "int64" if key_type == "string" else "string")
    wanted = random_values(rng, rng.integers(1, 7, rng.integers(1, 4)), key_type)
    model, inputs = table(keys, values, wanted, constant=constant)
    return model.build(model.outputs), inputs


def numbered_sums(numbers):
    """Adds the input to each of some variables, which `numbers(graph)` names as old files do."""
    model = Model()
    x, start = model.input((2,), "float32"), model.subgraph()
    for value, number in enumerate([7, 0]):
        zeros = start.constant([100.0 * value] * 2)
        start.operator("ASSIGN_VARIABLE", [start.constant([number]), zeros], [])
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    for name in numbers(model):
        old, new = model.tensor((2,), "float32"), model.tensor((2,), "float32")
        model.operator("READ_VARIABLE", [name], [old])
        model.operator("ADD", [old, x], [new])
        model.operator("ASSIGN_VARIABLE", [name, new], [])
        model.outputs.append(new)
    return model.build(model.outputs)


def fuzz_seeds():
    rng = np.random.default_rng(0)
    for dtype in ("int64", "string"):
        yield from (random_table(rng, dtype, constant)[0] for constant in (False, True))
        yield sorted_lookup(rng, dtype)[0]
        yield projection(rng, random_values(rng, (3, 9), dtype), is_sparse=dtype == "string")[0]
    operands = sparse_embedding_operands(rng)
    yield sparse_embedding(operands, 1)[0]
    yield one_operator("EMBEDDING_LOOKUP_SPARSE", operands, ["float32"], (0, 1, 2), combiner=2)[0]
    yield one_operator("EQUAL", [strings([b"", b"a", b"b"])] * 2, ["bool"], (1,))[0]
    options = {"ngram_size": 3, "max_skip_size": 1, "include_all_ngrams": True}
    yield one_operator("SKIP_GRAM", [strings([b"a bc  d e f"])], ["string"], (0,), **options)[0]
    yield numbered_sums(lambda model: [model.constant([7]), model.input((1,), "int32")])
