"""Random models of the recurrent operators, in every variant. Needs no elkhorn.

Each builder gives a model and its inputs. A `form` is "float32", "int8", or "dynamic" for float32
with int8 weights. `change` may alter the model and its operands before it is built, and `options`
replace those that are drawn.
"""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_writer import Model

VARIANTS = ["no input gate", "peephole", "projection", "layer norm"]
HIDDEN_STATE, CELL_STATE = 18, 19
AUX_USES = ["none", "weighted", "backward input"]


class _Maker:
    """Draws the tensors of one model."""

    def __init__(self, rng, form):
        self.rng, self.form, self.model, self.arrays = rng, form, Model(), []
        self.is_real = form != "int8"
        # Old converters label dynamic-range weights as uint8.
        self.label = rng.choice(["int8", "uint8"]) if form == "dynamic" else "int8"

    def coded(self, integer_type, scale, zero_point=0):
        return ("float32",) if self.is_real else (integer_type, scale, zero_point)

    def input(self, shape):
        rng = self.rng
        values = rng.standard_normal(shape) if self.is_real else rng.integers(-128, 128, shape)
        self.arrays.append(np.asarray(values, "float32" if self.is_real else "int8"))
        coding = self.coded("int8", rng.uniform(0.005, 0.02), rng.integers(-128, 128))
        return self.model.input(shape, *coding)

    def vector(self, size, integer_type, limit):
        if self.is_real:
            return self.model.constant(self.rng.standard_normal(size).astype("float32") / 4)
        values = self.rng.integers(-limit, limit + 1, size).astype(integer_type)
        return self.model.constant(values, self.rng.uniform(0.1, 0.6) / limit)

    def weights(self, size, integer_type="int8", limit=127):
        """Those that dynamic range quantizes. Long rows are smaller, lest a layer be chaotic."""
        gain = min(1, 4 / np.sqrt(size[-1]))
        if self.form == "float32":
            return self.model.constant(np.float32(self.rng.standard_normal(size) * gain / 4))
        if self.form == "int8":
            return self.vector(size, integer_type, limit)
        values = self.rng.integers(-127, 128, size).astype("int8").view(self.label)
        return self.model.constant(values, self.rng.uniform(0.1, 0.4) * gain / 127)

    def variable(self, shape, *coding):
        return self.model.tensor(shape, *(coding or ["float32"]), variable=True)

    def activation(self, *more):
        choices = ["TANH", "RELU6", "RELU_N1_TO_1", *more]
        return self.rng.choice(choices) if self.is_real else "TANH"

    def finish(self, name, operands, outputs, change, **options):
        if change:
            change(self.model, operands)
        options.setdefault("asymmetric_quantize_inputs", self.rng.random() < 0.5)
        self.model.operator(name, operands, outputs, **options)
        return self.model.build(outputs), self.arrays


def _sizes(rng, sizes):
    """The numbers of sequences, time steps, inputs and cells."""
    return sizes or [int(n) for n in rng.integers([1, 1, 1, 4], [4, 6, 40, 40])]


def _rows(batches, times, options):
    """The shape of a sequence but for its last size. With no `time_major` it is one step."""
    if "time_major" not in options:
        return (batches,)
    return (times, batches) if options["time_major"] else (batches, times)


def _per_gate(variants, make, present=True, gates=4):
    first = "no input gate" in variants
    return [make() if present and gate >= first else None for gate in range(gates)]


def _lstm_weights(m, variants, inputs, cells, outputs):
    def recurrent():
        is_diagonal = "diagonal" in variants
        return m.vector(cells, None, None) if is_diagonal else m.weights((cells, outputs))

    projects = "projection" in variants
    has_bias = projects and (m.rng.random() < 0.5 or "8-bit products" in variants)
    return [
        *_per_gate(variants, lambda: m.weights((cells, inputs))),
        *_per_gate(variants, recurrent),
        *_per_gate(
            variants, lambda: m.weights((cells,), "int16", 32767), "peephole" in variants, 3
        ),
        *_per_gate(variants, lambda: m.vector(cells, "int32", 5000)),
        m.weights((outputs, cells)) if projects else None,
        m.vector(outputs, "int32", 5000) if has_bias else None,
    ]


def _lstm_outputs(m, variants, cells):
    # The int8 reference takes the number of outputs for the length of a peephole.
    is_fixed = "diagonal" in variants or ("peephole" in variants and not m.is_real)
    return int(m.rng.integers(1, cells + 1)) if "projection" in variants and not is_fixed else cells


def _lstm_options(m):
    return {
        "fused_activation_function": m.activation(),
        "cell_clip": m.rng.choice([0.0, 0.7, 10.0]),
        "proj_clip": m.rng.choice([0.0, 0.4]),
    }


