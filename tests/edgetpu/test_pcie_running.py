"""Running on the scripted PCIe module. Each helper runs in a process of its own."""

import errno
import os
import queue
import struct
import zlib

import numpy as np
import pytest

import elkhorn
from elkhorn.testing import Vectors, verify
from support import dwn1_writer, scripted_pcie
from support.caps import caps
from support.dwn1_writer import Executable, Layer
from support.edgetpu import compiled, failure_of, noise, timed
from support.scripted_pcie import (
    overwrite,
    recorded_script,
    set_attribute,
    trace_so_far,
    traced,
)
from support.waiting import PATIENCE, wait_until

ERROR_STATUS, QUEUE_STATUS, STATUS_BLOCK = 0x486F0, 0x48570, 0x1001000
MAP_FLAGS = "4028dc0c"
BOTH_CASES = ("split_concat", "mobilenet_v1")
BOTH_MODELS = ("split_concat", "mobilenet_v1_0.25_128_quant")


def split_concat(**options):
    device = elkhorn.open("pci", **options)
    return device, device.load(compiled("split_concat"))


def run(package, seed=0):
    """Checks that the chip read these very inputs."""
    inputs = noise(package, seed)
    reads = traced(lambda: package.run(inputs, timeout=PATIENCE), "read input")
    assert [line.split()[-1] for line in reads] == [f"{zlib.crc32(a):08x}" for a in inputs]


def warm_ioctls():
    _, package = split_concat()
    run(package)
    return [[line.split()[2] for line in traced(lambda: run(package, 1), "# ioctl")] for _ in "ab"]


def test_a_warm_request_makes_no_ioctl_where_buffers_stay_mapped(module):
    assert module.call(warm_ioctls) == [[], []]


@pytest.mark.parametrize("host", [{"BOUNCE": 1}, {"env": {"ELKHORN_PCI_REMAP": "1"}}])
def test_elsewhere_it_maps_only_its_inputs_and_outputs(module, host):
    assert module.call(warm_ioctls, **host) == [["map_flags", "map_flags", "unmap", "unmap"]] * 2


def test_a_misspelt_mapping_variable_is_refused(module):
    kind, message = module.call(failure_to_open, env={"ELKHORN_PCI_REMAP": "yes"})
    assert kind == "InvalidArgumentError" and "0 or 1, not 'yes'" in message


def failure_to_open():
    return failure_of(split_concat)


def stream(count):
    _, package = split_concat()
    frames = [noise(package, seed) for seed in range(count)]
    answers = {outputs[0].tobytes() for outputs in package.map(frames)}
    return [f"{zlib.crc32(frame[0]):08x}" for frame in frames], len(answers)


@pytest.mark.parametrize("bounce", [0, 1])
def test_overlapping_requests_keep_their_data_apart_as_the_ring_wraps(module, bounce):
    checksums, distinct = module.call(stream, 300, BOUNCE=bounce, LATENCY_US=0)
    assert [line.split()[-1] for line in module.trace("read input0")] == checksums
    assert distinct == 300
    assert len(module.trace("read parameters")) == 1


def run_bare(model, batch):
    package = elkhorn.open("pci").load(model)
    (inputs,) = noise(package, batch=batch)
    return inputs, package.run(inputs)[0]


def test_an_executable_may_have_more_chunks_than_the_ring_holds(module):
    executable = Executable([Layer("x", z=8)], [Layer("y", z=8)])
    noise_chunks = [(number.to_bytes(16, "little"), []) for number in range(600)]
    executable.chunks = executable.all_chunks() + noise_chunks
    module.call(
        run_bare, dwn1_writer.package([executable]), 1, script=scripted_pcie.script(executable)
    )
    wanted = [f"{zlib.crc32(code):08x}" for code, _ in executable.chunks]
    assert [line.split()[-1] for line in module.trace("stream")] == wanted


def test_each_item_of_a_native_batch_has_its_own_address(module):
    executable = Executable([Layer("x", z=5000)], [Layer("y", z=16)], batch=3, scratch=100)
    model, script = dwn1_writer.package([executable]), scripted_pcie.script(executable)
    inputs, outputs = module.call(run_bare, model, 3, script=script)
    checksums = [f"{zlib.crc32(item):08x}" for item in inputs]
    assert [line.split()[-1] for line in module.trace("read x")] == checksums
    assert len(np.unique(outputs, axis=0)) == 3


def test_no_page_is_mapped_before_it_has_been_written(module):
    """The second and third items of this native batch are never filled in."""
    executable = Executable([Layer("x", z=5000)], [Layer("y", z=16)], batch=3, scratch=9000)
    model, script = dwn1_writer.package([executable]), scripted_pcie.script(executable)
    module.call(run_bare, model, 1, script=script, env={"QUIRK_PINS": "1"})
    assert module.trace("done") == ["done"]


