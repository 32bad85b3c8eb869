"""pycoral's `PipelinedModelRunner`."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest

from elkhorn.compat import Interpreter
from elkhorn.compat.pipeline.pipelined_model_runner import PipelinedModelRunner
from elkhorn.compat.utils.edgetpu import make_interpreter
from elkhorn.sim import Simulator
from support import open_models
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled
from support.server import Server
from support.tflite_writer import Model
from support.waiting import PATIENCE, wait_until

SHAPE = (1, 2, 2, 3)

# "a" skips the middle segment. Each is an operator, its two inputs and its output.
SEGMENTS = [("MAXIMUM", "a", "b", "c"), ("MINIMUM", "c", "b", "d"), ("MAXIMUM", "d", "a", "e")]


def segment(operator, left, right, result, dtype="uint8"):
    model, scale = Model(), 1.0 if dtype == "uint8" else None
    inputs = [model.input(SHAPE, dtype, scale, name=name) for name in (left, right)]
    output = model.tensor(SHAPE, dtype, scale, name=result)
    model.operator(operator, inputs, [output])
    return model.build([output])


def frame(seed, dtype="uint8"):
    """In the other order than the model's."""
    return dict(
        zip(
            "ba",
            np.random.default_rng(seed).integers(0, 256, (2, *SHAPE)).astype(dtype),
            strict=True,
        )
    )


def allocated(interpreters):
    interpreters = list(interpreters)
    for interpreter in interpreters:
        interpreter.allocate_tensors()
    return interpreters


def on_the_cpu(segments=SEGMENTS, dtype="uint8"):
    return allocated(Interpreter(model_content=segment(*each, dtype)) for each in segments)


@pytest.fixture
def on_devices(tmp_path, monkeypatch):
    monkeypatch.setenv("ELKHORN_TWINS", str(tmp_path))
    paths = [tmp_path / f"{number}_edgetpu.tflite" for number in range(len(SEGMENTS))]
    for path, each in zip(paths, SEGMENTS, strict=True):
        path.write_bytes(compile_twin(segment(*each)))
        Path(str(path).replace("_edgetpu", "")).write_bytes(segment(*each))
    return lambda *uris: allocated(map(make_interpreter, paths, uris))


def assert_streams_in_order(runner, count=30):
    def produce():
        for seed in range(count):
            inputs = frame(seed)
            runner.push(inputs)
            inputs["a"][:] = 0
        runner.push({})

    with ThreadPoolExecutor(1) as producer:
        produced = producer.submit(produce)
        results = list(iter(runner.pop, None))
    produced.result()
    assert [list(result) for result in results] == [["e"]] * count
    for seed, result in enumerate(results):
        np.testing.assert_array_equal(result["e"], np.maximum(*frame(seed).values()), strict=True)


def test_segments_on_a_device_a_pool_and_a_server(on_devices, tmp_path):
    with Server("--allow-upload", device="sim", env={"ELKHORN_TWINS": str(tmp_path)}) as server:
        interpreters = on_devices("sim:90", "pool:sim:91+sim:92", f"grpc://{server.address}")
        runner = PipelinedModelRunner(interpreters)
        assert runner.interpreters() is interpreters
        runner.set_input_queue_size(1)
        runner.set_output_queue_size(1)
        assert_streams_in_order(runner)
    assert runner.pop() is None
    with pytest.raises(RuntimeError, match="Pipeline was turned off before"):
        runner.push(frame(0))


def test_the_queues_hold_more_than_a_device_does_and_outputs_may_be_floats():
    runner = PipelinedModelRunner(on_the_cpu([("SUB", "a", "b", "c")], "float32"))
    frames = [frame(seed, "float32") for seed in range(300)]
    for each in [*frames, {}]:
        runner.push(each)
    results = [result["c"] for result in iter(runner.pop, None)]
    np.testing.assert_array_equal(results, [each["a"] - each["b"] for each in frames], strict=True)


def test_full_queues_block_the_producer_until_they_are_made_larger():
    runner = PipelinedModelRunner(on_the_cpu())
    runner.set_input_queue_size(2)
    runner.set_output_queue_size(1)
    with ThreadPoolExecutor(1) as producer:
        # Two inputs, one in each of the three segments, and one result.
        *fitting, extra = [producer.submit(runner.push, frame(0)) for _ in range(7)]
        blocked = not wait(fitting, PATIENCE).not_done and not wait([extra], 0.1).done
        runner.set_output_queue_size(0)
        extra.result(PATIENCE)
    assert blocked


def test_a_failure_names_its_segment_in_pop_and_in_later_pushes(on_devices):
    with Simulator() as sim:
        runner = PipelinedModelRunner(on_devices("sim:93", sim.uri, "sim:94"))
        sim.inject("fatal")
        runner.push(frame(0))
        for call in (runner.pop, runner.pop, lambda: runner.push(frame(1))):
            with pytest.raises(RuntimeError, match=r"^Segment 1 runner error: \w"):
                call()


def test_segments_that_do_not_join_are_refused():
    with pytest.raises(ValueError, match="At least one"):
        PipelinedModelRunner([])
    with pytest.raises(ValueError, match="Interpreter 1 can not get its input tensors"):
        PipelinedModelRunner(on_the_cpu(SEGMENTS[::2]))
    with pytest.raises(RuntimeError, match="allocate_tensors"):
        PipelinedModelRunner([Interpreter(model_content=segment(*SEGMENTS[0]))])


@pytest.mark.parametrize(
    ("inputs", "kind", "text"),
    [
        ({"a": frame(0)["a"]}, ValueError, "length 2"),
        ({"a": frame(0)["a"], "z": frame(0)["b"]}, KeyError, "b"),
        (frame(0, "int8"), ValueError, "Input should be a list of numpy array of type"),
        (dict.fromkeys("ab", np.zeros(5, np.uint8)), ValueError, r"got \(5,\)"),
    ],
)
def test_a_wrong_push_is_refused_and_does_no_harm(inputs, kind, text):
    runner = PipelinedModelRunner(on_the_cpu())
    with pytest.raises(kind, match=text):
        runner.push(inputs)
    assert_streams_in_order(runner, count=1)


def test_a_dropped_runner_drains_and_lets_go():
    runner = PipelinedModelRunner(on_the_cpu())
    for seed in range(20):
        runner.push(frame(seed))
    first = weakref.ref(runner.interpreters()[0])
    del runner
    wait_until(lambda: gc.collect() >= 0 and first() is None)


def test_the_compilers_own_segments_join(monkeypatch):
    monkeypatch.setenv("ELKHORN_SIM_PATTERN", "1")
    paths = [compiled(f"ssd_mobilenet_v1_coco_quant_postprocess_segment_{n}_of_2") for n in (0, 1)]
    first, last = allocated(map(make_interpreter, paths, ["sim:95", "sim:96"]))
    runner, [given] = PipelinedModelRunner([first, last]), first.get_input_details()
    runner.push({given["name"]: np.zeros(given["shape"][1:], np.uint8)})
    shapes = {name: array.shape for name, array in runner.pop().items()}
    assert shapes == {each["name"]: tuple(each["shape"]) for each in last.get_output_details()}


def test_resized_interpreters_keep_their_sizes_in_a_pipeline():
    interpreters = [Interpreter(model_content=open_models.doubler(*pair)) for pair in ("ab", "bc")]
    for interpreter in interpreters:
        interpreter.resize_tensor_input(0, [2, 3])
    runner = PipelinedModelRunner(allocated(interpreters))
    runner.push({"a": np.ones(6, np.float32)})
    assert runner.pop()["c"].tolist() == [[4] * 3] * 2
