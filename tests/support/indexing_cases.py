"""Random models that find, scatter or combine elements by position, each with NumPy's answer.

They are made as in `movement_cases`. Needs no elkhorn.
"""

import numpy as np

from support.movement_cases import ALL_TYPES, Case

SEGMENTED = ["float32", "int32"]
COMMON = [*SEGMENTED, "uint8", "int64"]
NUMBERS = [*COMMON, "int8", "int16"]
SEARCHED = [*NUMBERS, "uint16", "uint32", "uint64"]
COMBINED = [*SEARCHED, "bool", "float16", "float64"]
WINDOWED = [*NUMBERS, "float64"]

# By the schema's ReduceWindowFunction: NumPy's function, and the operators that a subgraph may use.
FUNCTIONS = {
    1: (np.add, "STABLEHLO_ADD", "ADD"),
    2: (np.multiply, "STABLEHLO_MULTIPLY", "MUL"),
    3: (np.minimum, "STABLEHLO_MINIMUM", "MINIMUM"),
    4: (np.maximum, "STABLEHLO_MAXIMUM", "MAXIMUM"),
    5: (np.logical_and, "STABLEHLO_AND", "LOGICAL_AND"),
    6: (np.logical_or, "LOGICAL_OR", "LOGICAL_OR"),
}

MAKERS, TYPES, LITERT_TYPES = {}, {}, {}


def make(name, seed, dtype):
    case = Case(seed, dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        MAKERS[name](case)
    return case


def maker(types, litert_types):
    def register(function):
        name = function.__name__
        MAKERS[name], TYPES[name], LITERT_TYPES[name] = function, types, litert_types
        return function

    return register


def add_combiner(model, dtype, name, **options):
    """The index of a new subgraph that applies an operator, or if None gives its second input."""
    graph = model.subgraph()
    inputs = [graph.input((), dtype), graph.input((), dtype)]
    graph.outputs = [graph.tensor((), dtype)] if name else inputs[1:]
    if name:
        graph.operator(name, inputs, graph.outputs, **options)
    return graph.index


@maker(ALL_TYPES, ["float32", "float16", "bool", "int8", "int16", "int32", "int64"])
def dynamic_update_slice(case):
    x, array = case.data(case.shape(1, 5))
    update, values = case.data([min(n, case.between(1, n + 2)) for n in array.shape])
    start = [case.between(-2, n + 1) for n in array.shape]
    first = np.clip(start, 0, np.subtract(array.shape, values.shape))
    expected = array.copy()
    expected[tuple(map(slice, first, first + values.shape))] = values
    case.operator("DYNAMIC_UPDATE_SLICE", [x, update, case.indices(start)], [expected])


@maker([*SEARCHED, "bool"], [*COMMON, "int8", "uint32", "bool"])
def where(case):
    x, array = case.data([*case.shape(0, 3), case.between(1, 70)])
    array *= case.rng.random(array.shape) < case.rng.random()
    array.flat[case.between(0, array.size - 1)] = 1
    case.operator("WHERE", [x], [np.argwhere(array)])


@maker(SEARCHED, NUMBERS)
def unique(case):
    x, array = case.data([case.between(1, 600)])
    dtype = str(case.rng.choice(["int32", "int64"]))
    values = list(dict.fromkeys(array.tolist()))
    expected = [np.array(values, case.dtype), np.array(list(map(values.index, array)), dtype)]
    case.operator("UNIQUE", [x], expected, idx_out_type=dtype)


def _picks(case, shape, lengths):
    """For each of the lengths, random indices below it."""
    return tuple(case.rng.integers(0, length, shape) for length in lengths)


@maker(COMBINED, [*COMMON, "int8", "bool"])
def scatter_nd(case):
    shape, batch = case.shape(), case.shape(1, 2)
    picks = _picks(case, batch, shape[: case.between(1, len(shape))])
    updates, values = case.data(batch + shape[len(picks) :])
    expected = np.zeros(shape, case.dtype)
    np.add.at(expected, picks, values)
    indices = case.indices(np.stack(picks, -1), "int32")
    case.operator("SCATTER_ND", [indices, updates, shape], [expected])


@maker(COMBINED, [*COMMON, "int8"])
def sparse_to_dense(case):
    shape, batch = case.shape(1, 4) if case.between(0, 1) else case.shape(1, 1), case.shape(1, 1)
    picks = np.stack(_picks(case, batch, shape), -1)
    values, array = case.data(batch if case.between(0, 1) else ())
    default, value = case.data(())
    expected = np.full(shape, value)
    expected[tuple(picks.T)] = array
    indices = case.indices(picks.squeeze() if len(shape) == 1 else picks)
    case.operator("SPARSE_TO_DENSE", [indices, shape, values, default], [expected])


@maker(SEGMENTED, SEGMENTED)
def segment_sum(case):
    x, array = case.data(case.shape(longest=9))
    ids = np.cumsum([0, *case.rng.integers(0, 2, len(array) - 1)])
    expected = np.zeros((ids[-1] + 1, *array.shape[1:]), case.dtype)
    np.add.at(expected, ids, array)
    case.operator("SEGMENT_SUM", [x, case.indices(ids, "int32")], [expected])


def _unsorted_segments(case, name, function, initial):
    (x, array), count = case.data(case.shape()), case.between(1, 6)
    ids = case.rng.integers(-1, count, array.shape[: case.between(0, array.ndim)])
    expected = np.full((count, *array.shape[ids.ndim :]), initial, case.dtype)
    function.at(expected, ids[ids >= 0], array[ids >= 0])
    case.operator(f"UNSORTED_SEGMENT_{name}", [x, case.indices(ids, "int32"), [count]], [expected])


def _limits(dtype):
    return np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)


