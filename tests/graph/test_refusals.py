"""What cannot run is named with a remedy, and `inspect` and `load` agree on it."""

import numpy as np
import pytest

import elkhorn
from support.data import shared_file
from support.random_graph import random_graph
from support.random_program import random_program
from support.tflite_writer import Model


def verdict(model):
    """What `inspect` finds, once it is seen to agree with a load."""
    compiled = False
    try:
        info = elkhorn.inspect(model)
        compiled = info.compiled
    except elkhorn.InvalidModelError as error:
        info = error
    with elkhorn.open("sim" if compiled else "cpu", threads=1) as device:
        try:
            device.load(model)
            message, is_unsupported = "", False
        except (elkhorn.InvalidModelError, elkhorn.UnsupportedError) as error:
            message, is_unsupported = str(error), isinstance(error, elkhorn.UnsupportedError)
    if isinstance(info, Exception):
        assert (message, is_unsupported) == (str(info), False)
    else:
        assert (message, is_unsupported) == (info.refusal, bool(info.unsupported))
    return info


def with_operators(*names):
    model = Model()
    x = model.input((2,), "float32")
    for name in names:
        add = model.operator if name.startswith("STABLEHLO") else model.custom
        add(name, [x], [model.tensor((2,), "float32")])
    return model


@pytest.mark.parametrize(
    ("names", "remedy"),
    [
        (["MyOp"], "without allow_custom_ops"),
        (["STABLEHLO_SORT"], "LiteRT has no CPU kernel"),
        (["MyOp", "FlexErf", "Other"], "without SELECT_TF_OPS"),
        (["FlexTensorListReserve", "FlexErf"], "fixed batch size"),
        (["ethos-u"], "another accelerator"),
    ],
)
def test_a_missing_operator_comes_with_the_remedy_for_its_kind(names, remedy):
    info = verdict(with_operators(*names, *names).build([1]))
    assert info.unsupported == tuple(names)
    assert f"lacks: {', '.join(names)}. " in info.refusal and remedy in info.refusal


def test_an_operator_of_a_later_schema_asks_for_an_upgrade():
    model = with_operators()
    model._append((250, None, 1), [0], [model.tensor((2,), "float32")])
    assert "builtin operator 250. The file is newer" in verdict(model.build([1])).refusal


def test_an_endless_list_of_missing_operators_is_cut_and_keeps_its_advice():
    info = verdict(with_operators(*(f"FlexTensorList{n}" for n in range(200))).build([1]))
    assert "FlexTensorList1, " in info.refusal and ", .... Flex" in info.refusal
    assert info.refusal.endswith("without SELECT_TF_OPS")


def test_a_real_unknown_operator_is_named():
    info = verdict(shared_file("models/model_invoking_error.tflite").read_bytes())
    assert info.unsupported == ("fake-op-double",)


def test_an_operator_that_refuses_its_type_is_listed():
    model = with_operators()
    model.operator("LOGICAL_NOT", [0], [model.tensor((2,), "float32")])
    info = verdict(model.build([1]))
    assert info.unsupported == ("LOGICAL_NOT",) and "is float32" in info.refusal


def test_a_refusal_that_is_no_operators_fault_is_listed():
    model = Model()
    info = verdict(model.build([model.input((2,), "variant")]))
    assert info.unsupported == ("model",) and "the type variant" in info.refusal


def test_a_placeholder_shape_that_stops_a_load_is_reported():
    model = Model()
    x, y = model.input((), "float32"), model.tensor((), "float32")
    model.operator("TRANSPOSE", [x, model.constant([1, 0])], [y])
    assert "give a real one at load" in verdict(model.build([y])).refusal


@pytest.mark.filterwarnings("ignore:.*not compiled for the Edge TPU")
def test_an_entry_point_that_cannot_run_says_what_its_request_will():
    model = with_operators()
    graph = model.subgraph()
    x, y = graph.input((2,), "uint8"), graph.tensor((2,), "uint8")
    graph.custom("edgetpu-custom-op", [x], [y])
    graph.outputs = [y]
    graph.signature("second", {"x": x}, {"y": y})
    data = model.build([0])
    info = verdict(data).entry_points["second"]
    with pytest.raises(elkhorn.UnsupportedError, match="Only the main graph may") as raised:
        elkhorn.load(data, "sim").entry_points["second"].run(np.uint8([1, 2]))
    assert (info.refusal, info.unsupported) == (str(raised.value), ("edgetpu-custom-op",))


def test_inspect_and_load_agree_on_damaged_files():
    rng, outcomes = np.random.default_rng(0), set()
    for sound in [*(random_graph(seed)[0] for seed in range(12)), *map(random_program, range(6))]:
        for _ in range(40):
            data = bytearray(sound)
            data[rng.integers(len(data))] = rng.integers(32)
            info = verdict(bytes(data))
            outcomes.add("invalid" if isinstance(info, Exception) else bool(info.refusal))
    assert outcomes == {"invalid", True, False}
