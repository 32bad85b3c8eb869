"""Random models of UNIDIRECTIONAL_SEQUENCE_LSTM, in every variant. Needs no elkhorn."""

import numpy as np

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
            return model.constant(rng.standard_normal(size).astype(dtype) / 4)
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
        fused_activation_function=rng.choice(["TANH", "RELU6"]) if is_real else "TANH",
        cell_clip=rng.choice([0.0, 0.7, 10.0]),
        proj_clip=rng.choice([0.0, 0.4]),
        time_major=time_major,
    )
    values = rng.standard_normal(shape) if is_real else rng.integers(-128, 128, shape)
    return model.build([y]), [np.asarray(values, dtype)]
