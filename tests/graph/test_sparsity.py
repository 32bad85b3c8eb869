"""Sparse constants are expanded at load."""

import numpy as np
import pytest

import elkhorn
from support import oracle
from support.sparse_cases import add_sparse, densified
from support.tflite_writer import Model

UNUSED = [np.zeros(1, np.float32)]


@pytest.mark.parametrize("seed", range(60))
def test_a_sparse_constant_comes_out_as_it_was_and_as_litert_has_it(seed):
    model, dense = densified(seed)
    np.testing.assert_array_equal(oracle.run_reference(model, UNUSED)[0], dense)
    np.testing.assert_array_equal(oracle.run_elkhorn(model, UNUSED)[0], dense, strict=True)


def test_a_fully_connected_layer_takes_sparse_weights():
    rng, model = np.random.default_rng(0), Model()
    weights = (rng.standard_normal((6, 16)) * (rng.random((6, 16)) < 0.2)).astype(np.float32)
    x, y = model.input((3, 16), "float32"), model.tensor((3, 6), "float32")
    sparse = add_sparse(model, rng, weights, [0, 1], {1: 4}, [False, True])
    model.operator("FULLY_CONNECTED", [x, sparse, None], [y])
    values = oracle.random_array(rng, (3, 16), "float32")
    oracle.assert_outputs(model.build([y]), [values], [values @ weights.T])


def last_compressed(tensor):
    return [level for level in tensor.sparsity.dimMetadata if level.format][-1]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "damage",
    [
        lambda tensor: last_compressed(tensor).arrayIndices.values.__setitem__(0, 200),
        lambda tensor: last_compressed(tensor).arrayIndices.values.pop(),
        lambda tensor: last_compressed(tensor).arraySegments.values.pop(),
        lambda tensor: tensor.sparsity.traversalOrder.__setitem__(0, -1),
        lambda tensor: tensor.sparsity.dimMetadata.pop(),
    ],
)
def test_a_damaged_layout_is_refused(damage, seed):
    with pytest.raises((elkhorn.InvalidModelError, elkhorn.UnsupportedError), match="sparse"):
        oracle.run_elkhorn(densified(seed, damage)[0], UNUSED)
