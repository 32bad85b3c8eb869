"""The LSTM, RNN and SVDF operators agree with LiteRT's reference kernels in every variant."""

import functools
import itertools

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import elkhorn
from support.arithmetic import generators
from support.model_variants import with_open_shapes
from support.oracle import (
    assert_close,
    assert_matches_reference,
    assert_operator,
    assert_outputs,
    random_array,
    run_elkhorn,
    run_reference,
)
from support.recurrent_cases import (
    AUX_USES,
    CELL_STATE,
    HIDDEN_STATE,
    VARIANTS,
    build_basic_lstm,
    build_bidirectional_lstm,
    build_bidirectional_rnn,
    build_lstm,
    build_narrow_lstm,
    build_rnn,
    build_svdf,
)

REAL_FORMS = ["float32", "dynamic"]
FORMS = [*REAL_FORMS, "int8"]

# With dynamic range, a difference in a last digit can round a value to the next step of int8.
ONE_STEP = {"atol": 0.03}


def reference_stream(model, calls):
    """LiteRT's outputs for each call's inputs, with the state carried over."""
    interpreter = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for inputs in calls:
        for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        yield [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def assert_cases(build, form, count=8, calls=3):
    """Checks random models as operators, over several calls, and after a reset."""
    tolerances, errors = ONE_STEP if form == "dynamic" else {}, []
    for rng in generators(count):
        model, inputs = build(rng)
        assert_operator(model, inputs, **tolerances)
        stream = [[random_array(rng, x.shape, x.dtype) for x in inputs] for _ in range(calls)]
        expected = list(reference_stream(model, stream))
        with elkhorn.open("cpu") as device:
            package = device.load(model)
            for arrays, wanted in zip(stream, expected, strict=True):
                outputs = package.run(arrays)
                assert_close(outputs, wanted, **tolerances)
                errors.append(np.abs(np.float32(outputs[0]) - wanted[0]).max())
            package.reset_state()
            assert_close(package.run(stream[0]), expected[0], **tolerances)
    # Such steps are rare, but any other way to quantize would be off in every call.
    assert np.median(errors) < 2e-5


def with_variants(*lists):
    return pytest.mark.parametrize("variants", lists, ids=lambda v: ", ".join(v) or "plain")


@pytest.mark.parametrize("form", FORMS)
@with_variants(*(chosen for n in (0, 1, 2, 4) for chosen in itertools.combinations(VARIANTS, n)))
def test_sequence_lstm(form, variants):
    assert_cases(lambda rng: build_lstm(rng, form, variants), form, calls=2)


@pytest.mark.parametrize("form", REAL_FORMS)
@with_variants(["diagonal"], ["diagonal", *VARIANTS])
def test_sequence_lstm_with_diagonal_recurrent_weights(form, variants):
    assert_cases(lambda rng: build_lstm(rng, form, variants), form)


@pytest.mark.parametrize("form", FORMS)
@with_variants([], VARIANTS[1:], VARIANTS)
def test_lstm(form, variants):
    assert_cases(lambda rng: build_lstm(rng, form, variants, one_step=True), form)


@with_variants(["no input gate"], ["peephole"])
def test_lstm_with_8_bit_products(variants):
    assert_cases(lambda rng: build_narrow_lstm(rng, variants), "int8", count=16)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("variables", [True, False], ids=["variables", "inputs"])
def test_basic_lstm(dtype, variables):
    assert_cases(lambda rng: build_basic_lstm(rng, dtype, variables=variables), dtype)


@pytest.mark.parametrize("form", REAL_FORMS)
@pytest.mark.parametrize("aux", AUX_USES)
@with_variants([], VARIANTS[:3])
def test_bidirectional_lstm(form, aux, variants):
    assert_cases(lambda rng: build_bidirectional_lstm(rng, form, variants, aux), form, count=6)


@pytest.mark.parametrize("form", REAL_FORMS)
@pytest.mark.parametrize("one_step", [True, False], ids=["one step", "sequence"])
def test_rnn(form, one_step):
    assert_cases(lambda rng: build_rnn(rng, form, one_step=one_step), form, count=16)


# The reference ignores a backward input unless it is time-major. And when time-major with dynamic
# range, it goes over the whole sequence once for each of its steps.
@pytest.mark.parametrize(
    ("form", "aux", "options"),
    [
        ("float32", "none", {}),
        ("float32", "weighted", {}),
        ("float32", "backward input", {"time_major": True}),
        ("dynamic", "none", {"time_major": False}),
        ("dynamic", "weighted", {"time_major": False}),
    ],
)
def test_bidirectional_rnn(form, aux, options):
    assert_cases(lambda rng: build_bidirectional_rnn(rng, form, aux, **options), form)


@pytest.mark.parametrize("form", FORMS)
def test_svdf(form):
    assert_cases(lambda rng: build_svdf(rng, form), form, count=16, calls=8)


@pytest.mark.parametrize(
    ("build", "form", "is_time_major"),
    [
        (functools.partial(build_bidirectional_lstm, variants=VARIANTS[1:3]), "float32", False),
        (build_bidirectional_rnn, "dynamic", True),
        (functools.partial(build_bidirectional_rnn, aux="backward input"), "float32", False),
    ],
    ids=["batch-major merged LSTM", "time-major dynamic-range RNN", "batch-major backward input"],
)
def test_a_layout_that_the_reference_gets_wrong_agrees_with_the_other(build, form, is_time_major):
    (model, _), (other, inputs) = (
        build(np.random.default_rng(0), form, sizes=(3, 5, 7, 9), merge_outputs=True, time_major=m)
        for m in (is_time_major, not is_time_major)
    )
    expected = [y.swapaxes(0, 1) for y in run_reference(other, inputs)]
    assert_outputs(model, [x.swapaxes(0, 1).copy() for x in inputs], expected, atol=2e-3)


@pytest.mark.parametrize(
    ("build", "form", "sizes"),
    [
        *(
            (functools.partial(build_lstm, variants=VARIANTS[2:]), f, (11, 9, 70, 45))
            for f in FORMS
        ),
        *((build_lstm, form, (1, 70, 5, 33)) for form in FORMS),
        (functools.partial(build_bidirectional_rnn, aux="weighted"), "float32", (19, 11, 70, 67)),
        *((build_svdf, form, (35, 20, 70, 9)) for form in FORMS),
        *((build_basic_lstm, dtype, (35, 1, 70, 9)) for dtype in ("float32", "uint8")),
        (lambda rng, _, **more: build_narrow_lstm(rng, **more), "int8", (11, 1, 70, 45)),
    ],
)
def test_more_sequences_and_steps_than_are_taken_at_once(build, form, sizes):
    tolerances = ONE_STEP if form == "dynamic" else {"atol": 1e-4}
    assert_matches_reference(*build(np.random.default_rng(0), form, sizes=sizes), **tolerances)


@pytest.mark.parametrize("form", FORMS)
def test_a_sequence_with_no_steps_leaves_the_state_as_it_is(form):
    model, [x] = build_lstm(np.random.default_rng(0), form, sizes=(2, 3, 5, 6), time_major=False)
    _, wanted = reference_stream(model, [[x], [x]])
    with elkhorn.open("cpu") as device:
        package = device.load(with_open_shapes(model))
        package.run(x)
        assert package.run(x[:, :0])[0].shape == (2, 0, 6)
        assert_close(package.run(x), wanted, atol=2e-3)


@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_takes_any_values(asymmetric):
    model, [x] = build_rnn(
        np.random.default_rng(0),
        "dynamic",
        one_step=True,
        sizes=(6, 1, 5, 4),
        fused_activation_function="NONE",
        asymmetric_quantize_inputs=asymmetric,
    )
    x[0], x[1], x[2], x[3] = 0, 1e-42, np.abs(x[2]) * 1e30, -np.abs(x[3])
    [expected] = run_reference(model, [x])
    x[4, 2], x[5, 1] = np.nan, -np.inf
    expected[4:] = np.nan
    assert_outputs(model, [x], [expected])


def test_weights_that_are_not_finite_reach_only_their_own_unit():
    def spoil(model, operands):
        weights = model.buffers[model.tensors[operands[1]].buffer]
        weights.data = weights.data.copy()
        weights.data.view("float32")[5] = np.nan

    options = {"sizes": (1, 1, 5, 4), "fused_activation_function": "NONE"}
    [y] = run_elkhorn(*build_rnn(np.random.default_rng(0), "float32", spoil, **options))
    assert np.isnan(y).ravel().tolist() == [False, True, False, False]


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


def resize(index, *shape):
    """A change that gives a variable or an input another shape."""
    return lambda model, operands: setattr(model.tensors[operands[index]], "shape", list(shape))


@pytest.mark.parametrize("build", [functools.partial(build_rnn, one_step=True), build_svdf])
def test_one_step_may_have_further_dimensions_of_size_1(build):
    model, [x] = build(np.random.default_rng(0), "float32", resize(0, 2, 5, 1), sizes=(2, 3, 5, 6))
    assert_matches_reference(model, [x[..., None]])


@pytest.mark.parametrize("batches", [1, 2, 11])
def test_states_that_are_inputs_allow_any_batch_size(batches):
    def expose_states(model, operands):
        model.inputs += operands[HIDDEN_STATE : CELL_STATE + 1]

    rng = np.random.default_rng(0)
    model, _ = build_lstm(rng, "float32", (), expose_states, sizes=(2, 3, 5, 6), time_major=False)
    inputs = [random_array(rng, (batches, *shape), "float32") for shape in [(3, 5), (6,), (6,)]]
    assert_outputs(with_open_shapes(model), inputs, run_reference(model, inputs))


def retype(index, name):
    kind = getattr(schema.TensorType, name)
    return lambda model, operands: setattr(model.tensors[operands[index]], "type", kind)


def rescale(index, *scales):
    def change(model, operands):
        quantization = model.tensors[operands[index]].quantization
        quantization.scale, quantization.zeroPoint = np.float32(scales), [0] * len(scales)

    return change


def rescale_basic_state(model, operands):
    model.tensors[-3].quantization.scale = np.float32([2**-12])


def drop_projection(model, operands):
    operands[16:18] = None, None


BOTH_LSTM = functools.partial(build_bidirectional_lstm, form="float32", aux="weighted")
BOTH_RNN = functools.partial(build_bidirectional_rnn, form="float32", aux="weighted")
LSTM, RNN, SVDF = (
    functools.partial(b, form="dynamic") for b in (build_lstm, build_rnn, build_svdf)
)
BASIC = functools.partial(build_basic_lstm, dtype="uint8")


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (LSTM, {"cell_clip": -1.0}, "must not be negative"),
        (LSTM, {"one_step": True, "kernel_type": 2}, "must be FULL or BASIC"),
        (LSTM, {"change": resize(CELL_STATE, 3, 6)}, "has 18 values"),
        (LSTM, {"change": replace(6, 2)}, r"\(6, 5\), and must have \(6, 6\)"),
        (LSTM, {"change": rescale(2, 0.0)}, "scale"),
        (LSTM, {"change": rescale(2, *[0.1] * 6)}, "scale"),
        (LSTM, {"change": replace(2, 0)}, "is float32"),
        (RNN, {"change": replace(1, 2)}, "its weights take 6 values a step"),
        (RNN, {"change": retype(4, "INT32")}, "is int32"),
        (RNN, {"fused_activation_function": 9}, "activation is number 9"),
        (BOTH_LSTM, {"change": leave_out(39)}, "no auxiliary input"),
        (BOTH_LSTM, {"change": leave_out(45)}, "input 45 is left out"),
        (BOTH_LSTM, {"change": replace(37, 35)}, "both of its states"),
        (BOTH_RNN, {"change": replace(9, 3)}, "its weights take"),
        (SVDF, {"rank": 0}, "must be positive"),
        (SVDF, {"rank": 5}, "does not divide"),
        (SVDF, {"change": resize(4, 2, 5)}, "has 10 values"),
        (SVDF, {"change": leave_out(4)}, "must be a variable"),
        (SVDF, {"form": "int8", "fused_activation_function": "TANH"}, "RELU or NONE"),
        (BASIC, {"change": leave_out(3)}, "input 3 is left out"),
        (BASIC, {"change": resize(1, 2, 5)}, r"must have \(2, 6\)"),
        (BASIC, {"change": replace(0, 1)}, "does not suit 4 gates"),
        (BASIC, {"change": rescale_basic_state}, r"must be 2\^-11"),
        (build_narrow_lstm, {"change": leave_out(22)}, "needs layer normalization"),
        (build_narrow_lstm, {"change": drop_projection}, "needs a projection"),
        (build_narrow_lstm, {"change": rescale(CELL_STATE, 2**-11)}, r"scale 2\^-15"),
    ],
)
def test_unsound_layers_are_refused(build, arguments, message):
    model, inputs = build(np.random.default_rng(0), sizes=(2, 3, 5, 6), **arguments)
    with pytest.raises((elkhorn.InvalidModelError, elkhorn.UnsupportedError), match=message):
        run_elkhorn(model, inputs)


