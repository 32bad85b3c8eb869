"""Random one-operator models that move data, each with NumPy's answer. Needs no elkhorn.

A maker takes a `Case`, adds its operator, and leaves the inputs and expected outputs in it.
"""

import ml_dtypes
import numpy as np

from support.tflite_writer import Model

MAKERS = {}

NUMBERS = ["float32", "uint8", "int8", "int16", "int32", "int64"]
ALL_TYPES = [*NUMBERS, "float16", "bool", "uint16", "uint32", "uint64", "float64", "complex64"]
ALL_TYPES += ["complex128", "object"]  # the second is for strings
ALL_TYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


class Case:
    def __init__(self, seed, dtype):
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.model = Model()
        self.inputs, self.expected, self._outputs = [], [], []
        is_8_bit = self.dtype.name in ("int8", "uint8")
        self.zero = self.between(1, 100) if is_8_bit else b"" if dtype == "object" else 0
        self.quantization = (0.5, self.zero) if is_8_bit else ()

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def shape(self, lowest_rank=1, highest_rank=4, longest=6):
        return [self.between(1, longest) for _ in range(self.between(lowest_rank, highest_rank))]

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def values(self, shape):
        numbers = self.rng.integers(-128, 128, shape)
        if self.dtype == object:
            return np.array([b"%d" % n * (n % 4) for n in numbers.flat], object).reshape(shape)
        if self.dtype.kind == "c":
            numbers = numbers + 1j * self.rng.integers(-128, 128, shape)
        return np.asarray(numbers > 0 if self.dtype == bool else numbers.astype(self.dtype))

    def data(self, shape):
        """A new input of the case's type: its tensor and its array."""
        self.inputs.append(self.values(shape))
        return self.model.input(shape, self.dtype, *self.quantization), self.inputs[-1]

    def indices(self, array, dtype=None):
        self.inputs.append(np.asarray(array, dtype or self.rng.choice(["int32", "int64"])))
        return self.model.input(np.shape(array), self.inputs[-1].dtype)

    def operator(self, name, inputs, expected, **options):
        """Lists among `inputs` become constants. The outputs' shapes are left to the runtime."""
        inputs = [x if isinstance(x, int) else self.model.constant(x) for x in inputs]
        self.expected = [np.asarray(x, object if type(x) is bytes else None) for x in expected]
        self._outputs = [
            self.model.tensor((), x.dtype, *(self.quantization if x.dtype == self.dtype else ()))
            for x in self.expected
        ]
        self.model.operator(name, inputs, self._outputs, **options)

    def build(self):
        return self.model.build(self._outputs)


def make(name, seed, dtype):
    case = Case(seed, dtype)
    MAKERS[name](case)
    return case


def maker(function):
    MAKERS[function.__name__] = function
    return function


@maker
def reshape(case):
    x, array = case.data(case.shape())
    shape = [int(size) for size in case.rng.permutation(array.shape)]
    shape[case.axis(len(shape))] = -1
    if case.between(0, 1):
        case.operator("RESHAPE", [x, shape], [array.reshape(shape)])
    else:
        case.operator("RESHAPE", [x], [array.reshape(shape)], new_shape=shape)


@maker
def squeeze(case):
    x, array = case.data(case.shape(longest=2))
    ones = [axis for axis in range(-array.ndim, 0) if array.shape[axis] == 1]
    axes = [axis for axis in ones if case.between(0, 1)]
    case.operator("SQUEEZE", [x], [array.squeeze(tuple(axes) or None)], squeeze_dims=axes)


@maker
def expand_dims(case):
    x, array = case.data(case.shape())
    axis = case.axis(array.ndim + 1)
    case.operator("EXPAND_DIMS", [x, [axis]], [np.expand_dims(array, axis)])


@maker
def concatenation(case):
    shape = case.shape()
    axis = case.axis(len(shape))
    parts = []
    for _ in range(case.between(1, 4)):
        shape[axis] = case.between(1, 40)
        parts.append(case.data(list(shape)))
    tensors, arrays = zip(*parts, strict=True)
    case.operator("CONCATENATION", tensors, [np.concatenate(arrays, axis)], axis=axis)


@maker
def pack(case):
    shape = case.shape(0, 3)
    axis = case.axis(len(shape) + 1)
    tensors, arrays = zip(*(case.data(shape) for _ in range(case.between(1, 4))), strict=True)
    case.operator("PACK", tensors, [np.stack(arrays, axis)], axis=axis, values_count=len(arrays))


@maker
def unpack(case):
    x, array = case.data(case.shape())
    axis = case.axis(array.ndim)
    case.operator("UNPACK", [x], np.moveaxis(array, axis, 0), axis=axis, num=array.shape[axis])


@maker
def split(case):
    shape, parts = case.shape(), case.between(1, 4)
    axis = case.axis(len(shape))
    shape[axis] *= parts
    x, array = case.data(shape)
    case.operator("SPLIT", [[axis], x], np.split(array, parts, axis), num_splits=parts)