def load_too_much(model):
    with caps(os.getpid()):
        return failure_of(lambda: elkhorn.open("pci").load(model))


def test_instructions_beyond_the_limit_are_refused_at_load(module):
    chunks = [(bytes(16), [])] * (128 * 256 + 1)
    executable = Executable([Layer("x")], [Layer("y")], chunks=chunks)
    kind, message = module.call(load_too_much, dwn1_writer.package([executable]))
    assert kind == "UnsupportedError" and "128 MiB" in message


def mapped_pages(lines):
    signs = {"map_flags": 1, "unmap": -1}
    calls = [line.split() for line in lines if line.startswith(("# ioctl map", "# ioctl unmap"))]
    assert calls
    return sum(signs[words[2]] * int(words[5]) for words in calls)


def come_and_go():
    device = elkhorn.open("pci")

    def visit():
        packages = [device.load(compiled(name)) for name in BOTH_MODELS]
        for _ in range(2):
            list(packages[0].map([noise(packages[0])] * 4))
            run(packages[1])
            packages[0].close()
            packages[0] = device.load(compiled(BOTH_MODELS[0]))
        for package in packages:
            package.close()

    return mapped_pages(traced(visit)), device.stats.parameter_uploads


def test_closing_a_package_unmaps_all_of_it_and_nothing_else(module):
    assert module.call(come_and_go, script=recorded_script(*BOTH_CASES)) == (0, 4)


def run_out_of_mappings(times):
    device = elkhorn.open("pci")
    first, second = (device.load(compiled(name)) for name in BOTH_MODELS)
    run(first)
    os.environ["QUIRK_REFUSE"] = f"{MAP_FLAGS} {errno.ENOMEM} {times}"
    failure = failure_of(lambda: run(second)) if times > 1 else None
    run(second)
    run(first)
    return failure, device.stats.resets


def test_other_models_make_room_when_a_mapping_is_refused(module):
    script = recorded_script(*BOTH_CASES)
    assert module.call(run_out_of_mappings, 1, script=script, BOUNCE=1) == (None, 0)
    (kind, message), resets = module.call(run_out_of_mappings, 2, script=script)
    assert (kind, resets) == ("DeviceFaultError", 1)
    assert "mapping a buffer failed on /dev/apex_0" in message and "(errno 12)" in message


def meet_fault():
    device, package = split_concat()
    events = queue.Queue()
    device.on_error = events.put
    package.transfer_timeout = 0.3 if "hang" in os.environ["SCRIPTED_PCIE_FAULT"] else PATIENCE
    failure = failure_of(lambda: package.run(noise(package)))
    package.transfer_timeout = PATIENCE
    assert str(events.get(timeout=PATIENCE)) == failure[1]
    run(package)
    return *failure, device.healthy, device.stats.resets


@pytest.mark.parametrize(
    ("fault", "bounce", "error", "cause"),
    [
        ("hang:1", 0, "DeadlineExceededError", "transfer watchdog"),
        ("hang:2", 1, "DeadlineExceededError", "transfer watchdog"),
        ("fatal:1", 1, "DeviceFaultError", "page fault"),
        ("fatal:2", 0, "DeviceFaultError", "page fault"),
    ],
)
def test_the_same_package_carries_on_after_a_fault(module, fault, bounce, error, cause):
    kind, message, healthy, resets = module.call(meet_fault, FAULT=fault, BOUNCE=bounce)
    assert (kind, healthy, resets) == (error, True, 1)
    assert cause in message and "/dev/apex_0 to read instructions" in message
    after = module.trace()[module.trace().index("# fault") :]
    first_unmap = next(i for i, line in enumerate(after) if line.startswith("# ioctl unmap"))
    assert after.index("set dma_pause 0x1") < first_unmap < after.index("release")
    assert any(line.startswith("read parameters") for line in after)


def never_finish():
    _, package = split_concat()
    package.execution_timeout = 0.05
    return failure_of(lambda: package.run(noise(package)))


def test_a_chip_that_reads_its_instructions_and_stops_meets_the_execution_watchdog(module):
    script = recorded_script("split_concat").replace("done", "")
    kind, message = module.call(never_finish, script=script)
    assert kind == "DeadlineExceededError"
    assert "execution watchdog" in message and "/dev/apex_0 to finish a run" in message


def abandon_a_hung_run():
    device, package = split_concat()
    package.transfer_timeout = 0.3
    request = package.submit(noise(package))
    wait_until(lambda: trace_so_far("# fault"))
    request._native.abort()
    package.close()
    run(device.load(compiled("split_concat")))