def with_even_weights(model, operands, *, by_row):
    """With `by_row`, every other row has half the values and twice the scale."""
    for tensor in (model.tensors[index] for index in operands[1:] if index is not None):
        if len(tensor.shape) != 2 or tensor.isVariable:
            continue
        buffer, rows = model.buffers[tensor.buffer], tensor.shape[0]
        factors = 1 + by_row * (np.arange(rows) % 2)
        values = (buffer.data.view(np.int8) & -2).reshape(rows, -1) // factors[:, None]
        buffer.data, tensor.type = values.astype(np.uint8).ravel(), schema.TensorType.INT8
        if by_row:
            tensor.quantization.scale = np.float32(tensor.quantization.scale * factors)
            tensor.quantization.zeroPoint = np.zeros(rows, np.int64)


@pytest.mark.parametrize("seed", range(4))
def test_dynamic_range_weights_may_have_a_scale_for_each_row(seed):
    (plain, inputs), (by_row, _) = (
        build_lstm(
            np.random.default_rng(seed),
            "dynamic",
            ("projection",),
            functools.partial(with_even_weights, by_row=each),
            sizes=(2, 3, 9, 6),
        )
        for each in (False, True)
    )
    assert_outputs(by_row, inputs, run_reference(plain, inputs), **ONE_STEP)