@maker
def split_v(case):
    shape, sizes = case.shape(), case.shape()
    axis = case.axis(len(shape))
    shape[axis] = sum(sizes)
    x, array = case.data(shape)
    expected = np.split(array, np.cumsum(sizes)[:-1], axis)
    if case.between(0, 1):
        sizes[case.axis(len(sizes))] = -1
    case.operator("SPLIT_V", [x, sizes, [axis]], expected, num_splits=len(sizes))


@maker
def plain_slice(case):
    x, array = case.data(case.shape(1, 5))
    begin = [case.between(0, size - 1) for size in array.shape]
    sizes = [case.between(0, n - b) or -1 for n, b in zip(array.shape, begin, strict=True)]
    index = tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, sizes, strict=True))
    case.operator("SLICE", [x, begin, sizes], [array[index]])


def _subscript_entry(case, size):
    if case.between(0, 4) == 0:
        return case.axis(size)
    start, stop = (case.between(-8, 8) if case.between(0, 2) == 0 else None for _ in range(2))
    return slice(start, stop, int(case.rng.choice([1, 1, 2, 3, -1, -2])))


@maker
def strided_slice(case):
    x, array = case.data(case.shape())
    index = [_subscript_entry(case, size) for size in array.shape]
    if case.between(0, 1):
        first = case.between(0, len(index) - 1)
        index[first : case.between(first + 1, len(index))] = [...]
    if case.between(0, 2) == 0:
        index.insert(case.between(0, len(index)), None)

    def mask(test):
        return sum(1 << i for i, entry in enumerate(index) if test(entry))

    ranges = [
        e if isinstance(e, slice) else slice(e, e + 1) if isinstance(e, int) else slice(0, 0)
        for e in index
    ]
    case.operator(
        "STRIDED_SLICE",
        [
            x,
            [r.start or 0 for r in ranges],
            [r.stop or 0 for r in ranges],
            [r.step or 1 for r in ranges],
        ],
        [array[tuple(index)]],
        begin_mask=mask(lambda e: isinstance(e, slice) and e.start is None),
        end_mask=mask(lambda e: isinstance(e, slice) and e.stop is None),
        ellipsis_mask=mask(lambda e: e is ...),
        new_axis_mask=mask(lambda e: e is None),
        shrink_axis_mask=mask(lambda e: isinstance(e, int)),
    )


@maker
def strided_slice_with_offset(case):
    x, array = case.data(case.shape())
    begin = [case.between(0, size - 1) for size in array.shape]
    lengths = [case.between(1, n - b) for n, b in zip(array.shape, begin, strict=True)]
    index = tuple(slice(b, b + n) for b, n in zip(begin, lengths, strict=True))
    case.operator(
        "STRIDED_SLICE", [x, begin, lengths, [1] * array.ndim], [array[index]], offset=True
    )


@maker
def reverse(case):
    x, array = case.data(case.shape())
    axis = case.axis(array.ndim)
    case.operator("REVERSE_V2", [x, [axis]], [np.flip(array, axis)])


@maker
def pad(case):
    x, array = case.data(case.shape(1, 5))
    widths = case.rng.integers(0, 3, (array.ndim, 2))
    widths = widths.astype(case.rng.choice(["int32", "int64", "int16", "int8", "bool"]))
    expected = np.pad(array, widths.astype(int), constant_values=case.zero)
    case.operator("PAD", [x, widths], [expected])


@maker
def pad_v2(case):
    x, array = case.data(case.shape())
    fill, value = case.data(())
    widths = case.rng.integers(0, 3, (array.ndim, 2)).tolist()
    case.operator("PADV2", [x, widths, fill], [np.pad(array, widths, constant_values=value)])


@maker
def mirror_pad(case):
    x, array = case.data(case.shape())
    mode = str(case.rng.choice(["reflect", "symmetric"]))
    widths = [[case.between(0, n - (mode == "reflect")) for _ in range(2)] for n in array.shape]
    case.operator("MIRROR_PAD", [x, widths], [np.pad(array, widths, mode)], mode=mode)


@maker
def transpose(case):
    x, array = case.data(case.shape(1, 6) if case.between(0, 1) else case.shape(2, 3, 90))
    order = case.rng.permutation(array.ndim).tolist()
    case.operator("TRANSPOSE", [x, order], [array.transpose(order)])


@maker
def space_to_depth(case):
    (n, h, w, c), b = case.shape(4, 4), case.between(1, 3)
    x, array = case.data((n, h * b, w * b, c))
    planes = [array[:, i::b, j::b] for i in range(b) for j in range(b)]
    case.operator("SPACE_TO_DEPTH", [x], [np.concatenate(planes, -1)], block_size=b)


