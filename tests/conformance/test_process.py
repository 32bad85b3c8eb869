"""Ctrl-C, fork and exit, each in a process of its own."""

import textwrap

import pytest

from support.small_models import laborious
from support.waiting import run_python


@pytest.fixture
def run(target, tmp_path):
    prelude = target.script(tmp_path, laborious()) + (
        "import os, signal\n"
        "one, endless = (np.zeros((n, 1, 1, 16), np.int8) for n in (1, LONGEST_BATCH))\n"
    )
    return lambda source: run_python(prelude + textwrap.dedent(source))


@pytest.mark.any_results
def test_ctrl_c_ends_each_kind_of_wait_and_the_package_still_works(run):
    done = run("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        waits = {
            "run": lambda: package.run(endless),
            "map": lambda: list(package.map([endless] * 9)),
            "result": lambda: package.submit(endless, timeout=0.5).result(),
        }
        for name, wait in waits.items():
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                wait()
            except KeyboardInterrupt:
                print(name, package.run(one, timeout=PATIENCE)[0].shape[-1])
    """)
    assert done.stdout.split() == ["run", "16", "map", "16", "result", "16"]


@pytest.mark.any_results
def test_a_signal_handler_may_close_the_device_during_a_run(run):
    done = run("""
        def stop(*_):
            device.close(cancel=True)
            raise SystemExit(0)

        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            package.run(endless, timeout=2)
        finally:
            print(device.is_open)
    """)
    assert (done.stdout, done.stderr) == ("False\n", "")


@pytest.mark.any_results
def test_exit_with_work_queued_cancels_it_quietly(run):
    done = run("""
        for _ in range(50):
            package.submit(endless).add_done_callback(lambda request: print(request.cancelled()))
    """)
    assert (done.stdout.split(), done.stderr) == (["True"] * 50, "")


@pytest.mark.any_results
def test_after_a_fork_inherited_handles_raise_and_the_cpu_opens_again(run, tmp_path):
    done = run(f"""
        import sys
        pending = package.submit(endless, timeout=0.3)
        if os.fork() == 0:
            for use in (lambda: package.run(one), lambda: device.stats, pending.result):
                try:
                    use()
                except elkhorn.ClosedError as error:
                    print("fork" in str(error))
            device.close()
            del package, device, pending
            fresh = elkhorn.open("cpu").load({str(tmp_path / "twin.tflite")!r})
            print(fresh.submit(one).result(PATIENCE)[0].shape[-1])
            sys.exit(0)
        print(os.wait()[1], package.run(one, timeout=PATIENCE)[0].shape[-1])
    """)
    assert done.stdout.split() == ["True", "True", "True", "16", "0", "16"]
