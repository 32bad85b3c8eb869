"""Models with loops: they run to their end, or stop at a deadline or on Ctrl-C."""

import numpy as np
import pytest

import elkhorn
from support import open_models
from support.targets import ON_THE_HOST
from support.waiting import PATIENCE, run_python, wait_until

pytestmark = ON_THE_HOST

FOR_EVER = -1


def inputs(repeats, shape=(1, 3)):
    return [np.ones(shape, np.float32), np.array([repeats], np.int32)]


def assert_still_works(package):
    assert package.run(inputs(2), timeout=PATIENCE)["y"].tolist() == [[3, 3, 3]]
    assert package.device.healthy


@pytest.mark.parametrize("repeats", [0, 1, 7])
def test_a_loop_runs_as_often_as_its_input_says(load, repeats):
    [y] = load(open_models.incrementer()).run(inputs(repeats))
    assert y.tolist() == [[1 + repeats] * 3]
    [y] = load(open_models.grower()).run(inputs(repeats, 3))
    assert y.tolist() == [1] * 3 * 2**repeats


def test_an_endless_loop_ends_at_its_deadline(load):
    package = load(open_models.incrementer())
    with pytest.raises(elkhorn.DeadlineExceededError):
        package.run(inputs(FOR_EVER), timeout=0.05)
    with pytest.raises(elkhorn.DeadlineExceededError):
        package.submit(inputs(FOR_EVER), timeout=0.05).result(PATIENCE)
    assert_still_works(package)


def test_an_endless_loop_ends_when_its_request_is_abandoned(load):
    package = load(open_models.incrementer())
    request = package.submit(inputs(FOR_EVER))
    wait_until(request.running)
    request._native.abort()
    wait_until(request.cancelled)
    assert_still_works(package)


@pytest.mark.parametrize("package", ["segment", "elkhorn.pipeline([segment])"])
def test_an_endless_loop_ends_on_ctrl_c(target, tmp_path, package):
    (tmp_path / "loop.tflite").write_bytes(open_models.incrementer())
    source = f"""
        import elkhorn, numpy as np, signal, sys
        segment = elkhorn.load(sys.argv[1], {target.uri!r})
        package = {package}
        endless, brief = ([np.ones((1, 3), "f4"), np.array([n], "i4")] for n in ({FOR_EVER}, 2))
        list(package.map([brief]))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for wait in (lambda: package.run(endless), lambda: list(package.map([endless]))):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                wait()
            except KeyboardInterrupt:
                print(package.run(brief, timeout={PATIENCE})[0].max())
        package.submit(endless)  # which must not hold up the exit
    """
    assert run_python(source, tmp_path / "loop.tflite").stdout.split() == ["3.0", "3.0"]
