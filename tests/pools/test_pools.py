"""What is particular to pools. The conformance suite has the rest."""

import concurrent.futures as futures
import contextlib
import queue
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn.sim import Simulator
from pools.streams import check_stream, shares
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled, noise, plain, same
from support.small_models import IMAGE_SHAPE, image, rectified, rectifier
from support.tflite_writer import Model
from support.waiting import PATIENCE, wait_until


@pytest.fixture
def sims():
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Simulator()) for _ in range(2)]


@pytest.fixture
def pool(sims):
    with elkhorn.open([sim.uri for sim in sims]) as device:
        yield device


def load(device, **fields):
    return device.load(compile_twin(rectifier(), **fields), twin=rectifier())


def test_a_list_and_a_uri_name_the_same_pool(monkeypatch):
    monkeypatch.setenv("ELKHORN_DEVICE", "pool:sim:0+cpu+cpu")
    with elkhorn.open(("sim:0", "pool:cpu+cpu"), max_pending=7) as listed, elkhorn.open() as named:
        assert (listed.uri, listed.kind) == (named.uri, "pool")
        assert (named.uri, named.max_pending) == ("pool:sim:0+cpu+cpu", 7)
        assert [member.uri for member in named.members] == ["sim:0", "cpu", "cpu"]
        assert [member.uri for member in named.stats.members] == ["sim:0", "cpu", "cpu"]
    assert elkhorn.open("cpu").stats.members == ()


@pytest.mark.parametrize(
    ("uri", "error", "message"),
    [
        ([], elkhorn.InvalidArgumentError, "list of device URIs"),
        (["cpu", 3], elkhorn.InvalidArgumentError, "list of device URIs"),
        ("pool:cpu+", elkhorn.InvalidArgumentError, "misspelt"),
        ("pool:pool:cpu", elkhorn.InvalidArgumentError, "misspelt"),
        ("pool:sim:0,sim:1", elkhorn.InvalidArgumentError, "misspelt"),
        ("sim:0,sim:1", elkhorn.InvalidArgumentError, r"write pool:usb:0\+pci:0"),
        (["sim", "gpu"], elkhorn.InvalidArgumentError, "'gpu' is not a device URI"),
        (["sim", "sim:0"], elkhorn.InvalidArgumentError, "sim:0 is in the pool twice"),
        (["sim", "usb:63"], elkhorn.DeviceNotFoundError, "usb:63"),
        (["sim:1000000000"] * 40, elkhorn.InvalidArgumentError, "at most 511 bytes"),
        (["cpu"] * 65, elkhorn.InvalidArgumentError, "at most 64 members"),
    ],
)
def test_a_bad_list_is_refused_and_leaves_nothing_open(uri, error, message):
    before = elkhorn.opened_devices()
    with pytest.raises(error, match=message):
        elkhorn.open(uri)
    assert all(info in before for info in elkhorn.opened_devices())


def test_options_reach_the_members():
    with elkhorn.open(["sim:7", "cpu"], performance="low", threads=3, exclusive=True) as device:
        tpu, cpu = device.stats.members
        assert (tpu.clock_level, cpu.threads) == ("low", 3)
        with pytest.raises(elkhorn.DeviceBusyError):
            elkhorn.open("sim:7")
    elkhorn.open("sim:7", exclusive=True).close()


def test_work_is_shared_and_map_keeps_order(sims, pool):
    sims[0].compute, sims[1].compute = 0.004, 0.007
    check_stream(load(pool), 60)
    assert sum(shares(pool)) == pool.stats.succeeded == 60 and min(shares(pool)) > 2


def test_a_member_that_proves_slow_is_left_alone(sims, pool):
    sims[0].compute = 0.4
    package = load(pool)
    for _ in range(30):
        package.run(image())
    assert 1 <= shares(pool)[0] <= 2


@pytest.mark.parametrize("parameter_bytes", [1000, 4_000_000], ids=["spread", "all_on_the_slow"])
def test_an_idle_member_takes_over_what_a_slow_one_holds_up(sims, pool, parameter_bytes):
    sims[0].compute = 1.5
    check_stream(load(pool, parameter_bytes=parameter_bytes), 30)
    slow, fast = pool.stats.members
    assert slow.cancelled > 0 and (slow.succeeded, fast.succeeded) == (0, 30)