@maker(SEGMENTED, SEGMENTED)
def unsorted_segment_sum(case):
    _unsorted_segments(case, "SUM", np.add, 0)


@maker(SEGMENTED, SEGMENTED)
def unsorted_segment_prod(case):
    _unsorted_segments(case, "PROD", np.multiply, 1)


@maker(SEGMENTED, SEGMENTED)
def unsorted_segment_max(case):
    _unsorted_segments(case, "MAX", np.maximum, _limits(case.dtype).min)


@maker(SEGMENTED, SEGMENTED)
def unsorted_segment_min(case):
    _unsorted_segments(case, "MIN", np.minimum, _limits(case.dtype).max)


@maker(ALL_TYPES, [*COMMON, "int16"])
def reverse_sequence(case):
    x, array = case.data(case.shape(2, 5))
    batch_axis, axis = case.rng.permutation(array.ndim)[:2].tolist()
    lengths = case.rng.integers(0, array.shape[axis] + 1, array.shape[batch_axis])
    expected = array.copy()
    for item, length in zip(
        np.moveaxis(expected, (batch_axis, axis), (0, 1)), lengths, strict=True
    ):
        item[:length] = item[:length][::-1].copy()
    options = {"seq_dim": axis, "batch_dim": batch_axis}
    case.operator("REVERSE_SEQUENCE", [x, case.indices(lengths)], [expected], **options)


def _with_diagonals(matrices, diagonals):
    result, places = matrices.copy(), np.arange(diagonals.shape[-1])
    result[..., places, places] = diagonals
    return result


@maker(ALL_TYPES, NUMBERS)
def matrix_diag(case):
    x, array = case.data(case.shape())
    zeros = np.full((*array.shape, array.shape[-1]), b"" if case.dtype == object else 0, case.dtype)
    case.operator("MATRIX_DIAG", [x], [_with_diagonals(zeros, array)])


@maker(ALL_TYPES, NUMBERS)
def matrix_set_diag(case):
    x, array = case.data(case.shape(2))
    diagonals, values = case.data([*array.shape[:-2], min(array.shape[-2:])])
    case.operator("MATRIX_SET_DIAG", [x, diagonals], [_with_diagonals(array, values)])


