"""examples/archive.py and the manual's recipe, on a real Ray cluster that loses a node."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from archives import pictures
from archives.cluster import listening_addresses, run_isolated, two_workers
from support.data import ROOT
from support.dwn1_writer import compile_twin
from support.vision_models import brightest_channel

pytest.importorskip("ray")
pq = pytest.importorskip("pyarrow.parquet")

SECONDS = 150
ODD_NAMES = ["_a/_b.png", ".hidden/.c.PNG", os.fsdecode(b"caf\xe9.jpg"), "caf\\xe9.jpg", "café.jpg"]


def furnish():
    """Returns the pictures' names, by number."""
    names = [f"site {n % 4}/DCIM/{n % 3}/IMG_{n:04}.JPG" for n in range(120)] + ODD_NAMES
    for number, name in enumerate(names):
        pictures.save(Path("traps", name), number)
    Path("traps/notes.txt").write_text("not a picture")
    # The nodes run in another folder, so these names mean nothing to them.
    for place in map(Path, ("driver", "twins")):
        place.mkdir()
        (place / "m.tflite").write_bytes(brightest_channel())
        (place / "m_edgetpu.tflite").write_bytes(compile_twin(brightest_channel()))
    Path("driver/labels.txt").write_text("\n".join(pictures.COLOURS))
    return names


def start(model, *options):
    command = [ROOT / "examples/archive.py", model, "../traps", "../found", "--labels=labels.txt"]
    return subprocess.Popen(
        [sys.executable, *command, "--block=8", *options],
        cwd="driver",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def finish(program, status=0):
    printed, _ = program.communicate(timeout=SECONDS)
    assert program.returncode == status, printed
    return printed


@contextmanager
def holding_up(path):
    """Whoever opens `path` waits, on a lease. Yields a function that waits for that one's pid."""
    signal.signal(signal.SIGIO, signal.SIG_IGN)

    def reader(program):
        deadline = time.monotonic() + SECONDS
        while not (found := re.search(r"BREAKER +READ +(\d+)", Path("/proc/locks").read_text())):
            assert program.poll() is None, program.stdout.read()
            assert time.monotonic() < deadline, f"nothing opened {path}"
            time.sleep(0.05)
        return int(found[1])

    with open(path) as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield reader


def check_rows(names, errors=()):
    rows = pq.read_table("found").to_pylist()
    assert sorted(map(pictures.path_of, rows)) == sorted([*names, *errors])
    for row in rows:
        if (path := pictures.path_of(row)) in errors:
            assert errors[path] in row["error"], row
            assert (row["width"], row["height"], row["findings"]) == (None, None, None)
        else:
            pictures.check(row, names.index(path))


def lose_a_node():
    names = furnish()
    errors = pictures.write_unreadable(Path("traps"))
    for name in ("private.png", "locked/a.png"):
        pictures.save(Path("traps", name), 0)
    for name in ("private.png", "locked"):
        Path("traps", name).chmod(0)
        errors[name] = "Permission denied"

    with two_workers() as workers:
        with holding_up(Path("traps", names[61])) as reader:
            program = start("m_edgetpu.tflite", "--corals=2", "--device=sim")
            actor = reader(program)
            assert listening_addresses() == {"127.0.0.1"}
            workers.kill_node_of(actor)
        assert "134 new rows, 9 with an error; 0 from before" in finish(program)
        check_rows(names, errors)

        assert "0 new rows" in finish(start("m_edgetpu.tflite", "--corals=1"))
        assert "choose a new output" in finish(start("m.tflite", "--cpu-shares=1"), 1)
        check_rows(names, errors)
    Path("traps/locked").chmod(0o700)


def test_every_picture_has_one_row_though_a_node_dies_while_reading_it(tmp_path):
    run_isolated(lose_a_node, tmp_path, ELKHORN_TWINS=str(tmp_path / "twins"))


def fail_and_resume():
    names = furnish()
    with two_workers():
        refusal = finish(start("m.tflite", "--cpu-shares=3"), 1)
        assert "room for 2 of the 3 actors" in refusal
        with holding_up(Path("traps", names[61])) as reader:
            program = start("m.tflite", "--cpu-shares=1")
            reader(program)
            assert "another run is writing" in finish(start("m.tflite", "--cpu-shares=1"), 1)
            os.rename("traps", "unmounted")
        assert "every machine needs the pictures" in finish(program, 1)
        kept = pq.read_table("found")
        assert 0 < len(kept) == kept["error"].null_count < len(names)

        os.rename("unmounted", "traps")
        assert f"{len(kept)} from before" in finish(start("m.tflite", "--cpu-shares=2"))
        check_rows(names)


@pytest.mark.slow
def test_a_job_that_fails_keeps_its_rows_and_a_rerun_adds_the_rest(tmp_path):
    run_isolated(fail_and_resume, tmp_path)


def follow_the_recipe():
    import ray

    names = furnish()
    page = (ROOT / "docs/archives.md").read_text()
    [recipe] = re.findall(r"```text\n(import ray\n.*?)```", page, re.DOTALL)
    recipe = recipe.replace("/mnt/traps", os.path.abspath("traps/site 1"))
    recipe = recipe.replace("/mnt/found", os.path.abspath("found"))
    with two_workers():
        os.chdir("driver")
        os.rename("m_edgetpu.tflite", "ssd_edgetpu.tflite")
        os.rename("labels.txt", "coco.txt")
        exec(recipe, {})
        ray.shutdown()
    rows = pq.read_table("../found").to_pylist()
    numbers = [names.index(row["path"].partition("/traps/")[2]) for row in rows]
    assert sorted(numbers) == list(range(1, 120, 4))
    for row, number in zip(rows, numbers, strict=True):
        pictures.check(row, number)


@pytest.mark.slow
def test_the_manuals_recipe_works_with_rays_own_reader_and_writer(tmp_path):
    twins = str(tmp_path / "twins")
    run_isolated(follow_the_recipe, tmp_path, ELKHORN_TWINS=twins, ELKHORN_DEVICE="sim")
