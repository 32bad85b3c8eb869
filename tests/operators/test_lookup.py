"""HASHTABLE_LOOKUP, EMBEDDING_LOOKUP_SPARSE, LSH_PROJECTION and SKIP_GRAM."""

import numpy as np
import pytest

import elkhorn
from support import lookup_cases as cases
from support.arithmetic import generators, pick
from support.lookup_cases import one_operator, random_values, strings
from support.oracle import assert_matches_reference, assert_operator, run_elkhorn, run_reference


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int16", "int64", "bool", "complex64"])
def test_sorted_lookup_matches_the_reference(dtype):
    for rng in generators(8):
        assert_operator(*cases.sorted_lookup(rng, dtype))


def test_sorted_lookup_gives_strings():
    for rng in generators(8):
        assert_matches_reference(*cases.sorted_lookup(rng, "string"))


def test_sorted_lookup_finds_keys_that_are_far_apart():
    keys = np.int32([-(2**31), 1, 2**31 - 1])
    case = one_operator("HASHTABLE_LOOKUP", [keys, keys, np.int8([4, 5, 6])], ["int8", "uint8"])
    assert_operator(*case)


def test_sorted_lookup_needs_a_row_for_each_key():
    operands = [np.int32([1]), np.int32([1, 2]), np.int8([4])]
    with pytest.raises(elkhorn.InvalidModelError, match="has 2 values"):
        run_elkhorn(*one_operator("HASHTABLE_LOOKUP", operands, ["int8", "uint8"]))


@pytest.mark.parametrize("combiner", range(3), ids=["sum", "mean", "sqrtn"])
def test_sparse_embedding_matches_the_reference(combiner):
    for rng in generators():
        assert_operator(*cases.sparse_embedding(cases.sparse_embedding_operands(rng), combiner))


def embedding_of(ids, indices, dense=(2, 3), combiner=1):
    operands = [np.int32(x) for x in (ids, indices, dense)]
    operands += [np.ones(len(ids), "float32"), np.ones((4, 2), "float32")]
    return cases.sparse_embedding(operands, combiner)


def test_sparse_embedding_of_no_ids_is_zeros():
    assert_matches_reference(*embedding_of([], np.zeros((0, 2))))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([4], [[0, 0]]), elkhorn.InvalidArgumentError, "id 4 is out of range"),
        (([-1], [[0, 0]]), elkhorn.InvalidArgumentError, "id -1 is out of range"),
        (([0], [[2, 0]]), elkhorn.InvalidArgumentError, "index 2 is out of range"),
        (([0], [[-1, 0]]), elkhorn.InvalidArgumentError, "index -1 is out of range"),
        (([0], [[0]]), elkhorn.InvalidModelError, r"must be \(1, 2\)"),
        (([0], [[0, 0]], (-2, 3)), elkhorn.InvalidModelError, "negative or over"),
        (([0], [[0, 0]], (2, 3), 3), elkhorn.InvalidModelError, "SUM, MEAN or SQRTN"),
    ],
)
def test_sparse_embedding_checks_its_operands(arguments, error, message):
    with pytest.raises(error, match=message):
        run_elkhorn(*embedding_of(*arguments))


@pytest.mark.parametrize("dtype", ["int32", "float32", "uint8", "float64", "string"])
def test_projection_matches_the_reference(dtype):
    check = assert_matches_reference if dtype == "string" else assert_operator
    for rng in generators(12):
        rows = random_values(rng, rng.integers(1, 9, rng.integers(1, 4)), dtype)
        seeds = pick(rng, [(1, 32), (2, 31), (5, 1), (6, 9)])
        flags = {"is_sparse": rng.random() < 0.5, "weighted": rng.random() < 0.5}
        check(*cases.projection(rng, rows, seeds=seeds, **flags))


def test_fingerprints_of_every_size_match_the_reference():
    """With two rows, a bit depends on the fingerprints' sizes as well as their signs."""
    rng = np.random.default_rng(0)
    for size in [*range(1, 70), 123, 124, 125, 188, 189, 1000]:
        model, inputs = cases.projection(
            rng, rng.integers(0, 256, (2, size), "uint8"), seeds=(2, 32)
        )
        np.testing.assert_array_equal(run_elkhorn(model, inputs), run_reference(model, inputs))


@pytest.mark.parametrize(
    ("rows", "seeds", "message"),
    [
        (np.int32([1]), (1, 33), "do not fit 32 bits"),
        (np.int32([1]), (3, 31), "do not fit 32 bits"),
        (strings([b"x" * 2**14]), (1, 1), "limit of 16384 bytes a row"),
    ],
)
def test_projection_has_limits(rows, seeds, message):
    with pytest.raises(elkhorn.Error, match=message):
        run_elkhorn(*cases.projection(np.random.default_rng(0), rows, is_sparse=True, seeds=seeds))


def test_skip_gram_matches_the_reference():
    for rng in generators(80):
        sentence = bytes(rng.choice(list(b"abcd\xff   \t\n"), rng.integers(1, 30)).tolist())
        options = int(rng.integers(-1, 5)), int(rng.integers(-1, 4)), rng.random() < 0.5
        assert_matches_reference(*cases.skip_gram(sentence, *options))


def test_skip_gram_of_an_empty_sentence_is_empty():
    assert run_elkhorn(*cases.skip_gram(b"", 1, 0, True))[0].shape == (0,)


def test_skip_gram_does_not_explore_grams_that_are_too_short():
    sentence = b" ".join([b"a"] * 200)
    assert run_elkhorn(*cases.skip_gram(sentence, 200, 200, False))[0].tolist() == [sentence]


def test_skip_gram_refuses_exponentially_many_grams():
    with pytest.raises(elkhorn.UnsupportedError, match="limit of 67108864 bytes"):
        run_elkhorn(*cases.skip_gram(b"a " * 200, 100, 200, False))
