"""Pipelines of segments."""

import concurrent.futures as futures
import gc
import queue

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn.sim import Simulator
from support.data import shared_file
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled, noise, plain, same
from support.small_models import IMAGE_SHAPE, image
from support.tflite_writer import Model
from support.waiting import PATIENCE, wait_until

SSD = "ssd_mobilenet_v1_coco_quant_postprocess_segment_{}_of_2"


def segment(takes, gives, shape=IMAGE_SHAPE, dtype="uint8", scale=1.0):
    """Gives the larger of two inputs, and then the smaller."""
    model = Model()
    inputs = [model.input(shape, dtype, scale, name=name) for name in takes.split()]
    outputs = [model.tensor(shape, dtype, scale, name=name) for name in gives.split()]
    for output, operator in zip(outputs, ("MAXIMUM", "MINIMUM"), strict=False):
        model.operator(operator, inputs, [output])
    return model.build(outputs)


# "a" and "high" skip a segment.
PARTS = [segment("a b", "high low"), segment("low a", "middle least"), segment("least high", "x y")]


def frame(seed, items=1):
    return [image(seed, items), image(seed + 1000, items)]


def check(outputs, a, b):
    assert outputs.names == ("x", "y", "middle")
    assert same(outputs, [np.maximum(a, b), np.minimum(a, b), a])


def on_cpu(*models):
    return [elkhorn.load(model, "cpu") for model in models]


def on(device, model):
    return device.load(compile_twin(model), twin=model)


@pytest.fixture
def other():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture
def joined(sim, other):
    with elkhorn.pipeline([on(sim, PARTS[0]), on(other, PARTS[1]), on(sim, PARTS[2])]) as package:
        yield package


def test_tensors_pass_by_name_and_may_skip_segments(joined):
    assert isinstance(joined, elkhorn.Package) and joined.inputs.names == ("a", "b")
    check(joined.run(frame(1)), *frame(1))
    check(joined.submit(frame(2, items=5)).result(PATIENCE), *frame(2, items=5))
    for seed, outputs in enumerate(joined.map(frame(seed) for seed in range(50))):
        check(outputs, *frame(seed))
    assert [member.succeeded for member in joined.device.stats.members] == [2 * 52, 52]


def test_a_pipeline_can_be_a_segment_and_profiles_every_step():
    first, second, third = on_cpu(*PARTS)
    nested = elkhorn.pipeline([elkhorn.pipeline([first, second]), third])
    check(nested.run(frame(3)), *frame(3))
    steps = [step for step, _ in nested.profile(frame(3))]
    assert steps == list(nested.plan) == [*first.plan, *second.plan, *third.plan]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (segment("low lost", "z"), "segment 1 takes 'lost', which no.*gives 'high', 'low'"),
        (segment("low high", "z", shape=(1, 24)), r"'low' as uint8 \(1, 24\).*\(1, 2, 4, 3\)"),
        (segment("low high", "z", dtype="int8"), "'low' as int8.*segment 0 gives it as uint8"),
        (segment("a high", "z", scale=0.5), "scale 0.5.*segment 0 takes it as.*scale 1 "),
    ],
    ids=["missing", "shape", "type", "scale"],
)
def test_a_missing_or_mismatched_tensor_is_refused(second, message):
    with pytest.raises(elkhorn.InvalidArgumentError, match=message):
        elkhorn.pipeline(on_cpu(PARTS[0], second))


def test_an_ambiguous_name_is_refused():
    with pytest.raises(elkhorn.InvalidArgumentError, match="more than one tensor of that name"):
        elkhorn.pipeline(on_cpu(segment("a b", "c c"), segment("a c", "z")))


def test_what_is_not_a_list_of_open_packages_is_refused():
    [package] = on_cpu(PARTS[0])
    for wrong in ([], [package] * 65, package, ["model.tflite"]):
        with pytest.raises(elkhorn.InvalidArgumentError, match="a pipeline"):
            elkhorn.pipeline(wrong)
    package.close()
    with pytest.raises(elkhorn.ClosedError, match="segment 0"):
        elkhorn.pipeline([package])


def test_queues_are_bounded(sim, other, joined):
    other.compute = 0.2
    joined.device.max_pending = 30
    requests = [joined.submit(frame(0)) for _ in range(30)]
    wait_until(lambda: other.device.stats.queued)
    assert other.device.stats.queued < 10 < joined.device.stats.queued
    joined.device.max_pending = 10
    with pytest.raises(elkhorn.QueueFullError):
        joined.submit(frame(0))
    for request in reversed(requests):
        request._native.abort()


def test_a_batch_whose_inner_tensors_pass_the_limit_is_refused():
    model = Model()
    seed = model.input((1, 1, 1, 1), "uint8", 1.0, name="seed")
    wide = model.tensor((1, 256, 256, 1), "uint8", 1.0, name="wide")
    model.operator("RESIZE_NEAREST_NEIGHBOR", [seed, model.constant([256, 256])], [wide])
    widen, model = model.build([wide]), Model()
    wide = model.input((1, 256, 256, 1), "uint8", 1.0, name="wide")
    peak = model.tensor((1, 1, 1, 1), "uint8", 1.0, name="peak")
    model.operator("REDUCE_MAX", [wide, model.constant([1, 2])], [peak], keep_dims=True)
    package = elkhorn.pipeline(on_cpu(widen, model.build([peak])))
    seeds = np.arange(40_000).astype(np.uint8).reshape(-1, 1, 1, 1)
    with pytest.raises(elkhorn.InvalidArgumentError, match="use smaller batches"):
        package.run(seeds)
    assert_array_equal(package.run(seeds[:3])[0], seeds[:3])


