"""Writes sparse constants in TFLite's format, with random levels, blocks and index types."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_writer import Model

_LISTS = ["Int32Vector", "Uint16Vector", "Uint8Vector"]


def _index_list(rng, values):
    kind = _LISTS[rng.integers(3 if max(values, default=0) < 256 else 2)]
    table = getattr(schema, kind + "T")()
    table.values = [int(value) for value in values]
    return getattr(schema.SparseIndexVector, kind), table


def add_sparse(model, rng, dense, order, blocks, compressed, **coding):
    """`blocks` maps dimensions to block sizes, and `compressed` has a flag for each dimension."""
    cut = dense.reshape(
        [n for i, s in enumerate(dense.shape) for n in (s // blocks.get(i, 1), blocks.get(i, 1))]
    )
    axes = [2 * i for i in order] + [2 * i + 1 for i in range(dense.ndim)]
    sizes = [cut.shape[2 * i] for i in order] + list(blocks.values())
    nodes, levels = [cut.transpose(axes).reshape(sizes)], []
    for size, is_compressed in zip(sizes, [*compressed, *[False] * len(blocks)], strict=True):
        kept = [[i for i in range(size) if not is_compressed or node[i].any()] for node in nodes]
        nodes = [node[i] for node, indices in zip(nodes, kept, strict=True) for i in indices]
        level = schema.DimensionMetadataT()
        level.format, level.denseSize = int(is_compressed), 0 if is_compressed else size
        if is_compressed:
            starts = np.cumsum([0, *map(len, kept)])
            level.arraySegmentsType, level.arraySegments = _index_list(rng, starts)
            level.arrayIndicesType, level.arrayIndices = _index_list(
                rng, [i for some in kept for i in some]
            )
        levels.append(level)
    index = model.constant(np.array(nodes, dense.dtype), **coding)
    tensor = model.tensors[index]
    tensor.shape, tensor.sparsity = list(dense.shape), schema.SparsityParametersT()
    tensor.sparsity.traversalOrder = [*map(int, order), *range(dense.ndim, len(sizes))]
    tensor.sparsity.blockMap, tensor.sparsity.dimMetadata = list(blocks), levels
    return index


def densified(seed, change=lambda tensor: None):
    """A model that gives a sparse constant in full, and that array. Its one input is unused."""
    rng, model = np.random.default_rng(seed), Model()
    rank, dtype = rng.integers(1, 5), ["float32", "int8", "float16"][seed % 3]
    blocks = {i: int(rng.integers(1, 4)) for i in range(rank) if rng.random() < 0.4}
    shape = [rng.integers(1, 5) * blocks.get(i, 1) for i in range(rank)]
    dense = (rng.integers(1, 100, shape) * (rng.random(shape) < 0.3)).astype(dtype)
    dense.flat[-1] = 7
    compressed = [*(rng.random(rank - 1) < 0.5), True]
    sparse = add_sparse(model, rng, dense, rng.permutation(rank), blocks, compressed)
    change(model.tensors[sparse])
    model.input((1,), "float32")
    result = model.tensor(shape, dtype)
    model.operator("DENSIFY", [sparse], [result])
    return model.build([result]), dense