@maker([t for t in ALL_TYPES if t != "object"], [*COMBINED, "complex64"])
def bitcast(case):
    target = np.dtype(str(case.rng.choice(SEARCHED)))
    shape, parts = case.shape(0), target.itemsize // case.dtype.itemsize
    x, array = case.data([*shape, parts] if parts > 1 else shape)
    expected = np.frombuffer(array.tobytes(), target).reshape(shape if parts else [*shape, -1])
    case.operator("BITCAST", [x], [expected])


def _spaced(array, value, dilations, edges):
    """The array with `value` between its elements and around it. Negative edges crop."""
    shape = [(n - 1) * d + 1 for n, d in zip(array.shape, dilations, strict=True)]
    spaced = np.full(shape, value, array.dtype)
    spaced[tuple(slice(None, None, d) for d in dilations)] = array
    spaced = np.pad(spaced, np.maximum(edges, 0), constant_values=value)
    return spaced[tuple(slice(-min(before, 0), min(after, 0) or None) for before, after in edges)]


def _spacing(case, shape):
    """Dilations, and edges that leave at least one place."""
    dilations = case.shape(len(shape), len(shape), 3)
    spans = [(n - 1) * d for n, d in zip(shape, dilations, strict=True)]
    lows = [case.between(-min(span, 3), 2) for span in spans]
    highs = [case.between(-min(s + min(low, 0), 3), 2) for s, low in zip(spans, lows, strict=True)]
    return dilations, np.stack([lows, highs], -1)


@maker(ALL_TYPES, [*COMBINED, "complex128"])
def dilate(case):
    (x, array), (fill, value) = case.data(case.shape()), case.data(())
    dilations = case.shape(array.ndim, array.ndim, 3)
    expected = _spaced(array, value, dilations, [(0, 0)] * array.ndim)
    case.operator("DILATE", [x, dilations, fill], [expected])


@maker(ALL_TYPES, [*COMBINED, "complex128"])
def stablehlo_pad(case):
    (x, array), (fill, value) = case.data(case.shape()), case.data(())
    dilations, edges = _spacing(case, array.shape)
    case.operator(
        "STABLEHLO_PAD",
        [x, fill],
        [_spaced(array, value, dilations, edges)],
        edge_padding_low=edges[:, 0].tolist(),
        edge_padding_high=edges[:, 1].tolist(),
        interior_padding=[d - 1 for d in dilations],
    )


