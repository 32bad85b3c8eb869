"""Options, requests and files past a limit are refused, under caps on memory and time."""

import ctypes
import logging
import threading

import numpy as np
import pytest

import elkhorn
from elkhorn import InvalidArgumentError, _core
from elkhorn._call import Call, Flags
from elkhorn.sim import Simulator
from support.small_models import IMAGE_SHAPE, image, rectifier
from support.targets import Target
from support.tflite_writer import Model
from support.waiting import PATIENCE


def open_with(uri, options):
    elkhorn.open(uri, **options).close()


@pytest.mark.parametrize(
    ("uri", "option", "limit"),
    [("cpu", "max_pending", 2**20), ("cpu", "threads", 256), ("sim:90", "read_queue", 256)],
)
def test_an_option_past_its_limit_is_refused(capped, uri, option, limit):
    with pytest.raises(InvalidArgumentError, match=f"{option} .*from 1 to {limit}"):
        capped(open_with, uri, {option: limit + 1})


def test_a_long_uri_is_refused(capped):
    with pytest.raises(InvalidArgumentError, match="at most 511 bytes"):
        capped(open_with, "sim:".ljust(512, "0"), {})


def open_with_struct(size):
    library, device = ctypes.CDLL(_core.__file__), ctypes.c_void_p()
    library.elk_last_error.restype = ctypes.c_char_p
    options = (ctypes.c_size_t * 1024)(size)
    failed = library.elk_device_open(b"cpu", options, ctypes.byref(device))
    library.elk_device_release(device)
    return library.elk_last_error().decode() if failed else None


def test_a_c_struct_of_an_impossible_size_is_refused(capped):
    assert capped(open_with_struct, 4096) is None
    assert "the size field is 4097" in capped(open_with_struct, 4097)


def simulate(delay, seconds):
    Simulator(**{delay: seconds}).device.close()


@pytest.mark.parametrize("delay", ["compute", "turnaround"])
def test_a_delay_over_an_hour_is_refused(capped, delay):
    capped(simulate, delay, 3600)
    with pytest.raises(InvalidArgumentError, match="to an hour"):
        capped(simulate, delay, 3601)


def load(model=None, **options):
    return elkhorn.open("cpu", threads=1).load(model or rectifier(), **options)


def run_batch(items):
    return len(load().run(np.broadcast_to(image(), (items, *IMAGE_SHAPE[1:])))[0])


@pytest.mark.parametrize("items", [65537, 2**30])
def test_a_batch_past_the_limit_is_refused_uncopied(capped, items):
    assert capped(run_batch, 65536) == 65536
    with pytest.raises(InvalidArgumentError, match=f"1 to 65536 items, got {items}"):
        capped(run_batch, items)


def queue_up(count):
    package = load()
    with Target("cpu").occupied(package.device) as blockers:
        for _ in range(count - len(blockers)):
            package.submit(image())


def test_a_request_beyond_a_full_queue_is_refused(capped):
    capped(queue_up, 256)
    with pytest.raises(elkhorn.QueueFullError, match="256 pending requests"):
        capped(queue_up, 257)


def count_profiled_events(steps, items):
    model = Model()
    tensors = [model.input((1, 1), "float32")]
    for _ in range(steps):
        tensors.append(model.tensor((1, 1), "float32"))
        model.operator("NEG", tensors[-2:-1], tensors[-1:])
    package = load(model.build(tensors[-1:]))
    request = package._submit(Call(package.info, flags=Flags.PROFILE), np.zeros((items, 1), "f4"))
    request.result()
    return len(request.timing.events)


@pytest.mark.slow
def test_timing_events_past_the_limit_are_left_out(capped):
    assert capped(count_profiled_events, 16, 65536, memory=2**30, seconds=60) == 2**20


def count_messages_behind_a_slow_callback(sent):
    """Opening a device is logged."""
    entered, release, handled, records = *(threading.Event() for _ in range(3)), []
    logger = logging.getLogger("elkhorn")
    logger.setLevel(logging.DEBUG)
    logger.addFilter(records.append)
    elkhorn.set_verbosity(10)
    _core.log_mailbox.post(lambda: entered.set() or release.wait(PATIENCE))
    assert entered.wait(PATIENCE)
    for _ in range(sent):
        _core.open("cpu", threads=1)
    elkhorn.set_verbosity(1)
    _core.log_mailbox.post(handled.set)
    release.set()
    assert handled.wait(PATIENCE)
    logger.removeFilter(records.append)
    return len(records)


def test_messages_behind_a_slow_callback_are_dropped(capped):
    assert capped(count_messages_behind_a_slow_callback, 10_100) == 10_000


def make_buffer(size):
    elkhorn.open("cpu", threads=1).buffer(size, "uint8")


def test_a_buffer_larger_than_memory_is_refused(capped):
    # With address space to spare, so that the cap is not what refuses it.
    with pytest.raises(MemoryError, match=str(2**44)):
        capped(make_buffer, 2**44, memory=2**45)


def load_signed(model, options):
    load(model, **{"public_key": b"RW", "signature": b"signature"} | options)


@pytest.mark.parametrize("option", ["public_key", "signature"])
def test_a_large_key_or_signature_is_refused(capped, file_of, option):
    with pytest.raises(OSError, match="65537 bytes, and the limit is 65536"):
        capped(load_signed, None, {option: file_of(65537)})


def test_a_large_signature_beside_a_model_is_refused(capped, file_of):
    file_of(65537, "model.minisig")
    with pytest.raises(elkhorn.InvalidModelError, match="65537 bytes, and the limit is 65536"):
        capped(load_signed, file_of(8, "model"), {"signature": None})
