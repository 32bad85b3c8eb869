"""Caps on a process's memory and processor time, and a process that calls functions under them."""

import contextlib
import functools
import mmap
import multiprocessing
import os
import resource
import runpy
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

MIB = 2**20
MEMORY = 256 * MIB
SECONDS = 5


@contextlib.contextmanager
def caps(pid, memory=MEMORY, seconds=SECONDS, only_writable=False):
    """The process may add this much to its address space and its time. Beyond the time, it dies.

    `only_writable` suits a process with many threads, whose heaps reserve far more than they use.
    """
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks, mapped_bytes = (int(fields[i]) for i in (11, 12, 20))
    used_seconds = (user_ticks + system_ticks) // os.sysconf("SC_CLK_TCK") + 1
    if only_writable:
        mapped_bytes = int(Path(f"/proc/{pid}/statm").read_text().split()[5]) * mmap.PAGESIZE
    wanted = {
        resource.RLIMIT_DATA if only_writable else resource.RLIMIT_AS: mapped_bytes + memory,
        resource.RLIMIT_CPU: used_seconds + seconds,
    }
    with contextlib.ExitStack() as stack:
        for kind, cap in wanted.items():
            before = resource.prlimit(pid, kind)
            resource.prlimit(pid, kind, (cap, before[1]))
            stack.callback(resource.prlimit, pid, kind, before)
        yield


_names_in = functools.cache(runpy.run_path)


def _call(path, name, arguments, allowance):
    function = _names_in(path)[name]
    with caps(os.getpid(), **allowance):
        return function(*arguments)


class CappedProcess(contextlib.ExitStack):
    """One process serves many calls, and is replaced if it dies."""

    _worker = None

    def call(self, function, *arguments, **allowance):
        """Returns or raises what `function` does, which is at the top level of a test file."""
        self._worker = self._worker or self.enter_context(
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        )
        place = function.__code__.co_filename, function.__name__
        try:
            return self._worker.submit(_call, *place, arguments, allowance).result()
        except BrokenProcessPool:
            self._worker = None
            raise
