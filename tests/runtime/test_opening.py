"""URIs, the default device, sharing, and what importing costs."""

import logging
import pickle

import pytest

import elkhorn
from support.dwn1_writer import compile_twin
from support.small_models import image, rectifier
from support.waiting import run_python, wait_until

no_hardware = pytest.mark.skipif(len(elkhorn.devices()) > 1, reason="an Edge TPU is attached")


@pytest.fixture(autouse=True)
def no_chosen_device(monkeypatch):
    monkeypatch.delenv("ELKHORN_DEVICE", raising=False)


def test_numpy_is_the_only_import_at_start_up():
    source = """
        import sys, numpy
        before = set(sys.modules)
        import elkhorn
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
    """
    assert set(run_python(source).stdout.split()) - {"numpy"} == {"elkhorn"}


def test_listing_devices_opens_nothing_and_ends_with_the_cpu():
    before = elkhorn.opened_devices()
    assert elkhorn.devices()[-1].uri == "cpu"
    assert "sim" not in [info.kind for info in elkhorn.devices()]
    assert len(elkhorn.opened_devices()) <= len(before)


@no_hardware
def test_the_default_device_is_the_chosen_one_or_else_the_cpu(monkeypatch):
    assert elkhorn.open().uri == elkhorn.load(rectifier()).device.uri == "cpu"
    monkeypatch.setenv("ELKHORN_DEVICE", "sim:4")
    assert elkhorn.open().uri == "sim:4"
    assert elkhorn.load(compile_twin(rectifier()), twin=rectifier()).device.uri == "sim:4"
    monkeypatch.setenv("ELKHORN_DEVICE", "tpu")
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"\$ELKHORN_DEVICE: 'tpu'"):
        elkhorn.open()


@no_hardware
def test_a_compiled_model_says_that_it_needs_an_edge_tpu():
    with pytest.raises(elkhorn.DeviceNotFoundError, match="needs an Edge TPU, but no Edge TPU is"):
        elkhorn.load(compile_twin(rectifier()))
    with pytest.raises(elkhorn.UnsupportedError, match="Edge TPU"):
        elkhorn.load(compile_twin(rectifier()), "cpu")


def test_a_plain_model_on_an_accelerator_warns_at_the_line_that_loads_it():
    with pytest.warns(UserWarning, match="nothing will run on the accelerator") as caught:
        elkhorn.open("sim:20").load(rectifier()).run(image())
        elkhorn.load(rectifier(), "sim:20")
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize("uri", ["", "gpu", "CPU", "cpu:0", "sim:", "sim:x", "sim?a=1", "s" * 600])
def test_a_misspelt_uri_is_refused_with_what_is_attached(uri):
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"Attached: .*cpu"):
        elkhorn.open(uri)


def test_omitted_options_are_inherited_and_conflicting_ones_are_refused():
    with elkhorn.open("sim:21", performance="max", max_pending=7):
        with elkhorn.open("sim:21") as second:
            assert (second.stats.clock_level, second.max_pending) == ("max", 7)
        with pytest.raises(elkhorn.DeviceBusyError, match="another 'performance'"):
            elkhorn.open("sim:21", performance="low")
        assert [info.uri for info in elkhorn.opened_devices()].count("sim:21") == 1
    with elkhorn.open("sim:21") as reopened:
        assert (reopened.stats.clock_level, reopened.max_pending) == ("high", 256)


def test_an_exclusive_handle_is_never_shared_and_a_wildcard_moves_on():
    with elkhorn.open("sim", exclusive=True) as first, elkhorn.open("sim") as second:
        assert first.uri != second.uri
        for uri, exclusive in ((first.uri, False), (second.uri, True)):
            with pytest.raises(elkhorn.DeviceBusyError, match="exclusively"):
                elkhorn.open(uri, exclusive=exclusive)


def test_cpu_handles_never_conflict():
    with (
        elkhorn.open("cpu", threads=1, exclusive=True) as one,
        elkhorn.open("cpu", threads=3) as three,
    ):
        assert (one.stats.threads, three.stats.threads) == (1, 3)


@pytest.mark.parametrize(
    "option", [{"threads": 0}, {"threads": 257}, {"max_pending": 2**20 + 1}, {"performance": "top"}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(elkhorn.InvalidArgumentError, match=next(iter(option))):
        elkhorn.open("cpu", **option)


def test_the_librarys_messages_reach_logging_at_the_chosen_verbosity(caplog):
    caplog.set_level(logging.INFO, "elkhorn")
    elkhorn.open("sim:22").close()
    elkhorn.set_verbosity(3)
    try:
        elkhorn.open("sim:23").close()
    finally:
        elkhorn.set_verbosity(1)
    wait_until(lambda: "closed sim:23" in caplog.messages)
    assert "closed sim:22" not in caplog.messages
    assert elkhorn.runtime_version == 14


@pytest.mark.parametrize(
    ("name", "code", "built_in"),
    [
        ("InvalidModelError", 3, ValueError),
        ("InvalidArgumentError", 3, ValueError),
        ("DeadlineExceededError", 4, TimeoutError),
        ("DeviceNotFoundError", 5, RuntimeError),
        ("DevicePermissionError", 7, PermissionError),
        ("QueueFullError", 8, RuntimeError),
        ("ClosedError", 9, RuntimeError),
        ("UnsupportedError", 12, RuntimeError),
        ("DeviceBusyError", 14, RuntimeError),
        ("DeviceLostError", 14, RuntimeError),
    ],
)
def test_errors_have_a_grpc_code_and_a_built_in_base_and_cross_processes(name, code, built_in):
    error = pickle.loads(pickle.dumps(getattr(elkhorn, name)("why")))
    assert isinstance(error, elkhorn.Error) and isinstance(error, built_in)
    assert (error.code, str(error)) == (code, "why")