@maker
def depth_to_space(case):
    (n, h, w, c), b = case.shape(4, 4), case.between(1, 3)
    x, array = case.data((n, h, w, c * b * b))
    expected = np.empty((n, h * b, w * b, c), case.dtype)
    for place, plane in enumerate(np.split(array, b * b, -1)):
        expected[:, place // b :: b, place % b :: b] = plane
    case.operator("DEPTH_TO_SPACE", [x], [expected], block_size=b)


def _blocks(case):
    """A block, margins, and views of one space: the part inside the margins, and the batches."""
    block = case.shape(1, 2, 3)
    lengths = [size * case.between(1, 4) for size in block]
    before = [case.between(0, length - 1) for length in lengths]
    margins = [[b, case.between(0, n - b - 1)] for b, n in zip(before, lengths, strict=True)]
    inside = (
        ...,
        *(slice(b, n - a) for (b, a), n in zip(margins, lengths, strict=True)),
        slice(None),
    )
    space = np.full((case.between(1, 2), *lengths, case.between(1, 5)), case.zero, case.dtype)
    batches = [
        space[:, *(slice(i, None, size) for i, size in zip(place, block, strict=True))]
        for place in np.ndindex(*block)
    ]
    return block, margins, space[inside], batches


@maker
def space_to_batch(case):
    block, margins, inside, batches = _blocks(case)
    x, inside[...] = case.data(inside.shape)
    case.operator("SPACE_TO_BATCH_ND", [x, block, margins], [np.concatenate(batches)])


@maker
def batch_to_space(case):
    block, margins, inside, batches = _blocks(case)
    x, array = case.data(np.concatenate(batches).shape)
    for view, part in zip(batches, np.split(array, len(batches)), strict=True):
        view[...] = part
    case.operator("BATCH_TO_SPACE_ND", [x, block, margins], [inside])


@maker
def tile(case):
    x, array = case.data(case.shape())
    repeats = case.shape(array.ndim, array.ndim, 3)
    case.operator("TILE", [x, repeats], [np.tile(array, repeats)])


@maker
def broadcast_to(case):
    shape = case.shape()
    x, array = case.data([n if case.between(0, 1) else 1 for n in shape][case.between(0, 2) :])
    case.operator("BROADCAST_TO", [x, shape], [np.broadcast_to(array, shape)], version=2)


@maker
def fill(case):
    shape, (x, value) = case.shape(), case.data(())
    case.operator("FILL", [shape, x], [np.full(shape, value)])


@maker
def zeros_like(case):
    x, array = case.data(case.shape())
    case.operator("ZEROS_LIKE", [x], [np.full_like(array, case.zero)])


@maker
def shape_of(case):
    x, array = case.data(case.shape())
    dtype = str(case.rng.choice(["int32", "int64"]))
    case.operator("SHAPE", [x], [np.array(array.shape, dtype)], out_type=dtype)


@maker
def rank_of(case):
    x, array = case.data(case.shape(0))
    case.operator("RANK", [x], [np.int32(array.ndim)])


@maker
def gather(case):
    x, array = case.data(case.shape())
    axis = case.axis(array.ndim)
    batch = array.shape[: case.between(0, axis % array.ndim)]
    picks = case.rng.integers(0, array.shape[axis], (*batch, *case.shape(0, 2)))
    rows = [np.take(array[i], picks[i], axis % array.ndim - len(batch)) for i in np.ndindex(batch)]
    expected = np.array(rows, case.dtype).reshape(batch + np.shape(rows[0]))
    case.operator("GATHER", [x, case.indices(picks)], [expected], axis=axis, batch_dims=len(batch))


@maker
def gather_frames(case):
    """Constant indices that rise one by one, as tf.signal.frame writes them."""
    length = case.between(2, 12)
    x, array = case.data([case.between(1, 3), length + 9, case.between(1, 5)])
    picks = case.rng.integers(0, 10, (case.between(1, 5), 1)) + np.arange(length)
    case.operator("GATHER", [x, picks.tolist()], [array[:, picks]], axis=1)


@maker
def gather_nd(case):
    x, array = case.data(case.shape())
    shape = case.shape(0, 2)
    picks = [case.rng.integers(0, n, shape) for n in array.shape[: case.between(1, array.ndim)]]
    case.operator("GATHER_ND", [x, case.indices(np.stack(picks, -1))], [array[tuple(picks)]])


@maker
def embedding_lookup(case):
    x, array = case.data(case.shape(2))
    picks = case.rng.integers(0, len(array), 5).tolist()
    case.operator("EMBEDDING_LOOKUP", [picks, x], [array[picks]])


@maker
def one_hot(case):
    picks, depth = case.rng.integers(-1, 6, case.shape(1, 3)), case.between(1, 5)
    axis = case.between(-1, picks.ndim)
    (on, on_value), (off, off_value) = case.data(()), case.data(())
    hot = np.moveaxis(picks[..., None] == np.arange(depth), -1, axis)
    expected = np.where(hot, on_value, off_value)
    case.operator("ONE_HOT", [case.indices(picks), [depth], on, off], [expected], axis=axis)


@maker
def top_k(case):
    x, array = case.data([*case.shape(0, 2), case.between(1, 200)])
    k = case.between(1, array.shape[-1])
    order = np.argsort(-array.astype(float), kind="stable")[..., :k].astype(np.int32)
    case.operator("TOPK_V2", [x, [k]], [np.take_along_axis(array, order, -1), order])
