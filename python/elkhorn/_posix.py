"""The calls that only POSIX systems have. The rest of the package uses portable Python."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import mmap


def call_in_forked_child(function: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=function)


def replace_process(program: str | os.PathLike[str], arguments: Sequence[str]) -> NoReturn:
    os.execv(program, [program, *arguments])


def restore_ignored_signals() -> None:
    """Python ignores these as it starts, and a program that replaced it would inherit that."""
    import signal

    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def prepare_to_serve() -> None:
    """Allows all the open files that the process may have, and suits glibc's heap to pictures."""
    import ctypes
    import resource

    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        # Faulting in fresh memory for each picture costs more than decoding it.
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 64 << 20)
        # With a heap for each thread, each would keep the memory of its largest picture.
        mallopt(arena_max, 1)


def is_descriptor_folder(folder: bytes) -> bool:
    """Whether the names in this resolved path stand for open files, as /dev/stdout does."""
    return folder.startswith(b"/proc/") or folder == b"/dev/fd"


def copy_owner_and_mode(source: os.stat_result, descriptor: int) -> None:
    """As far as possible: only root may give a file away, and some file systems have neither."""
    for owner in (source.st_uid, -1), (-1, source.st_gid):
        with suppress(OSError):
            os.fchown(descriptor, *owner)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(source.st_mode))


def device_number(node: str) -> str:
    """A device node's major and minor numbers, as sysfs writes them."""
    number = os.stat(node).st_rdev
    return f"{os.major(number)}:{os.minor(number)}"


def map_read_only(descriptor: int, size: int) -> "mmap.mmap":
    import mmap

    return mmap.mmap(descriptor, size, prot=mmap.PROT_READ)


@contextmanager
def file_lock(path: os.PathLike[str]) -> Iterator[None]:
    """Waits for an exclusive lock on the file, which it creates if need be."""
    import fcntl

    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may still have the file open
