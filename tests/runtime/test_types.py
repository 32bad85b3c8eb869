"""What Python takes for strings and the rarer numeric types, and known answers that hold them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support import dwn1_writer
from support.tflite_writer import Model
from support.typed_models import NUMBERS, SMALL_FLOATS, echo, sample, strings
from support.waiting import run_python


def load(dtype="string"):
    return elkhorn.open("cpu", threads=1).load(echo(dtype))


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (np.array([b"a\0b", b""]), [b"a\0b", b""]),
        (np.array(["\xe9", "reef"]), [b"\xc3\xa9", b"reef"]),
        (strings([b"a\0", "\xe9\0", np.bytes_(b"b")]), [b"a\0", b"\xc3\xa9\0", b"b"]),
        ([b"a\0", "b\0"], [b"a\0", b"b\0"]),
        (strings([b"a", b"b", b"c"])[::-2], [b"c", b"a"]),
        (np.zeros(2, object), [b"", b""]),
    ],
)
def test_strings_come_in_many_forms_and_leave_as_bytes(given, wanted):
    [y] = load().run([given])
    assert y.tolist() == [wanted] and {type(each) for each in y.flat} == {bytes}


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 2 added the type")
def test_numpys_variable_width_text_is_utf_8():
    assert load().run(np.array(["\xe9\0"], "T"))[0].tolist() == [[b"\xc3\xa9\0"]]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (np.ones((1, 4), np.complex128), "it is an array of complex128"),
        (strings([b"a", None]), "None is neither bytes nor str"),
        ([b"a", 7], "7 is neither bytes nor str"),
        ([[b"a"], [b"b", b"c"]], "is neither bytes nor str"),
        (["\ud800"], "surrogates not allowed"),
        (strings([[[b"a"]]]), r"got string \(1, 1, 1\)"),
        (np.broadcast_to(strings(b""), (1, 2**28)), "at most 1073741824 bytes"),
    ],
)
def test_what_is_not_strings_is_refused(given, reason):
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"input 'x' .*{reason}"):
        load().run([given])


def test_strings_are_never_taken_for_numbers_or_put_in_shared_memory():
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"wants uint64 .* got object"):
        load("uint64").run(sample("string"))
    with pytest.raises(elkhorn.InvalidArgumentError, match="a buffer holds numbers"):
        load().device.buffer(4, object)


def test_an_edge_tpu_cannot_give_strings():
    model = Model()
    x, y = model.input((1, 16), "uint8"), model.tensor((1, 1), "string")
    step = dwn1_writer.Executable(*([dwn1_writer.Layer(name, z=16)] for name in "xy"))
    dwn1_writer.add_operator(model, [x], [y], dwn1_writer.package([step]))
    with elkhorn.open("sim") as device, pytest.raises(elkhorn.InvalidModelError, match="is string"):
        device.load(model.build([y]), pattern_outputs=True)


def test_a_variable_tensor_of_strings_starts_empty():
    model = Model()
    x, kept = model.input((1,), "int32"), model.tensor((2,), "string", variable=True)
    y = model.tensor((1,), "string")
    model.operator("GATHER", [kept, x], [y])
    package = elkhorn.load(model.build([y]), "cpu")
    assert [package.run(np.int32([n]))[0].tolist() for n in range(2)] == [[b""]] * 2


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("int4", -8, 7), ("uint4", 0, 15), ("int2", -2, 1)]
)
def test_narrow_inputs_must_be_in_their_range(dtype, low, high):
    model = Model()
    package = elkhorn.load(model.build([model.input((2,), dtype)]), "cpu")
    held_as = package.inputs[0].dtype
    assert package.run(np.array([low, high], held_as))[0].tolist() == [low, high]
    for wrong in (low - 1, high + 1):
        with pytest.raises(elkhorn.InvalidArgumentError, match=f"{low} to {high}, and element 1"):
            package.run(np.array([0, wrong]).astype(held_as))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers_need_only_the_alignment_of_their_parts(dtype):
    x = sample(dtype)
    memory = load().device.buffer(3 * x.nbytes, np.uint8)[x.itemsize // 2 :]
    given, out = memory[: 2 * x.nbytes].view(dtype).reshape(2, 1, 4)
    given[...] = x
    load(dtype).run(given, out=out)
    assert out.tolist() == x.tolist()


@pytest.mark.parametrize("dtype", ["complex64", *SMALL_FLOATS])
def test_only_quantize_converts_from_wider_reals(dtype):
    x = np.array([[0.5, -2, 96, 0]])
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"wants {dtype} .* got float64"):
        load(dtype).run(x)
    assert_array_equal(load(dtype).run(x, quantize=True)[0], x.astype(dtype), strict=True)


def test_ml_dtypes_is_needed_only_for_its_own_types(tmp_path):
    for dtype in ("complex64", "bfloat16"):
        (tmp_path / dtype).write_bytes(echo(dtype))
    source = """
        import sys
        sys.modules["ml_dtypes"] = None
        import elkhorn, numpy as np
        elkhorn.load(sys.argv[1] + "/complex64", "cpu").run(np.ones(4, "c8"))
        try:
            elkhorn.load(sys.argv[1] + "/bfloat16", "cpu")
        except elkhorn.UnsupportedError as error:
            print(error)
            info = elkhorn.inspect(sys.argv[1] + "/bfloat16")
            assert (info.refusal, info.unsupported) == (str(error), ("model",))
            assert info.entry_points["main"].refusal == str(error)
            print(info.inputs[0].dtype.itemsize, "bfloat16 (1, -1)" in info._repr_html_())
        from elkhorn.compat import Interpreter
        print(Interpreter(sys.argv[1] + "/bfloat16").get_input_details()[0]["shape"])
    """
    assert run_python(source, tmp_path).stdout.endswith(
        "bfloat16, which NumPy lacks: pip install ml_dtypes\n2 True\n[1 4]\n"
    )


def passes_selftest(dtype, x, expected, tolerance=0):
    package = load(dtype)
    package.add_known_answer(x, expected, tolerance=tolerance)
    try:
        package.device.selftest()
    except elkhorn.DeviceFaultError:
        return False
    return True


@pytest.mark.parametrize("dtype", [*NUMBERS, "float16", "int64"])
def test_a_known_answer_is_compared_as_its_type(dtype):
    x = np.array([[0, 0, 0, 8]]).astype(dtype)
    expected = np.array([[0, 0, 0, 8 + 2j if "complex" in dtype else 10]]).astype(dtype)
    assert passes_selftest(dtype, x, expected, 2) and not passes_selftest(dtype, x, expected, 1.9)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_known_answer_sees_the_lowest_of_64_bits(dtype):
    x = np.full((1, 4), np.iinfo(dtype).max, dtype)
    assert not passes_selftest(dtype, x, x - x.dtype.type(1))


@pytest.mark.parametrize("dtype", ["float16", *SMALL_FLOATS])
def test_a_known_answer_tells_the_extremes_of_small_floats_apart(dtype):
    x = np.array([[np.nan, np.inf, 448, 0]]).astype(dtype)
    assert passes_selftest(dtype, x, x)
    for wrong in ([np.nan, 448, 448, 0], [np.nan, np.inf, 256, 0], [np.nan, np.inf, 448, 2**-9]):
        assert not passes_selftest(dtype, x, np.array([wrong]).astype(dtype))


def test_a_known_answer_of_strings_must_match_exactly():
    x = strings([[b"a", b"b", b"", b"d\0"]])
    assert passes_selftest("string", x, x)
    for last in (b"d", b"e\0"):
        assert not passes_selftest("string", x, strings([[b"a", b"b", b"", last]]), 1000)
