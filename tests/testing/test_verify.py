"""elkhorn.testing finds what a device gets wrong, and says where."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn.testing import Mismatch, Vectors, verify
from support import open_models
from support.dwn1_writer import compile_twin
from support.small_models import extremes, image, rectified, rectifier
from support.waiting import run_python

HERE = Path(__file__).parent


@pytest.fixture
def package():
    return elkhorn.load(rectifier(), "cpu")


@pytest.fixture
def vectors(package):
    return Vectors.record(package, [image(items=4), image(9)])


def test_recording_keeps_each_item_with_its_outputs(vectors):
    pixels = np.concatenate([image(items=4), image(9)])[:, None]
    assert len(vectors) == 5
    assert_array_equal(vectors.inputs["image"], pixels, strict=True)
    assert_array_equal(vectors.outputs["positive"], rectified(pixels), strict=True)


def test_a_corrupted_byte_is_located_and_the_outputs_are_dumped(elkhorn_sim, vectors, tmp_path):
    package = elkhorn_sim.load(compile_twin(rectifier()), twin=rectifier())
    elkhorn_sim.inject("corrupt", after=3, offset=17)
    report = verify(package, vectors, batch=2, dump=tmp_path / "actual.npz")
    assert not report
    assert report.mismatches == (Mismatch("different", "positive", 3, 17, 1),)
    assert "4 of 5 items match" in str(report)
    difference = Vectors.load(report.dump).outputs[0] ^ vectors.outputs[0]
    assert (np.flatnonzero(difference).tolist(), difference.max()) == ([3 * 24 + 17], 255)


def test_bytes_in_another_order_get_a_hint(package, vectors):
    vectors.outputs[0][2] = vectors.outputs[0][2][..., ::-1].copy()
    [mismatch] = verify(package, vectors).mismatches
    assert (mismatch.kind, mismatch.item) == ("permuted", 2)
    assert "layout" in str(mismatch)


def test_a_stated_tolerance_excuses_that_much_and_no_more(package, vectors):
    vectors.outputs[0][1, 0, 0, 0, 0] -= 3
    assert verify(package, vectors, tolerance=3)
    assert not verify(package, vectors, tolerance=2)


@pytest.mark.parametrize(("how", "found"), [("overrun", "overrun 24 3"), ("skip", "unwritten 4 6")])
def test_a_backend_that_overruns_or_skips_bytes_is_caught(vectors, tmp_path, how, found):
    home, backend = Path(elkhorn.__file__).parent, tmp_path / "backend.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{home}/include", f"-L{home}/lib", "-lelkhorn"]
    subprocess.run(["cc", HERE / "misbehaving_backend.c", *flags, "-o", backend], check=True)
    vectors.save(tmp_path / "v.npz")
    (tmp_path / "m.tflite").write_bytes(rectifier())
    source = """
        import elkhorn.testing
        for found in elkhorn.testing.verify(elkhorn.load("m.tflite", "cpu"), "v.npz").mismatches:
            print(found.kind, found.offset, found.count)
    """
    preload = {"LD_PRELOAD": f"{backend} {home}/lib/libelkhorn.so", "MISBEHAVE": how}
    done = run_python(source, cwd=tmp_path, env=os.environ | preload)
    assert done.stdout.splitlines() == [found] * 5


def test_vectors_of_another_model_are_refused(vectors):
    with pytest.raises(elkhorn.InvalidArgumentError, match="the vectors' inputs are"):
        verify(elkhorn.load(extremes(), "cpu"), vectors)


def test_the_stored_file_of_version_1_opens_whole(package):
    stored = Vectors.load(HERE / "fixtures" / "vectors-1.npz")
    assert (stored.inputs.names, stored.outputs.names) == (("image",), ("positive",))
    assert_array_equal(stored.inputs[0], (np.arange(48) * 5).reshape(2, 1, 2, 4, 3))
    assert verify(package, stored)


def test_the_stored_file_of_version_2_opens_whole():
    stored = Vectors.load(HERE / "fixtures" / "vectors-2.npz")
    assert (stored.inputs.names, stored.outputs.names) == (("x",), ("doubled",))
    assert [item.tolist() for item in stored.inputs[0]] == [[[0, 1, 2]], [[0]]]
    assert verify(elkhorn.load(open_models.doubler(), "cpu"), stored)


def test_a_damaged_foreign_or_newer_file_says_so(vectors, tmp_path):
    path = tmp_path / "v.npz"
    vectors.save(path)
    whole = path.read_bytes()
    np.savez(path, x=image())
    for content in (b"", whole[:-30], whole[:200] + whole[230:], path.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(elkhorn.InvalidArgumentError, match="not a whole file of test vectors"):
            Vectors.load(path)
    np.savez(path, elkhorn_vectors_version=4)
    with pytest.raises(elkhorn.UnsupportedError, match="version 4"):
        Vectors.load(path)


def ramps(*widths):
    return [np.arange(width, dtype=np.float32)[None] for width in widths]


@pytest.mark.parametrize(("widths", "version"), [((6, 6), 1), ((6, 0, 2), 2)])
def test_only_items_of_several_shapes_need_version_2(tmp_path, widths, version):
    package = elkhorn.load(open_models.doubler(), "cpu")
    Vectors.record(package, ramps(*widths)).save(tmp_path / "v.npz")
    assert np.load(tmp_path / "v.npz")["elkhorn_vectors_version"] == version
    stored = Vectors.load(tmp_path / "v.npz")
    for x, given, result in zip(ramps(*widths), stored.inputs[0], stored.outputs[0], strict=True):
        assert_array_equal(given, x, strict=True)
        assert_array_equal(result, 2 * x, strict=True)
    stored.outputs[0][0][0, 5] = 0
    assert verify(package, stored).mismatches == (Mismatch("different", "doubled", 0, 5, 1),)
    with pytest.raises(elkhorn.InvalidArgumentError, match="leave out batch="):
        verify(package, stored, batch=2)


def test_a_result_of_another_shape_is_a_mismatch_and_is_dumped(tmp_path):
    expected = [np.arange(n, dtype=np.int32) for n in (2, 4)]
    vectors = Vectors({"n": np.array([[2], [3]], np.int32)}, {"numbers": expected})
    report = verify(elkhorn.load(open_models.counter(), "cpu"), vectors, dump=tmp_path / "d.npz")
    assert report.mismatches == (Mismatch("reshaped", "numbers", 1, 0, 3),)
    assert Vectors.load(report.dump).outputs[0][1].tolist() == [0, 1, 2]