def test_memory_of_an_abandoned_run_is_unmapped_before_it_is_freed(module):
    module.call(abandon_a_hung_run, FAULT="hang:2", BOUNCE=1)
    before_release = module.trace()[: module.trace().index("release")]
    assert mapped_pages(before_release) == 0


def vanish_in_a_run():
    device, package = split_concat()
    package.transfer_timeout = 10 * PATIENCE
    request = package.submit(noise(package))
    wait_until(lambda: trace_so_far("# fault"))
    overwrite(0x48000, b"\xff" * 4096)
    failure = failure_of(lambda: request.result(PATIENCE))
    run(package)
    return *failure, device.healthy


def test_registers_that_read_as_all_ones_mean_that_the_module_is_gone(module):
    kind, message, healthy = module.call(vanish_in_a_run, FAULT="hang:2")
    assert (kind, healthy) == ("DeviceLostError", True)
    assert "/dev/apex_0 reads as all ones" in message


def disturb_while_idle(disturbances):
    device, package = split_concat()
    errors, seen = queue.Queue(), []
    device.on_error = errors.put
    for offset, data in disturbances:
        overwrite(offset, data)
        try:
            error = errors.get(timeout=5)
        except queue.Empty:  # the scripted chip, still ending its run, has set the register right
            overwrite(offset, data)
            error = errors.get(timeout=PATIENCE)
        seen.append((type(error).__name__, str(error)))
        run(package)
    return seen


def test_an_idle_module_is_watched_and_its_words_are_not_trusted(module):
    cases = [
        (ERROR_STATUS, b"\xff" * 8, "DeviceLostError", "all ones"),
        (QUEUE_STATUS, bytes(8), "DeviceFaultError", "suspend"),
        (STATUS_BLOCK, struct.pack("<I", 77), "DeviceFaultError", "descriptor 77"),
        (STATUS_BLOCK + 4, struct.pack("<I", 1), "DeviceFaultError", "fatal error"),
    ]
    seen = module.call(disturb_while_idle, [case[:2] for case in cases])
    for (kind, message), (_, _, error, cause) in zip(seen, cases, strict=True):
        assert kind == error and cause in message


def run_guarded():
    _, package = split_concat()
    try:
        verify(package, Vectors.record(package, [noise(package)]), tolerance=255)
    except elkhorn.DeviceFaultError as error:
        return str(error)
    return "intact"


@pytest.mark.parametrize("bounce", [0, 1])
def test_guards_catch_a_chip_that_writes_too_far(module, bounce):
    script = recorded_script("split_concat").replace("output3 0 256", "output3 0 264")
    assert module.call(run_guarded, BOUNCE=bounce) == "intact"
    assert "guard after" in module.call(run_guarded, BOUNCE=bounce, script=script)


def maintain():
    device, package = split_concat(performance="max")
    run(package)
    device.selftest()
    run(package)
    device.reset()
    run(package)
    package.preference = "low_power"
    run(package)
    stats = device.stats
    return stats.parameter_uploads, stats.resets, stats.clock_level, stats.link_speed


def test_selftest_reset_and_preference_work_without_giving_the_module_up(module):
    assert module.call(maintain, LATENCY_US=2000) == (3, 1, "low", 5e9)
    assert module.trace("performance") == ["performance 3", "performance 3", "performance 0"]
    assert "set tile_config 0x5" in module.trace()
    assert module.trace("acquire") == ["acquire"]


def reset_slowly():
    device, package = split_concat()
    run(package)
    os.environ["QUIRK_SLOW"] = "reset"

    def use():
        failures = [failure_of(device.reset), failure_of(lambda: package.run(noise(package)))]
        healthy = device.healthy
        device.close()
        return failures, healthy

    return timed(use)


def test_nobody_waits_for_a_reset_that_takes_38_seconds(module):
    (failures, healthy), seconds = module.call(reset_slowly)
    assert all(kind == "DeviceLostError" and "still under way" in text for kind, text in failures)
    assert not healthy and seconds < 15


def heat_up():
    device, package = split_concat()
    warnings, readings = queue.Queue(), []
    device.on_thermal = warnings.put

    def read():
        stats = device.stats
        readings.append((stats.temperature, stats.throttled))

    read()
    set_attribute("temp", 86050)
    wait_until(lambda: run(package) or not warnings.empty())
    for name, value in [("temp", 91300), ("temp_poll_interval", 0), ("temp", "")]:
        set_attribute(name, value)
        read()
    return readings, list(warnings.queue)


def test_temperature_and_throttling_follow_the_kernel(module):
    readings, warnings = module.call(heat_up)
    assert readings == [(48.3, False), (91.3, True), (91.3, False), (None, False)]
    assert warnings == [86.05]
