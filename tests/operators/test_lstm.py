"""UNIDIRECTIONAL_SEQUENCE_LSTM agrees with LiteRT's reference kernels in every variant."""

import itertools

import numpy as np
import pytest

import elkhorn
from support.arithmetic import generators, pick
from support.oracle import assert_matches_reference, random_array, run_elkhorn
from support.tflite_writer import Model

VARIANTS = ["no input gate", "peephole", "projection", "layer norm"]
HIDDEN_STATE, CELL_STATE = 18, 19


def build_lstm(rng, dtype, variants=(), change=None):
    """A model and its input. `change` may alter the model and its operands before it is built."""
    model, is_real = Model(), dtype == "float32"
    batches, times, inputs, cells = (int(n) for n in rng.integers([1, 1, 1, 4], [4, 6, 40, 40]))
    # The int8 reference takes the number of outputs for the length of a peephole.
    narrows = "projection" in variants and (is_real or "peephole" not in variants)
    outputs = int(rng.integers(1, cells + 1)) if narrows else cells
    time_major = rng.random() < 0.5
    shape = (times, batches, inputs) if time_major else (batches, times, inputs)

    def coded(integer_type, scale, zero_point=0):
        return ("float32",) if is_real else (integer_type, scale, zero_point)

    def weights(size, integer_type, limit):
        if is_real:
            return model.constant(random_array(rng, size, dtype) / 4)
        values = rng.integers(-limit, limit + 1, size).astype(integer_type)
        return model.constant(values, rng.uniform(0.1, 0.6) / limit)

    def per_gate(size, integer_type, limit, present=True, gates=4):
        return [
            weights(size, integer_type, limit)
            if present and (gate or "no input gate" not in variants)
            else None
            for gate in range(gates)
        ]

    hidden = coded("int8", rng.uniform(0.005, 0.01), rng.integers(-20, 20))
    projects = "projection" in variants
    operands = [
        model.input(shape, *coded("int8", rng.uniform(0.005, 0.02), rng.integers(-128, 128))),
        *per_gate((cells, inputs), "int8", 127),
        *per_gate((cells, outputs), "int8", 127),
        *per_gate(cells, "int16", 32767, "peephole" in variants, gates=3),
        *per_gate(cells, "int32", 5000),
        weights((outputs, cells), "int8", 127) if projects else None,
        weights(outputs, "int32", 5000) if projects and rng.random() < 0.5 else None,
        model.tensor((batches, outputs), *hidden, variable=True),
        model.tensor(
            (batches, cells), *coded("int16", 2.0 ** rng.integers(-15, -8)), variable=True
        ),
        *per_gate(cells, "int16", 2000, "layer norm" in variants),
    ]
    intermediates = [model.tensor((), *coded("int16", rng.uniform(2e-4, 1e-3))) for _ in range(4)]
    intermediates.append(model.tensor((), *(coded("int8", 0.008, 3) if projects else hidden)))
    y = model.tensor((), *hidden)
    if change:
        change(model, operands)
    model.operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        [y],
        intermediates=() if is_real else intermediates,
        fused_activation_function=pick(rng, ["TANH", "RELU6"]) if is_real else "TANH",
        cell_clip=pick(rng, [0.0, 0.7, 10.0]),
        proj_clip=pick(rng, [0.0, 0.4]),
        time_major=time_major,
    )
    return model.build([y]), [random_array(rng, shape, dtype)]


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