def test_two_models_settle_on_a_member_each(sims, pool):
    for sim in sims:
        sim.bandwidth = 20e6
    packages = [load(pool, token=token, parameter_bytes=2_000_000) for token in (1, 2)]
    for package in packages * 10:
        package.run(image())
    assert [member.parameter_uploads for member in pool.stats.members] == [1, 1]
    assert pool.stats.parameter_uploads == 2


def test_a_busy_model_spreads_even_if_an_upload_outlasts_the_queue(sims, pool):
    for sim in sims:
        sim.compute, sim.bandwidth = 0.002, 100e6
    rival, package = (load(pool, token=token, parameter_bytes=4_000_000) for token in (1, 2))
    rival.run(image())
    package.run(image())
    assert shares(pool) == [1, 1]
    wait_until(lambda: check_stream(package, 100) or min(shares(pool)) > 10)


def test_a_cpu_sits_a_compiled_model_out_unless_it_has_the_twin(sims):
    sims[0].compute = 0.02
    with elkhorn.open(["cpu", sims[0].uri]) as device:
        patterned = device.load(compile_twin(rectifier()), pattern_outputs=True)
        list(patterned.map([image()] * 4))
        assert shares(device) == [0, 4]
        twinned = load(device)
        assert twinned.info.compiled and "compiled_models" in device.capabilities
        check_stream(twinned, 20)
        on_cpu = shares(device)[0]
        assert on_cpu >= 10
        twinned.bind(raw=True).upload()
        assert [step.name for step, _ in twinned.profile(image())] != ["RELU"]
        assert shares(device)[0] == on_cpu


def test_a_twin_with_other_tensors_is_not_run(sim):
    model = Model()
    x = model.input(IMAGE_SHAPE, "uint8", 0.5, 128, name="image")
    outputs = [model.tensor(IMAGE_SHAPE, "uint8", 0.5, 128, name=n) for n in ("extra", "positive")]
    for output in outputs:
        model.operator("RELU", [x], [output])
    with elkhorn.open(["cpu", sim.uri]) as device:
        with pytest.warns(UserWarning, match="the twin on cpu has other inputs, outputs"):
            package = device.load(compile_twin(rectifier()), twin=model.build(outputs))
        check_stream(package, 10)
        assert shares(device) == [0, 10]


def test_a_twin_does_not_stand_in_for_a_signed_model(sim, tmp_path):
    model, key = tmp_path / "model.tflite", tmp_path / "key.pub"
    model.write_bytes(compile_twin(rectifier()))
    for arguments in (["-G", "-W", "-p", key], ["-S", "-m", model]):
        subprocess.run(["minisign", *arguments, "-s", tmp_path / "key"], check=True)
    sim.compute = 0.005
    with elkhorn.open(["cpu", sim.uri]) as device:
        check_stream(device.load(model, twin=rectifier(), public_key=key), 10)
        assert shares(device) == [0, 10]


def test_a_plain_model_runs_on_a_pool_of_cpus():
    package = elkhorn.load(rectifier(), ["cpu", "cpu"])
    check_stream(package, 20)
    assert not {"compiled_models", "temperature"} & package.device.capabilities


@pytest.mark.parametrize("fault", ["unplug", "hang", "stall", "short", "fatal"])
def test_a_member_that_fails_under_load_loses_nothing_and_rejoins(sims, pool, fault):
    errors = queue.Queue()
    pool.on_error = errors.put
    sims[0].compute = sims[1].compute = 0.002
    package = load(pool)
    package.transfer_timeout = package.execution_timeout = 0.5
    sims[0].inject(fault, after=1)
    wait_until(lambda: check_stream(package, 40) or not errors.empty())
    assert sims[0].uri in str(errors.get()) and pool.healthy and pool.stats.failed == 0
    if fault == "unplug":
        assert [member.healthy for member in pool.stats.members] == [False, True]
        sims[0].replug()
    before = shares(pool)[0]
    wait_until(lambda: check_stream(package, 20) or shares(pool)[0] > before)


