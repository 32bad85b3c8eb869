"""clang-tidy, as this project configures it, rejects each kind of misused lock.

The annotations expand to nothing on a compiler that cannot check them, so a clean `make lint`
proves nothing without this. It runs before the package is installed, so it imports none of it.
"""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CLANG_TIDY = Path(sys.executable).with_name("clang-tidy")  # the system's may be too old

pytestmark = pytest.mark.skipif(not CLANG_TIDY.exists(), reason="`make lint` installs clang-tidy")

PROGRAM = """
#include "base/list.h"
#include "base/os/thread.h"

typedef struct engine {
    elk_mutex lock;
    elk_mutex inner ELK_ACQUIRED_AFTER(lock);
    int count ELK_GUARDED_BY(lock);
    elk_link queue ELK_GUARDED_BY(lock);
} engine;

typedef struct device {
    engine *engine;
    bool open ELK_GUARDED_BY(engine->lock);
} device;

void needs_lock(engine *e) ELK_REQUIRES(e->lock);
void takes_lock(engine *e) ELK_EXCLUDES(e->lock);

#define LOCK(name) elk_mutex_lock(&e->name)
#define UNLOCK(name) elk_mutex_unlock(&e->name)

void use(device *d)
{
    engine *e = d->engine;
    BODY
}
"""

MISUSES = {
    "e->count++;": "writing variable 'count' requires holding",
    "elk_list_init(&e->queue);": "pointer to variable 'queue' requires holding",
    "d->open = e;": "writing variable 'open' requires holding",
    "needs_lock(e);": "calling function 'needs_lock' requires holding",
    "LOCK(lock); takes_lock(e); UNLOCK(lock);": "cannot call function 'takes_lock'",
    "LOCK(lock);": "still held at the end",
    "UNLOCK(lock);": "that was not held",
    "LOCK(inner); LOCK(lock); UNLOCK(lock); UNLOCK(inner);": "must be acquired before",
    "elk_mutex_lock_until(&e->lock, 0); e->count++;": "writing variable 'count' requires holding",
}


def tidy(body, folder):
    source = folder / "locks.c"
    source.write_text(PROGRAM.replace("BODY", body))
    flags = ["-std=c11", "-D_GNU_SOURCE", f"-I{ROOT}/csrc", f"-I{ROOT}/csrc/include"]
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT}/.clang-tidy", source, "--", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_correct_locking_passes(tmp_path):
    body = """
        LOCK(lock); LOCK(inner);
        e->count++; elk_list_init(&e->queue); d->open = true; needs_lock(e);
        UNLOCK(inner); UNLOCK(lock);
        takes_lock(e);
    """
    done = tidy(body, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("body", MISUSES)
def test_a_misused_lock_is_an_error(body, tmp_path):
    done = tidy(body, tmp_path)
    assert done.returncode != 0 and MISUSES[body] in done.stdout, done.stdout + done.stderr
