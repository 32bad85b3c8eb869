"""Whatever writes a file keeps the old one whole, and replaces only what it was asked to."""

import errno
import os
import resource
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import elkhorn
from elkhorn import vision
from elkhorn.cli import main
from elkhorn.testing import Vectors, verify
from support.small_models import image, rectifier
from support.vision_models import brightest_channel, flat


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def files_of_at_most(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def wrong_vectors(seed=0):
    vectors = Vectors.record(elkhorn.load(rectifier(), "cpu"), [image(seed)])
    vectors.outputs[0].flat[0] ^= 1
    return vectors


def dump(vectors, path):
    return verify(elkhorn.load(rectifier(), "cpu"), vectors, dump=path).dump


@pytest.fixture(params=["vectors", "picture"])
def save(request):
    if request.param == "vectors":
        return wrong_vectors().save
    return vision.classify(brightest_channel(), flat((9, 0, 0), 30, 30), device="cpu").save


@pytest.fixture
def old():
    Path("old.png").write_bytes(b"old")
    return Path("old.png")


def refuse_renaming(monkeypatch):
    """As Linux does for a file that is a mount point."""

    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(os, "replace", busy)


@pytest.mark.parametrize("name", ["old.png", "new.png"])
def test_a_failed_save_changes_nothing(save, old, name):
    with pytest.raises(elkhorn.Error, match=f"{name}': File too large"), files_of_at_most(20):
        save(name)
    assert (os.listdir(), old.read_bytes()) == (["old.png"], b"old")


def test_saving_follows_a_link_and_keeps_the_permissions(save, old):
    old.chmod(0o640)
    os.symlink(old, "link.png")
    save("link.png")
    save("new.png")
    assert old.read_bytes() == Path("new.png").read_bytes()
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    Path("touched").touch()
    assert os.stat("new.png").st_mode == os.stat("touched").st_mode


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_file_that_cannot_be_renamed_over_is_still_saved(save, old, monkeypatch, size):
    save("new.png")
    old.write_bytes(bytes(size))
    refuse_renaming(monkeypatch)
    save(old)
    assert old.read_bytes() == Path("new.png").read_bytes()
    assert sorted(os.listdir()) == ["new.png", "old.png"]


def test_saving_into_a_pipe(save):
    os.mkfifo("pipe.png")
    save("file.png")
    with ThreadPoolExecutor() as executor:
        received = executor.submit(Path("pipe.png").read_bytes)
        save("pipe.png")
    assert received.result() == Path("file.png").read_bytes()


def test_standard_output_keeps_what_it_already_holds(old):
    source = "import elkhorn; elkhorn.write_trace([], '/dev/stdout')"
    with old.open("ab") as log:
        subprocess.run([sys.executable, "-c", source], stdout=log, check=True, timeout=60)
    assert old.read_bytes().startswith(b'old{"traceEvents"')


def test_a_trace_replaces_only_a_trace_or_an_empty_file(old):
    package = elkhorn.load(rectifier(), "cpu")
    request = package.submit(image())
    request.result()
    Path("trace").touch()
    for requests in [], [request] * 9, []:
        elkhorn.write_trace(requests, "trace")
        assert ("queued" in Path("trace").read_text()) == bool(requests)
    with pytest.raises(elkhorn.Error, match="is not a trace"):
        elkhorn.write_trace([], old)
    assert old.read_bytes() == b"old"


def test_a_dump_replaces_only_an_earlier_dump():
    for seed in 1, 2:
        assert dump(wrong_vectors(seed), "actual.npz") == Path("actual.npz")
        assert (Vectors.load("actual.npz").inputs[0] == image(seed)).all()
    wrong_vectors().save("mine.npz")
    mine = Path("mine.npz").read_bytes()
    for vectors in "mine.npz", wrong_vectors():
        assert dump(vectors, "mine.npz") == Path("mine-2.npz")
    assert Path("mine.npz").read_bytes() == mine


def test_a_report_replaces_only_an_earlier_report_unless_told_to(old, capsys):
    command = ["selftest", "--device", "sim", "--output", str(old)]
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert old.read_bytes() == b"old"
    assert main([*command, "--overwrite"]) == 0
    assert main(command) == 0
    assert old.read_text().count("Result: passed") == 1