def test_what_is_queued_on_a_dead_member_does_not_wait_for_it_to_come_back(sims, pool):
    package = load(pool, parameter_bytes=2_000_000)
    package.run(image())
    pool.update_settings(bandwidth=1e3)  # so that an upload keeps both requests off the other
    package.transfer_timeout = 0.5
    sims[0].inject("dead")
    requests = [package.submit(image()) for _ in range(2)]
    assert all(request.exception(PATIENCE) is None for request in requests)
    gone, left = pool.stats.members
    assert (gone.failed, gone.cancelled, left.succeeded) == (1, 1, 2)
    sims[0].replug()


def test_a_watchdog_moves_a_request_and_its_own_timeout_does_not(sims, pool):
    contexts = queue.Queue()
    package = load(pool)
    package.context, pool.on_watchdog = "porch", contexts.put
    package.transfer_timeout = package.execution_timeout = 0.5
    sims[0].inject("spin")
    assert_array_equal(package.run(image(), timeout=PATIENCE)[0], rectified(image()))
    assert contexts.get(timeout=PATIENCE) == "porch" and shares(pool) == [0, 1]

    package.transfer_timeout = package.execution_timeout = None
    sims[0].compute = sims[1].compute = 0.6
    with pytest.raises(elkhorn.DeadlineExceededError, match="timeout of 200"):
        package.run(image(), timeout=0.2)
    assert pool.stats.expired == 1
    assert sum(member.expired for member in pool.stats.members) == 2  # the watchdog, and this


def test_a_request_fails_once_every_member_has(sims, pool):
    package = load(pool)
    for sim in sims:
        sim.inject("stall")
    with pytest.raises(elkhorn.DeviceFaultError, match=sims[0].uri):
        package.run(image())
    assert [member.failed for member in pool.stats.members] == [1, 1]
    check_stream(package, 3)


def test_a_pool_is_unhealthy_only_without_a_healthy_member(sims, pool):
    sims[1].inject("stuck_register")
    with pytest.raises(elkhorn.DeviceFaultError):
        sims[1].device.selftest()
    assert pool.healthy
    check_stream(load(pool), 10)
    assert shares(pool) == [10, 0]
    sims[0].inject("stuck_register")
    with pytest.raises(elkhorn.DeviceFaultError):
        sims[0].device.selftest()
    assert not pool.healthy
    pool.reset()
    pool.selftest()
    assert pool.healthy