def test_order_is_kept_when_a_segment_is_on_a_pool(sim, other):
    sim.compute, other.compute = 0.02, 0.001
    with elkhorn.open([sim.uri, other.uri]) as pool:
        package = elkhorn.pipeline([on(pool, PARTS[0]), *on_cpu(*PARTS[1:])])
        requests = [package.submit(frame(seed)) for seed in range(20)]
        futures.wait(requests, PATIENCE)
    times = [request.timing.completed for request in requests]
    assert times == sorted(times) and not any(request.exception() for request in requests)


def test_a_failure_names_its_segment_and_spares_the_next_request(other, joined):
    errors = queue.Queue()
    joined.device.on_error = errors.put
    other.inject("stall")
    with pytest.raises(elkhorn.DeviceFaultError, match=f"segment 1 of 3, on {other.uri}"):
        joined.run(frame(0))
    assert other.uri in str(errors.get(timeout=PATIENCE))
    check(joined.run(frame(1)), *frame(1))


def test_deadlines_tolerances_and_watchdogs_cover_the_segments(other, joined):
    other.compute = 0.1
    joined.run(frame(0))
    with pytest.raises(elkhorn.DeadlineExceededError, match="timeout of 20"):
        joined.run(frame(0), timeout=0.02)
    joined.latency_tolerance = 0.05
    with pytest.raises(elkhorn.DeadlineExceededError, match="latency tolerance"):
        joined.submit(frame(0))
    contexts = queue.Queue()
    joined.context, joined.device.on_watchdog = "porch", contexts.put
    joined.latency_tolerance, joined.execution_timeout, joined.transfer_timeout = None, 0.5, 0.5
    other.compute = 5
    with pytest.raises(elkhorn.DeadlineExceededError, match=r"segment 1 .*watchdog"):
        joined.run(frame(0))
    assert contexts.get(timeout=PATIENCE) == "porch"


def test_a_pipeline_keeps_its_segments_and_does_not_close_them():
    with elkhorn.open("cpu") as device:
        package = elkhorn.pipeline(device.load(part) for part in PARTS)
        gc.collect()
        check(package.run(frame(0)), *frame(0))
        first, second = device.packages[:2]
        with pytest.raises(elkhorn.UnsupportedError, match="that pipeline alone"):
            package.device.load(PARTS[0])
        second.close()
        with pytest.raises(elkhorn.ClosedError, match="segment 1"):
            package.run(frame(0))
        package.close()
        assert device.packages == [first]


def test_a_segment_may_be_on_a_server(sim, serve):
    with elkhorn.open(f"grpc://{serve('--allow-upload').address}") as remote:
        package = elkhorn.pipeline([on(sim, PARTS[0]), remote.load(PARTS[1]), *on_cpu(PARTS[2])])
        for seed, outputs in enumerate(package.map(frame(seed) for seed in range(20))):
            check(outputs, *frame(seed))
        assert "load_by_name" not in package.device.capabilities


def test_what_belongs_to_a_segment_is_refused_and_not_offered(joined):
    device = joined.device
    refusals = {
        "preference": lambda: setattr(joined, "preference", "low_power"),
        "realtime": lambda: setattr(device, "realtime", True),
        "raw_layout": lambda: joined.bind(raw=True),
        "load_by_name": lambda: device.served_names,
        "signature": lambda: joined.verify_signature(b"key", b"signature"),
    }
    for capability, attempt in refusals.items():
        assert capability not in device.capabilities
        with pytest.raises(elkhorn.UnsupportedError):
            attempt()


def test_staged_use_self_tests_and_resets_cover_the_segments(other, joined):
    binding = joined.bind()
    for array, values in zip(binding.inputs, frame(4), strict=True):
        array[...] = values
    binding.upload(), binding.execute(), binding.download()
    check(binding.outputs, *frame(4))

    joined.add_known_answer(frame(4), list(binding.outputs))
    joined.device.selftest()
    other.inject("corrupt")
    with pytest.raises(elkhorn.DeviceFaultError, match="self-test failed"):
        joined.device.selftest()
    joined.device.reset()
    assert [member.resets for member in joined.device.stats.members] == [1, 1]
    request = joined.submit(frame(5))
    request.result(PATIENCE)
    assert [event.kind for event in request.timing.events].count("inference") == 3


def test_a_stateful_segment_makes_the_pipeline_stateful():
    alone, part = on_cpu(*[plain("keras_lstm_mnist_ptq")] * 2)
    package, digit = elkhorn.pipeline([part]), [noise(alone)[0] // 8]
    wanted = [alone.run(digit) for _ in range(3)]
    assert package.stateful and all(map(same, package.map([digit] * 3), wanted))
    package.reset_state()
    assert same(package.run(digit), wanted[0])


def detect(joined):
    parts = [elkhorn.load(compiled(SSD.format(i)), f"usb:{i}") for i in range(2)]
    frames = [noise(parts[0], seed) for seed in range(3)]
    if joined:
        return [tuple(outputs) for outputs in elkhorn.pipeline(parts).map(frames)]
    middles = [parts[0].run(inputs) for inputs in frames]
    return [tuple(parts[1].run(dict(zip(m.names, m, strict=True)))) for m in middles]


def test_the_ssd_segments_on_two_sticks_give_and_send_what_running_them_by_hand_does(stick):
    scripts = [shared_file(f"usb/cases/scripts/{SSD.format(i)}.script") for i in range(2)]
    wanted = stick.call(detect, False, scripts=scripts, COUNT=2)
    by_hand = stick.trace("message")
    got = stick.call(detect, True, scripts=scripts, COUNT=2)
    assert [array.shape for array in got[0]] == [(1, 20, 4), (1, 20), (1, 20), (1,)]
    assert len(got) == 3 and all(map(same, got, wanted))
    assert by_hand and sorted(stick.trace("message")) == sorted(2 * by_hand)
