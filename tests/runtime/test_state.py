"""What a stateful package has committed always matches what its caller was given."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import elkhorn
from elkhorn import vision
from elkhorn.compat import Interpreter
from elkhorn.sim import Simulator
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled, plain, same
from support.interrupts import interrupted_everywhere
from support.server import SERVER_ITSELF, Server
from support.tflite_writer import Model
from support.waiting import PATIENCE, wait_until

LSTM = "keras_lstm_mnist_ptq"


def frame(seed):
    """Sparse, so that the outputs do not saturate and hide the state."""
    random = np.random.default_rng(seed)
    return (random.integers(0, 255, (1, 28, 28)) * (random.random((1, 28, 28)) < 0.15)).astype("u1")


def on_cpu(uri="cpu"):
    return elkhorn.load(plain(LSTM), uri)


def on_sim(device):
    return elkhorn.load(compiled(LSTM), device, twin=plain(LSTM))


def after(*seeds):
    """What a package that has had just these frames, undisturbed, gives for the last."""
    with on_cpu() as reference:
        return [reference.run(frame(seed)) for seed in seeds][-1]


def test_the_frames_of_these_tests_show_a_wrong_state():
    histories = [(9,), (0, 9), (0, 1, 9), (0, 2, 9), (0, 1, 1, 9), (0, 1, 2, 9), (0, 1, 2, 3, 9)]
    assert len({after(*seeds)[0].tobytes() for seeds in histories}) == len(histories)


@pytest.fixture
def sim():
    with Simulator() as simulator:
        yield simulator


@pytest.fixture(scope="module")
def server():
    with Server("--allow-upload", command=SERVER_ITSELF) as server:
        yield f"grpc://{server.address}"


def tail_on(sim, head):
    """A stateless segment that takes the outputs of `head` and passes them on."""
    [scores], model = head.outputs, Model()
    form = scores.shape, str(scores.dtype), scores.scale, scores.zero_point
    x, y = model.input(*form, name=scores.name), model.tensor(*form, name="passed")
    model.operator("MAXIMUM", [x, x], [y])
    twin = model.build([y])
    return sim.load(compile_twin(twin), twin=twin)


def with_tail(sim, head):
    return elkhorn.pipeline([head, tail_on(sim, head)])


# A fault that is injected into `sim` fails the next request of each.
FALLIBLE = {
    "sim": lambda sim: on_sim(sim.device),
    "pool": lambda sim: on_sim([sim.uri]),
    "pipeline": lambda sim: with_tail(sim, on_cpu()),
    "pipeline on a pool": lambda sim: with_tail(sim, on_cpu(["cpu", "cpu"])),
    "nested pipeline": lambda sim: with_tail(sim, elkhorn.pipeline([on_cpu()])),
}
UNDOABLE = {"cpu": lambda _: on_cpu()} | FALLIBLE


@pytest.fixture(params=FALLIBLE)
def fallible(request, sim):
    with FALLIBLE[request.param](sim) as package:
        yield package


@pytest.fixture(params=UNDOABLE)
def package(request, sim):
    with UNDOABLE[request.param](sim) as package:
        yield package


def test_a_map_that_fails_has_run_just_the_frames_that_it_yielded(sim, fallible):
    sim.inject("stall", after=2)
    results = fallible.map(map(frame, range(9)))
    next(results), next(results)
    with pytest.raises(elkhorn.DeviceFaultError):
        next(results)
    assert same(fallible.run(frame(9)), after(0, 1, 9))


def test_a_request_that_fails_is_skipped_and_those_behind_it_go_on(sim, fallible):
    sim.inject("stall", after=1)
    first, failed, last = [fallible.submit(frame(seed)) for seed in range(3)]
    assert isinstance(failed.exception(PATIENCE), elkhorn.DeviceFaultError)
    assert same(first.result(), after(0)) and same(last.result(PATIENCE), after(0, 2))
    assert same(fallible.run(frame(9)), after(0, 2, 9))


def test_a_request_that_expires_in_any_segment_changes_nothing(sim, fallible):
    fallible.run(frame(0))
    sim.compute = 1
    with pytest.raises(elkhorn.DeadlineExceededError):
        fallible.run(frame(1), timeout=0.05)
    sim.compute = 0
    assert same(fallible.run(frame(9)), after(0, 9))


def test_a_map_that_is_left_or_dropped_has_run_no_further(fallible):
    results = fallible.map(map(frame, range(9)))
    next(results)
    wait_until(lambda: fallible.device.stats.queued + fallible.device.stats.active == 0)
    assert same(fallible.run(frame(1)), after(0, 1))
    del results
    assert same(fallible.run(frame(9)), after(0, 1, 9))


def broken_source(items, device):
    yield from items
    wait_until(lambda: device.stats.queued + device.stats.active == 0)
    raise OSError("the microphone is gone")


def test_an_error_of_the_callers_iterator_leaves_what_was_yielded(package):
    results = package.map(broken_source([frame(0)], package.device))
    next(results)
    with pytest.raises(OSError, match="microphone"):
        next(results)
    jobs = [(package, frame(1)), (package, frame(2))]
    with pytest.raises(OSError, match="microphone"):
        package.device.run_all(broken_source(jobs, package.device))
    assert same(package.run(frame(9)), after(0, 9))


def test_run_all_keeps_its_changes_only_if_it_returns_the_results(package):
    jobs = [(package, frame(0)), (package, np.zeros(1)), (package, frame(1))]
    with pytest.raises(elkhorn.InvalidArgumentError):
        package.device.run_all(jobs)
    assert same(package.device.run_all(jobs, return_exceptions=True)[2], after(0, 1))
    assert same(package.run(frame(9)), after(0, 1, 9))


def through_a_binding(package, x):
    binding = package.bind()
    binding.inputs[0][...] = x
    binding.upload()
    return lambda: binding.execute() or True


def first_of(results):
    """Ctrl-C could strike after `next` has returned, in the caller's own code."""
    for each in results:
        return each


