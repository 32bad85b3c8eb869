"""UNIDIRECTIONAL_SEQUENCE_LSTM agrees with LiteRT's reference kernels in every variant."""

import itertools

import numpy as np
import pytest

import elkhorn
from support.arithmetic import generators
from support.lstm_cases import CELL_STATE, HIDDEN_STATE, VARIANTS, build_lstm
from support.oracle import assert_matches_reference, run_elkhorn


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    "variants",
    [chosen for count in (0, 1, 2, 4) for chosen in itertools.combinations(VARIANTS, count)],
    ids=lambda chosen: ", ".join(chosen) or "plain",
)
def test_lstm(dtype, variants):
    for rng in generators(8):
        assert_matches_reference(*build_lstm(rng, dtype, variants))


def leave_out(index):
    return lambda model, operands: operands.__setitem__(index, None)


def replace(index, other):
    return lambda model, operands: operands.__setitem__(index, operands[other])


def set_cell_scale(model, operands):
    model.tensors[operands[CELL_STATE]].quantization.scale = np.float32([0.003])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (leave_out(2), "input 2 is left out"),
        (leave_out(8), "no recurrent weights"),
        (leave_out(HIDDEN_STATE), "must be a variable"),
        (replace(CELL_STATE, 1), "must be a variable"),
        (replace(13, 1), "has the shape"),
        (set_cell_scale, "power of two"),
    ],
)
def test_unsound_operands_are_refused(change, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        run_elkhorn(*build_lstm(np.random.default_rng(0), "int8", change=change))


def test_one_variable_cannot_be_both_states():
    change = replace(CELL_STATE, HIDDEN_STATE)
    with pytest.raises(elkhorn.InvalidModelError, match="both of its states"):
        run_elkhorn(*build_lstm(np.random.default_rng(0), "float32", change=change))