def test_stateful_packages_stay_on_a_member_each_and_are_not_retried(sims, pool):
    first, second = (
        pool.load(compiled("keras_lstm_mnist_ptq"), twin=plain("keras_lstm_mnist_ptq"))
        for _ in range(2)
    )
    digit = [noise(first)[0] // 8]
    reference = elkhorn.load(plain("keras_lstm_mnist_ptq"), "cpu")
    wanted = [reference.run(digit) for _ in range(6)]
    assert all(map(same, first.map([digit] * 5), wanted))
    assert same(second.run(digit), wanted[0]) and shares(pool) == [5, 1]
    sims[0].inject("stall")
    with pytest.raises(elkhorn.DeviceFaultError):
        first.run(digit)
    assert same(first.run(digit), wanted[5]) and shares(pool) == [6, 1]


def test_a_selftest_tries_every_member(sims, pool):
    package = load(pool)
    package.add_known_answer(image(), rectified(image()))
    for sim in sims:
        pool.selftest()
        sim.inject("corrupt")
        with pytest.raises(elkhorn.DeviceFaultError, match=f"{sim.uri}: .*output 'positive'"):
            pool.selftest()
    sims[1].inject("stuck_register")
    with pytest.raises(elkhorn.DeviceFaultError, match=sims[1].uri):
        pool.selftest()


def test_a_selftest_policy_carries_on_without_an_unplugged_member(sims, pool):
    package = load(pool)
    package.add_known_answer(image(), rectified(image()))
    pool.selftest_policy = "every_request"
    sims[0].inject("unplug", after=2)
    check_stream(package, 10)
    assert not sims[0].device.healthy
    sims[0].replug()


def test_a_members_heat_is_the_pools(sims, pool):
    warnings = queue.Queue()
    pool.on_thermal = warnings.put
    sims[1].temperature = 90
    sims[1].inject("thermal_warning")
    assert warnings.get(timeout=PATIENCE) == pytest.approx(90, abs=1)
    assert pool.stats.temperature == pytest.approx(90, abs=1)


def test_priority_and_the_time_left_reach_a_shared_member(sim):
    sim.compute = 0.05
    with elkhorn.open([sim.uri]) as pool:
        direct, pooled = load(sim.device), load(pool)
        backlog = [direct.submit(image()) for _ in range(200)]
        with pytest.raises(elkhorn.DeadlineExceededError):
            pooled.run(image(), timeout=0.02)
        pooled.run(image(), priority=1)
        assert not backlog[-1].done() and sim.device.stats.expired == 1
        direct.close(cancel=True)


def test_the_latency_tolerance_knows_that_members_work_side_by_side(sims, pool):
    sims[0].compute = sims[1].compute = 0.3
    package = load(pool)
    futures.wait([package.submit(image()) for _ in range(2)], PATIENCE)
    package.latency_tolerance = 0.5
    admitted = [package.submit(image()) for _ in range(2)]
    with pytest.raises(elkhorn.DeadlineExceededError, match="latency tolerance"):
        package.submit(image())
    assert all(np.array_equal(request.result()[0], rectified(image())) for request in admitted)


def members_of(*uris):
    try:
        return [[member.uri for member in elkhorn.open(uri).members] for uri in uris]
    except elkhorn.DeviceNotFoundError as error:
        return str(error)


def members_beside_an_exclusive_handle():
    with elkhorn.open("usb:1", exclusive=True):
        return members_of("pool", ["usb", "usb"])


def test_pool_means_every_available_edge_tpu(stick):
    assert stick.call(members_of, "pool", ["cpu", "pool"], COUNT=2) == [
        ["usb:0", "usb:1"],
        ["cpu", "usb:0", "usb:1"],
    ]
    assert stick.call(members_beside_an_exclusive_handle, COUNT=3) == [["usb:0", "usb:2"]] * 2
    assert "no Edge TPU is attached" in stick.call(members_of, "pool", COUNT=0)


def paths_of_members(uri):
    with elkhorn.open(uri) as pool:
        return [(member.uri, member.path[-3:]) for member in pool.members]


@pytest.mark.parametrize(
    ("uri", "order"),
    [("pool", [0, 1, 2]), ("pool:usb+usb+usb", [0, 1, 2]), ("pool:usb:2+usb:0+usb:1", [2, 0, 1])],
)
def test_sticks_load_their_firmware_together_and_keep_their_numbers(stick, uri, order):
    members = stick.call(paths_of_members, uri, COUNT=3, START="bootloader", ENUMERATE_MS=1500)
    assert members == [(f"usb:{number}", f"2-{number + 1}") for number in order]
    steps = [line.split()[0] for line in stick.trace()]
    assert steps[: steps.index("write32")].count("firmware") == 3


def stream_until(package, condition):
    """How many frames it took."""
    lengths = []
    frames = [noise(package)] * 20
    wait_until(lambda: lengths.append(len(list(package.map(frames)))) or condition())
    assert set(lengths) == {len(frames)}
    return sum(lengths)


def stream_through_sticks():
    with elkhorn.open("pool") as pool:
        package = pool.load(compiled("split_concat"))
        frames = stream_until(package, lambda: not pool.stats.members[0].healthy)
        frames += stream_until(package, lambda: True)
        return frames, sum(shares(pool)), pool.stats.failed, pool.healthy


def test_a_stick_that_is_unplugged_under_load_loses_no_request(stick):
    frames, *outcome = stick.call(
        stream_through_sticks, COUNT=2, COMPUTE_US=1000, FAULT="unplug", FAULT_MESSAGES=12
    )
    assert outcome == [frames, 0, True]


def stream_through_a_module():
    with elkhorn.open(["pci", "sim:0"]) as pool:
        package = pool.load(compiled("split_concat"), pattern_outputs=True)
        return pool.uri, stream_until(package, lambda: all(shares(pool))) == sum(shares(pool))


def test_a_pcie_module_works_beside_another_kind(module):
    assert module.call(stream_through_a_module) == ("pool:pci:0+sim:0", True)
