"""UNIDIRECTIONAL_SEQUENCE_LSTM agrees with LiteRT's reference kernels in every variant."""

import itertools

import numpy as np
import pytest

import elkhorn
from support.arithmetic import generators
from support.lstm_cases import CELL_STATE, HIDDEN_STATE, VARIANTS, build_lstm
from support.oracle import assert_matches_reference, assert_operator, run_elkhorn, run_reference


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    "variants",
    [chosen for count in (0, 1, 2, 4) for chosen in itertools.combinations(VARIANTS, count)],
    ids=lambda chosen: ", ".join(chosen) or "plain",
)
def test_lstm(dtype, variants):
    for rng in generators(8):
        assert_operator(*build_lstm(rng, dtype, variants))


def store_weights_as(dtype):
    """A change that rounds the matrices and peepholes to 8 bits, and stores them in this type."""

    def change(model, operands):
        for at in (at for at in [*range(1, 12), 16] if operands[at] is not None):
            tensor = model.tensors[operands[at]]
            reals = model.buffers[tensor.buffer].data.view("float32").reshape(tensor.shape)
            scale = np.abs(reals).max() / 127
            steps = np.round(reals / scale).astype("int8")
            stored = (steps, scale) if dtype == "int8" else (steps * scale,)
            operands[at] = model.constant(*stored)

    return change


@pytest.mark.parametrize("variants", [(), VARIANTS], ids=["plain", "every variant"])
def test_int8_weights_of_a_float_lstm_act_as_their_reals(variants):
    for seed in range(8):
        stored, real = (
            build_lstm(np.random.default_rng(seed), "float32", variants, store_weights_as(dtype))
            for dtype in ("int8", "float32")
        )
        assert_operator(*stored, run_reference(*real))


def widen_states_from(value):
    """A change that gives the states their first value as a float16 conversion does."""

    def change(model, operands):
        for state in operands[HIDDEN_STATE : CELL_STATE + 1]:
            halves = model.constant(np.full(model.tensors[state].shape, value, "float16"))
            model.operator("DEQUANTIZE", [halves], [state])

    return change


def test_states_that_start_from_float16_zeros_last_from_run_to_run():
    (model, [x]), (plain, _) = (
        build_lstm(np.random.default_rng(1), "float32", change=change)
        for change in (widen_states_from(0), None)
    )
    assert_matches_reference(model, [x])
    with elkhorn.open("cpu") as device:
        packages = device.load(model), device.load(plain)
        first, second = ([package.run(x)[0] for package in packages] for _ in range(2))
    np.testing.assert_array_equal(*second)
    assert not np.array_equal(first[0], second[0])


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
        (widen_states_from(1), "already has a value"),
    ],
)
def test_unsound_operands_are_refused(change, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        run_elkhorn(*build_lstm(np.random.default_rng(0), "int8", change=change))


def test_one_variable_cannot_be_both_states():
    change = replace(CELL_STATE, HIDDEN_STATE)
    with pytest.raises(elkhorn.InvalidModelError, match="both of its states"):
        run_elkhorn(*build_lstm(np.random.default_rng(0), "float32", change=change))
