"""Ctrl-C ends each wait and harms no other request. A callback holds up only its own device."""

import asyncio
import concurrent.futures as futures
import logging
import queue
import threading

import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn import _dispatcher
from elkhorn.compat import Interpreter
from elkhorn.compat.pipeline.pipelined_model_runner import PipelinedModelRunner
from elkhorn.sim import Simulator
from support.data import ROOT
from support.dwn1_writer import compile_twin
from support.edgetpu import compiled, plain
from support.interrupts import interrupted_everywhere
from support.small_models import image, laborious, labour, rectified, rectifier
from support.targets import LONGEST_BATCH
from support.waiting import PATIENCE, run_python, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture
def package():
    with elkhorn.load(rectifier(), "cpu") as package:
        yield package


WAITS = {
    "result": lambda request: request.result(),
    "exception": lambda request: request.exception(),
    "cancel": lambda request: request.cancel(),
    "add_done_callback": lambda request: request.add_done_callback(repr),
    "wait": lambda request: futures.wait([request]),
    "as_completed": lambda request: list(futures.as_completed([request])),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_at_any_moment_leaves_a_request_and_its_dispatcher_usable(wait):
    def called_back(request):
        calls = queue.SimpleQueue()
        request.add_done_callback(calls.put)
        return calls.get(timeout=PATIENCE) is request

    with Simulator(compute=0.002) as sim, futures.ThreadPoolExecutor(1) as thread:
        package = sim.load(compile_twin(rectifier()), twin=rectifier())
        requests = [package.submit(image())]
        for _ in interrupted_everywhere(lambda: WAITS[wait](requests[-1])):
            assert thread.submit(futures.wait, requests[-1:], PATIENCE).result(PATIENCE).done
            assert called_back(package.submit(image()))
            requests.append(package.submit(image()))


def test_ctrl_c_at_any_moment_leaves_a_binding_usable(package):
    binding = package.bind()
    binding.inputs[0][...] = image()
    for _ in interrupted_everywhere(lambda: (binding.upload(), binding.execute())):
        binding.upload(), binding.execute()
        assert_array_equal(binding.download()[0], rectified(image()))


def test_ctrl_c_at_any_moment_of_a_push_neither_repeats_an_input_nor_stops_the_runner():
    interpreter = Interpreter(model_content=rectifier())
    interpreter.allocate_tensors()
    runner, given, marker = PipelinedModelRunner([interpreter]), image(1), image(2)
    runner.push({"image": given}), runner.pop()
    with futures.ThreadPoolExecutor(1) as thread:
        for pushed in interrupted_everywhere(lambda: runner.push({"image": given}) or True):
            thread.submit(runner.push, {"image": marker}).result(PATIENCE)
            count = 0
            while (runner.pop()["positive"] == rectified(given)).all():
                count += 1
            assert count == 1 if pushed else count <= 1


def test_ctrl_c_at_any_moment_of_a_pop_loses_no_result():
    interpreter = Interpreter(model_content=rectifier())
    interpreter.allocate_tensors()
    runner = PipelinedModelRunner([interpreter])
    runner.push({"image": image(0)}), runner.push({"image": image(1)})
    for number, popped in enumerate(interrupted_everywhere(runner.pop)):
        assert_array_equal((popped or runner.pop())["positive"], rectified(image(number)))
        runner.push({"image": image(number + 2)})


def test_a_finished_request_has_the_fields_that_newer_asyncio_reads(package):
    with elkhorn.load(laborious(), "cpu") as slow:
        good, late = package.submit(image()), slow.submit(labour(LONGEST_BATCH), timeout=0.01)
        futures.wait([good, late], PATIENCE)
    for request in good, late:
        model = futures.Future()
        if request is good:
            model.set_result(request.result())
        else:
            model.set_exception(request.exception())
        assert request._state == model._state
        assert request._result is model._result and request._exception is model._exception


def test_waiters_hear_of_requests_that_complete_while_they_are_added(package):
    for _ in range(300):
        requests = [package.submit(image()) for _ in range(5)]
        assert not futures.wait(requests, PATIENCE).not_done
        requests = [package.submit(image()) for _ in range(5)]
        assert len(list(futures.as_completed(requests, PATIENCE))) == len(requests)


def test_a_wait_may_mix_requests_with_other_futures_and_end_at_a_failure(package):
    with elkhorn.load(laborious(), "cpu") as slow, futures.ThreadPoolExecutor(1) as thread:
        failing = slow.submit(labour(LONGEST_BATCH), timeout=0.05)
        mixed = [failing, futures.Future(), package.submit(image())]
        assert failing in futures.wait(mixed, PATIENCE, futures.FIRST_EXCEPTION).done
        mixed[1] = thread.submit(failing.exception)
        assert not futures.wait(mixed, PATIENCE).not_done


@pytest.mark.parametrize("uri", ["sim:0", "pool:sim:0"])
def test_ctrl_c_ends_every_wait_for_a_chip_that_does_not_finish(uri):
    """The chip's watchdog outlasts `run_python`'s patience."""
    source = """
        import os, signal, sys, time, elkhorn, numpy as np
        from elkhorn.sim import Simulator

        sim = Simulator(compute=1000)
        device = elkhorn.open(sys.argv[1].replace("sim:0", sim.uri))
        package = device.load(sys.argv[2], twin=sys.argv[3])
        package.transfer_timeout = package.execution_timeout = 1000
        binding, x = package.bind(), np.zeros((1, 28, 28), np.uint8)
        binding.upload()
        request = package.submit(x)
        device.max_pending = 1
        while not request.running():
            time.sleep(0.001)

        def leave_a_with_block():
            with package:
                time.sleep(1000)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        calls = [device.reset, device.selftest, package.reset_state, binding.start, binding.execute]
        calls += [lambda: package.profile(x), request.result, leave_a_with_block, device.close]
        for call in calls:
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                call()
                print(call, "returned")
            except KeyboardInterrupt:
                pass
        print(sim.device.healthy, request.cancelled(), flush=True)
        os._exit(0)
    """
    name = "keras_lstm_mnist_ptq"
    assert run_python(source, uri, compiled(name), plain(name)).stdout == "True True\n"


@pytest.mark.parametrize("ending", ["held.clear()", "with held[0]: time.sleep(1000)"])
@pytest.mark.parametrize("segments", [0, 2])
def test_ctrl_c_is_raised_at_once_while_a_package_on_a_stuck_chip_goes(segments, ending):
    source = f"""
        import os, signal, sys, time, elkhorn, numpy as np
        from elkhorn.sim import Simulator

        sims = [Simulator(compute=1000) for _ in range(2)]

        def stuck(sim):
            package = elkhorn.load(sys.argv[1], sim.uri, twin=sys.argv[2])
            package.transfer_timeout = package.execution_timeout = 1000
            try:
                package.run(np.zeros((1, 28, 28), np.uint8), timeout=0.2)
            except TimeoutError:
                return package

        held = [elkhorn.pipeline(map(stuck, sims)) if {segments} else stuck(sims[0])]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            {ending}
            time.sleep(1000)
        except KeyboardInterrupt:
            os._exit(0)
    """
    name = "keras_lstm_mnist_ptq"
    run_python(source, compiled(name), plain(name))


def test_a_signal_handler_that_interrupts_a_reset_may_close_but_not_wait():
    source = """
        import signal, time, elkhorn
        from support.small_models import laborious, labour

        package = elkhorn.load(laborious(8), "cpu")
        request = package.submit(labour(65536))
        while not request.running():
            time.sleep(0.001)

        def handle(*_):
            for call in (package.device.selftest, package.reset_state, elkhorn.open):
                try:
                    call()
                except elkhorn.InvalidArgumentError:
                    print("refused")
            package.device.close(cancel=True)
            raise SystemExit

        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        package.device.reset()
    """
    assert run_python(source, cwd=ROOT / "tests").stdout.split() == ["refused"] * 3


@pytest.fixture
def trap():
    """A callback that does not return before the test has ended."""
    released = threading.Event()

    def trap(*_):
        trap.entered = True
        released.wait(2 * PATIENCE)

    trap.entered = False
    yield trap
    released.set()


def stall_a_done_callback(sim, trap):
    sim.compute = 0.2
    package = sim.load(compile_twin(rectifier()), twin=rectifier())
    package.submit(image(items=100), timeout=0.3).add_done_callback(trap)


def stall_on_error(sim, trap):
    sim.device.on_error = trap
    sim.inject("stuck_register")
    with pytest.raises(elkhorn.DeviceFaultError):
        sim.device.selftest()


def stall_the_log(sim, trap):
    logger = logging.getLogger("elkhorn")
    logger.addFilter(trap)
    try:
        stall_on_error(sim, None)
        wait_until(lambda: trap.entered)
    finally:
        logger.removeFilter(trap)


@pytest.mark.parametrize("stall", [stall_a_done_callback, stall_on_error, stall_the_log])
def test_a_stuck_callback_delays_neither_another_devices_deadline_nor_a_close_for_ever(
    stall, trap, monkeypatch
):
    async def outcome_of(request):
        return await asyncio.wait_for(asyncio.gather(request, return_exceptions=True), PATIENCE)

    monkeypatch.setattr(_dispatcher, "CALLBACK_TIMEOUT", 0.1)
    with Simulator() as sim, elkhorn.load(laborious(), "cpu") as other:
        stall(sim, trap)
        wait_until(lambda: trap.entered)
        late = [other.submit(labour(LONGEST_BATCH), timeout=0.05) for _ in range(2)]
        assert not futures.wait(late[:1], PATIENCE).not_done
        [error] = asyncio.run(outcome_of(late[1]))
        assert isinstance(error, elkhorn.DeadlineExceededError)


def test_a_stuck_callback_does_not_delay_its_own_devices_results(trap, monkeypatch):
    monkeypatch.setattr(_dispatcher, "CALLBACK_TIMEOUT", 0.1)
    with Simulator() as sim:
        package = sim.load(compile_twin(rectifier()), twin=rectifier())
        stall_on_error(sim, trap)
        wait_until(lambda: trap.entered)
        assert_array_equal(package.submit(image()).result(PATIENCE)[0], rectified(image()))


def test_a_callback_may_close_its_device_with_requests_pending():
    with elkhorn.load(laborious(), "cpu") as package:
        blocker = package.submit(labour(LONGEST_BATCH), timeout=0.3)
        behind = [package.submit(labour()) for _ in range(3)]
        closed = queue.SimpleQueue()
        blocker.add_done_callback(lambda _: closed.put(package.device.close()))
        closed.get(timeout=PATIENCE)
        assert all(request.exception(0) is None for request in behind)


def test_a_dispatcher_ends_with_its_device():
    def dispatchers():
        return {thread for thread in threading.enumerate() if thread.name == "elkhorn-dispatcher"}

    elkhorn.open("cpu").close()  # which starts the log's
    before = dispatchers()
    closed, dropped = elkhorn.open("cpu"), elkhorn.open("cpu")
    assert len(dispatchers() - before) == 2
    closed.close()
    del dropped
    wait_until(lambda: not dispatchers() - before)