def _intermediates(m, variants, hidden):
    rng = m.rng
    if "8-bit products" in variants:
        codings = [("int8", rng.uniform(0.005, 0.03), rng.integers(-20, 20)) for _ in range(12)]
    else:
        result = ("int8", rng.uniform(0.002, 0.01), rng.integers(-60, 60))
        codings = [("int16", rng.uniform(2e-4, 1e-3)) for _ in range(4)]
        codings.append(result if "projection" in variants else hidden)
    return [m.model.tensor((), *coding) for coding in codings]


def build_lstm(rng, form, variants=(), change=None, *, one_step=False, sizes=None, **options):
    """UNIDIRECTIONAL_SEQUENCE_LSTM, or LSTM. Other variants: "diagonal" and "8-bit products"."""
    m = _Maker(rng, form)
    batches, times, inputs, cells = _sizes(rng, sizes)
    outputs = _lstm_outputs(m, variants, cells)
    options = _lstm_options(m) | ({} if one_step else {"time_major": rng.random() < 0.5}) | options
    hidden = m.coded("int8", rng.uniform(0.005, 0.01), rng.integers(-20, 20))
    exponent = -15 if "8-bit products" in variants else rng.integers(-15, -8)
    operands = [
        m.input((*_rows(batches, times, options), inputs)),
        *_lstm_weights(m, variants, inputs, cells, outputs),
        m.variable((batches, outputs), *hidden),
        m.variable((batches, cells), *m.coded("int16", 2.0**exponent)),
    ]
    if "layer norm" in variants or rng.random() < 0.5:
        has_norms = "layer norm" in variants
        operands += _per_gate(variants, lambda: m.vector(cells, "int16", 2000), has_norms)
    return m.finish(
        "LSTM" if one_step else "UNIDIRECTIONAL_SEQUENCE_LSTM",
        operands,
        [m.model.tensor((), *hidden)],
        change,
        intermediates=() if m.is_real else _intermediates(m, variants, hidden),
        **options,
    )


def build_narrow_lstm(rng, variants=("no input gate",), change=None, **more):
    """The int8 LSTM that rounds its products to 8 bits."""
    variants = [*variants, "projection", "layer norm", "8-bit products"]
    return build_lstm(rng, "int8", variants, change, one_step=True, **more)


def _two_directions(rng, options):
    return {"time_major": rng.random() < 0.5, "merge_outputs": rng.random() < 0.5} | options


def _float_outputs(m, options):
    return [m.model.tensor((), "float32") for _ in range(1 if options["merge_outputs"] else 2)]


def build_bidirectional_lstm(rng, form, variants=(), aux="none", change=None, sizes=None, **more):
    m = _Maker(rng, form)
    batches, times, inputs, cells = _sizes(rng, sizes)
    outputs = _lstm_outputs(m, variants, cells)
    options = _lstm_options(m) | _two_directions(rng, more)
    if options["merge_outputs"] and not options["time_major"] and not sizes:
        batches = 1  # The reference looks for further states in the wrong place.
    rows = _rows(batches, times, options)
    aux_inputs = int(rng.integers(1, inputs + 1)) if aux == "weighted" else inputs
    operands = [m.input((*rows, inputs))]
    for _ in range(2):
        operands += _lstm_weights(m, variants, inputs, cells, outputs)
    operands += [m.variable((batches, size)) for size in [outputs, cells] * 2]
    operands.append(None if aux == "none" else m.input((*rows, aux_inputs)))
    for _ in range(2):
        operands += _per_gate(variants, lambda: m.weights((cells, aux_inputs)), aux == "weighted")
    name = "BIDIRECTIONAL_SEQUENCE_LSTM"
    return m.finish(name, operands, _float_outputs(m, options), change, **options)


def _rnn_operands(m, batches, inputs, cells):
    return [
        m.weights((cells, inputs)),
        m.weights((cells, cells)),
        m.vector(cells, None, None),
        m.variable((batches, cells)),
    ]


def build_rnn(rng, form, change=None, *, one_step=False, sizes=None, **options):
    """UNIDIRECTIONAL_SEQUENCE_RNN, or RNN."""
    m = _Maker(rng, form)
    batches, times, inputs, cells = _sizes(rng, sizes)
    options = ({} if one_step else {"time_major": rng.random() < 0.5}) | options
    options.setdefault("fused_activation_function", m.activation("NONE", "RELU", "SIGN_BIT"))
    operands = [m.input((*_rows(batches, times, options), inputs))]
    operands += _rnn_operands(m, batches, inputs, cells)
    name = "RNN" if one_step else "UNIDIRECTIONAL_SEQUENCE_RNN"
    return m.finish(name, operands, [m.model.tensor((), "float32")], change, **options)