CALLS = {
    "run": lambda package, x: lambda: package.run(x),
    "run with options": lambda package, x: lambda: package.run(x, dequantize=True),
    "map": lambda package, x: lambda: first_of(package.map([x])),
    "run_all": lambda package, x: lambda: package.device.run_all([(package, x)]),
    "profile": lambda package, x: lambda: package.profile(x),
    "execute": through_a_binding,
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_at_any_moment_undoes_a_run_that_it_keeps_from_the_caller(package, call):
    action, without, with_it = CALLS[call](package, frame(1)), after(0, 9), after(0, 1, 9)
    action()  # for its imports
    package.reset_state(), package.run(frame(0))
    for given in interrupted_everywhere(action):
        assert same(package.run(frame(9)), with_it if given else without)
        package.reset_state(), package.run(frame(0))


@pytest.mark.parametrize("entry", ["invoke", "signature"])
def test_ctrl_c_at_any_moment_undoes_an_interpreters_run_that_does_not_return(entry):
    interpreter = Interpreter(plain(LSTM))
    run, x = interpreter.get_signature_runner(), frame(0)
    [step] = interpreter.get_input_details()

    def invoke():
        interpreter.set_tensor(step["index"], x)
        interpreter.invoke()
        return True

    without, with_it = after(9), after(0, 9)
    run(x=x), interpreter.reset_all_variables()
    for given in interrupted_everywhere(invoke if entry == "invoke" else lambda: run(x=x)):
        assert same(list(run(x=frame(9)).values()), with_it if given else without)
        interpreter.reset_all_variables()


def is_right_or_refused(package, wanted):
    try:
        return same(package.run(frame(9)), wanted)
    except elkhorn.DeviceLostError as error:
        return "reset_state()" in str(error)


@pytest.mark.parametrize("call", ["submit", "remote run"])
def test_ctrl_c_where_nothing_can_be_undone_never_gives_a_wrong_result(server, call):
    with on_cpu(server if call == "remote run" else "cpu") as package:
        start, x = package.run if call == "remote run" else package.submit, frame(0)
        without, with_it = after(9), after(0, 9)
        start(x), package.reset_state()
        for given in interrupted_everywhere(lambda: start(x)):
            assert is_right_or_refused(package, with_it if given else without)
            package.reset_state()


def test_a_pipeline_that_cannot_undo_a_servers_segment_refuses_until_it_is_reset(sim, server):
    with with_tail(sim, on_cpu(server)) as package:
        sim.inject("stall")
        with pytest.raises(elkhorn.DeviceFaultError):
            package.run(frame(0))
        for _ in range(2):
            with pytest.raises(elkhorn.DeviceLostError, match=r"segment 0 .*reset_state\(\)"):
                package.run(frame(0))
        package.reset_state()
        assert same(package.run(frame(9)), after(9))


def test_an_await_that_is_cancelled_gives_its_running_request_up(sim, fallible):
    async def main():
        request = fallible.submit(frame(1))
        wait_until(request.running)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(request, 0.05)

    fallible.run(frame(0))
    sim.compute = 1
    asyncio.run(main())
    sim.compute = 0
    assert same(fallible.run(frame(9)), after(0, 9))


@pytest.mark.parametrize("place", ["cpu", "pool", "server"])
def test_threads_that_share_a_recurrent_vision_model_each_get_their_own_answer(server, place):
    with on_cpu({"cpu": "cpu", "pool": ["cpu", "cpu"], "server": server}[place]) as package:
        models = [vision.Model(package, threshold=0, top_k=10) for _ in range(2)]
        pictures = [frame(seed)[0] for seed in range(4)]
        alone = [list(models[0](picture)) for picture in pictures]

        def judge(number):
            model, picture = models[number % 2], pictures[number]
            results = [model(picture) for _ in range(30)]
            results += [found for _, found in model.stream([picture] * 30)]
            live = model.stream(itertools.repeat(picture, 30), drop_stale=True)
            results += [found for _, found in live]
            return all(list(found) == alone[number] for found in results)

        with ThreadPoolExecutor(len(pictures)) as threads:
            assert all(threads.map(judge, range(len(pictures))))
