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
        # Imports come first: CPython dies at exit if Ctrl-C ever hit the making of a dataclass.
        list(package.map([one])), package.submit(one).result()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        waits = {
            "run": lambda: package.run(endless),
            "map": lambda: list(package.map([endless] * 9)),
            "result": lambda: package.submit(endless, timeout=0.5).result(),
            "run_all": lambda: device.run_all([(package, endless)] * 99),
        }
        for name, wait in waits.items():
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                wait()
            except KeyboardInterrupt:
                print(name, package.run(one, timeout=PATIENCE)[0].shape[-1])
    """)
    assert done.stdout.split() == ["run", "16", "map", "16", "result", "16", "run_all", "16"]


@pytest.mark.any_results
def test_ctrl_c_ends_a_close_and_gives_up_the_work_that_it_waited_for(run):
    done = run("""
        requests = [package.submit(endless, copy=False) for _ in range(200)]
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            device.close()
        except KeyboardInterrupt:
            print(device.is_open, all(r.done() for r in requests), requests[-1].cancelled())
    """)
    assert done.stdout.split() == ["False", "True", "True"]


@pytest.mark.any_results
def test_a_signal_handler_that_interrupts_a_run_cannot_wait_for_another(run):
    done = run("""
        signal.signal(signal.SIGALRM, lambda *_: package.run(one))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
            package.run(endless)
        except elkhorn.InvalidArgumentError as error:
            signal.setitimer(signal.ITIMER_REAL, 0)
            print(error)
    """)
    assert "a signal handler cannot wait" in done.stdout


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
def test_exit_quietly_ends_the_runs_of_daemon_threads(run):
    done = run("""
        import threading, time

        def work():
            while True:
                package.run(endless)

        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        while device.stats.queued + device.stats.active < 4:
            time.sleep(0.001)
    """)
    assert done.stderr == ""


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