def build_bidirectional_rnn(rng, form, aux="none", change=None, sizes=None, **options):
    m = _Maker(rng, form)
    batches, times, inputs, cells = _sizes(rng, sizes)
    options = _two_directions(rng, options)
    options.setdefault("fused_activation_function", m.activation("NONE", "RELU"))
    rows, both_cells = _rows(batches, times, options), [cells, int(rng.integers(1, cells + 1))]
    # Elsewhere the reference steps through the auxiliary input by the other input's size.
    may_differ = aux == "weighted" and form == "float32" and not options["time_major"]
    aux_inputs = int(rng.integers(1, 40)) if may_differ else inputs
    operands = [m.input((*rows, inputs))]
    for size in both_cells:
        operands += _rnn_operands(m, batches, inputs, size)
    operands.append(None if aux == "none" else m.input((*rows, aux_inputs)))
    operands += [m.weights((n, aux_inputs)) if aux == "weighted" else None for n in both_cells]
    name = "BIDIRECTIONAL_SEQUENCE_RNN"
    return m.finish(name, operands, _float_outputs(m, options), change, **options)


def build_svdf(rng, form, change=None, sizes=None, **options):
    """The second of the `sizes` is the length of its memory."""
    m = _Maker(rng, form)
    batches, memory, inputs, units = _sizes(rng, sizes)
    rank = int(rng.integers(1, 4))
    filters = units * rank
    operands = [
        m.input((batches, inputs)),
        m.weights((filters, inputs)),
        m.weights((filters, memory), "int16", 8000),
        m.vector(units, "int32", 500000) if rng.random() < 0.7 else None,
        m.variable((batches, filters * memory), *m.coded("int16", rng.uniform(2e-4, 1e-3))),
    ]
    y = m.model.tensor((), *m.coded("int8", rng.uniform(0.02, 0.1), rng.integers(-128, 30)))
    activation = m.activation("NONE", "RELU") if m.is_real else "RELU"
    options = {"rank": rank, "fused_activation_function": activation} | options
    return m.finish("SVDF", operands, [y], change, **options)


def build_basic_lstm(rng, dtype, change=None, *, variables=True, sizes=None):
    """The basic kernel, in float32 or uint8. Its states are variables, or else inputs."""
    m = _Maker(rng, "float32" if dtype == "float32" else "int8")
    model, (batches, _, inputs, cells) = m.model, _sizes(rng, sizes)
    value, state = m.coded("uint8", 1 / 128, 128), m.coded("int16", 2.0**-11)

    def draw(shape, coding):
        if m.is_real:
            return np.float32(rng.standard_normal(shape))
        limits = np.iinfo(coding[0])
        return rng.integers(limits.min, limits.max, shape, coding[0], endpoint=True)

    def operand(size, coding, is_variable):
        if is_variable:
            return m.variable((batches, size), *coding)
        m.arrays.append(draw((batches, size), coding))
        return model.input((batches, size), *coding)

    shape, scale = (4 * cells, inputs + cells), rng.uniform(0.002, 0.01)
    if m.is_real:
        weights, bias = m.weights(shape), m.vector(4 * cells, None, None)
    else:
        weights = model.constant(draw(shape, value), scale, rng.integers(100, 156))
        bias = model.constant(rng.integers(-9000, 9000, 4 * cells, "int32"), scale / 128)
    operands = [operand(inputs, value, False), operand(cells, value, variables), weights, bias]
    operands.append(operand(cells, state, variables))
    outputs = [model.tensor((), *c) for c in (value, state, value, m.coded("int16", 2.0**-12))]
    options = {"kernel_type": 1, "fused_activation_function": "TANH"}
    return m.finish("LSTM", operands, outputs, change, **options)


def _scale_each_row(model, operands):
    for tensor in (model.tensors[index] for index in operands[1:] if index is not None):
        if len(tensor.shape) == 2 and not tensor.isVariable:
            tensor.type = schema.TensorType.INT8
            tensor.quantization.scale = np.repeat(tensor.quantization.scale, tensor.shape[0])


def seeds():
    """A small model of each operator in each of its forms, for fuzzing."""
    rng, small = np.random.default_rng(3), {"sizes": (2, 3, 5, 6)}
    for form in ("float32", "dynamic", "int8"):
        for variants in ((), VARIANTS[1:], VARIANTS):
            yield build_lstm(rng, form, variants, **small)[0]
        yield build_lstm(rng, form, VARIANTS, one_step=True, **small)[0]
        yield build_svdf(rng, form, **small)[0]
    for form in ("float32", "dynamic"):
        yield build_lstm(rng, form, ["diagonal"], **small)[0]
        yield from (build_rnn(rng, form, one_step=one, **small)[0] for one in (False, True))
        for aux in AUX_USES[1:]:
            yield build_bidirectional_lstm(rng, form, VARIANTS[1:3], aux, **small)[0]
            yield build_bidirectional_rnn(rng, form, aux, **small)[0]
    yield build_lstm(rng, "dynamic", ["projection"], _scale_each_row, **small)[0]
    yield build_narrow_lstm(rng, **small)[0]
    yield from (build_basic_lstm(rng, dtype, **small)[0] for dtype in ("float32", "uint8"))