def _windows(case, array, initial, function):
    """Random sizes, strides and dilations, and the reduction over such windows."""
    strides, dilations = (case.shape(array.ndim, array.ndim, 2) for _ in range(2))
    sizes = [
        case.between(1, min((n - 1) // d + 1, 3))
        for n, d in zip(array.shape, dilations, strict=True)
    ]
    spans = np.multiply(np.subtract(sizes, 1), dilations) + 1
    views = np.lib.stride_tricks.sliding_window_view(array, spans)
    views = views[tuple(slice(None, None, step) for step in strides + dilations)]
    result = initial
    for place in np.ndindex(*sizes):
        result = function(result, views[..., *place]).astype(case.dtype)
    return sizes, strides, dilations, result


@maker(COMBINED, WINDOWED)
def reduce_window(case):
    (x, array), (initial, value) = case.data(case.shape(longest=9)), case.data(())
    number = case.between(1, 6)
    *lists, expected = _windows(case, array, value, FUNCTIONS[number][0])
    inputs = [x, initial, *map(np.int64, lists)]
    case.operator("REDUCE_WINDOW", inputs, [expected], reduce_function=number)


@maker(COMBINED, [*WINDOWED, "bool"])
def stablehlo_reduce_window(case):
    (x, array), (initial, value) = case.data(case.shape()), case.data(())
    function, *names = FUNCTIONS[case.between(3, 6) if case.dtype == bool else case.between(1, 4)]
    options = {}
    if case.between(0, 2):
        dilations, edges = _spacing(case, array.shape)
        options = {"base_dilations": dilations, "padding": edges.ravel().tolist()}
        array = _spaced(array, value, dilations, edges)
    *lists, expected = _windows(case, array, value, function)
    options |= zip(["window_dimensions", "window_strides", "window_dilations"], lists, strict=True)
    # LiteRT prepares the subgraph, so its operator must take the type.
    name = names[case.between(0, 1) if case.dtype == "float32" else 0]
    options["body_subgraph_index"] = add_combiner(case.model, case.dtype, name)
    case.operator("STABLEHLO_REDUCE_WINDOW", [x, initial], [expected], **options)


class _Boxes:
    """Random boxes of an operand, as STABLEHLO_GATHER and STABLEHLO_SCATTER describe them."""

    def __init__(self, case, operand):
        rank, batch = len(operand), case.shape(0, 2, 4)
        self.dropped = [axis for axis in range(rank) if case.between(0, 1)]
        self.kept = [axis for axis in range(rank) if axis not in self.dropped]
        self.sizes = [case.between(1, n) if i in self.kept else 1 for i, n in enumerate(operand)]
        self.indexed = case.rng.permutation(rank)[: case.between(1, rank)].tolist()
        vectors = case.rng.integers(-1, 5, (*batch, len(self.indexed)))
        self.starts = np.zeros((*batch, rank), int)
        self.starts[..., self.indexed] = vectors
        self.vector_axis = case.between(0, len(batch))
        indices = np.moveaxis(vectors, -1, self.vector_axis)
        if len(self.indexed) == 1 and self.vector_axis == len(batch) and case.between(0, 1):
            indices = indices[..., 0]
        self.indices = case.indices(indices.copy())
        packed_rank = len(batch) + len(self.kept)
        self.axes = sorted(case.rng.permutation(packed_rank)[: len(self.kept)].tolist())
        lengths = {False: iter(batch), True: (self.sizes[axis] for axis in self.kept)}
        self.shape = [next(lengths[i in self.axes]) for i in range(packed_rank)]

    def elements(self):
        """For each packed element: its place, where its box starts, and its place in the box."""
        for place in np.ndindex(*self.shape):
            in_box = np.zeros(len(self.sizes), int)
            in_box[self.kept] = [place[i] for i in self.axes]
            batch = tuple(index for i, index in enumerate(place) if i not in self.axes)
            yield place, self.starts[batch], in_box


@maker(ALL_TYPES, [*SEARCHED, "float16", "float64"])
def stablehlo_gather(case):
    x, array = case.data(case.shape())
    boxes = _Boxes(case, array.shape)
    expected, last = np.empty(boxes.shape, case.dtype), np.subtract(array.shape, boxes.sizes)
    for place, start, in_box in boxes.elements():
        expected[place] = array[tuple(np.clip(start, 0, last) + in_box)]
    case.operator(
        "STABLEHLO_GATHER",
        [x, boxes.indices],
        [expected],
        offset_dims=boxes.axes,
        collapsed_slice_dims=boxes.dropped,
        start_index_map=boxes.indexed,
        index_vector_dim=boxes.vector_axis,
        slice_sizes=boxes.sizes,
    )
    # LiteRT takes the result's rank from the file.
    case.model.tensors[-1].shape = [1] * expected.ndim


@maker(COMBINED, COMBINED)
def stablehlo_scatter(case):
    x, array = case.data(case.shape())
    boxes = _Boxes(case, array.shape)
    updates, values = case.data(boxes.shape)
    function, name, _ = FUNCTIONS.get(case.between(0, 4), (lambda _, new: new, None, None))
    expected = array.copy()
    for place, start, in_box in boxes.elements():
        target = tuple(start + in_box)
        if all(0 <= i < n for i, n in zip(target, array.shape, strict=True)):
            expected[target] = function(expected[target], values[place])
    case.operator(
        "STABLEHLO_SCATTER",
        [x, boxes.indices, updates],
        [expected],
        update_window_dims=boxes.axes,
        inserted_window_dims=boxes.dropped,
        scatter_dims_to_operand_dims=boxes.indexed,
        index_vector_dim=boxes.vector_axis,
        update_computation_subgraph_index=add_combiner(case.model, case.dtype, name),
    )
