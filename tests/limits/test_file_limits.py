"""Labels, pictures and test vectors past a limit are refused, under caps on memory and time."""

import io
import struct
import warnings
import zipfile

import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn import InvalidArgumentError, vision
from elkhorn.testing import Vectors
from support.caps import MIB
from support.vision_models import answering, flat

SCORES = [[0.1, 0.7, 0.2]]
LABELS = "ant\nbee\ncat\n"


def best_label(model, picture=None, labels=None):
    package = elkhorn.open("cpu", threads=1).load(model)
    with warnings.catch_warnings(action="error"):
        return vision.classify(package, picture or flat((0, 0, 0)), labels=labels)[0].label


def test_a_large_label_file_is_refused(capped, file_of):
    with pytest.raises(OSError, match="16777217 bytes, and the limit is 16777216"):
        capped(best_label, answering(SCORES), None, file_of(16 * MIB + 1))


@pytest.mark.parametrize(("start", "limit"), [("ant", 16 * MIB), ("{", MIB)])
def test_a_large_file_inside_a_model_is_a_warning(capped, start, limit):
    model = answering(SCORES, files={"labels.txt": start.ljust(limit + 1)})
    with pytest.raises(vision.LabelWarning, match=f"more than {limit} bytes"):
        capped(best_label, model)


@pytest.mark.parametrize(("before", "label"), [(15, "bee"), (16, "class 1")])
def test_only_the_first_text_files_are_searched(capped, before, label):
    files = {f"notice{number}.txt": "" for number in range(before)} | {"labels.txt": LABELS}
    assert capped(best_label, answering(SCORES, files=files)) == label


@pytest.mark.parametrize(("filler", "label"), [(16 * MIB - 1024, "bee"), (16 * MIB, "class 1")])
def test_a_model_with_a_large_archive_loads_without_it(capped, filler, label):
    model = io.BytesIO(answering(SCORES, files={"labels.txt": LABELS}))
    with zipfile.ZipFile(model, "a") as archive:
        archive.writestr("filler", bytes(filler))
    assert capped(best_label, model.getvalue()) == label


@pytest.mark.parametrize(
    ("start", "repeated", "count", "complaint"),
    [
        ("names: ", "[", 100_000, "nested more than 32 deep|nesting depth"),
        ('{"names": ', "[", 100_000, "nested more than 32 deep|nesting depth"),
        ("item { ", "a { ", 100_000, "nested too deeply"),
        (f"a: &a {'x' * 10_000}\nnames:\n", "- *a\n", 100_000, "over 16777216 characters"),
        ("names:\n", "- a\n", MIB // 2, "the limit for YAML, JSON and label maps is 2097152"),
        ("", "a\n", 1_000_001, "more than 1000000 lines"),
    ],
    ids=["YAML", "JSON", "label map", "aliases", "size", "lines"],
)
def test_label_files_are_bounded(capped, tmp_path, start, repeated, count, complaint):
    (tmp_path / "labels").write_text(start + repeated * count)
    with pytest.raises(InvalidArgumentError, match=complaint):
        capped(best_label, answering(SCORES), None, tmp_path / "labels")


def test_a_large_picture_takes_little_more_memory_than_its_pixels(capped, tmp_path):
    Image.new("RGBA", (5000, 5000)).save(tmp_path / "large.png", compress_level=1)
    assert capped(best_label, answering(SCORES), tmp_path / "large.png") == "class 1"


def test_a_picture_too_large_for_memory_is_an_error_of_its_own(capped):
    with pytest.raises(elkhorn.Error, match="the data is too large for the memory") as raised:
        capped(best_label, answering(SCORES), b"P6 9400 9400 255 ", memory=32 * MIB)
    assert isinstance(raised.value, MemoryError)


def test_a_huge_picture_file_is_refused(capped, file_of):
    with pytest.raises(OSError, match="2147483648 bytes, and the limit is 2147483647"):
        capped(best_label, answering(SCORES), file_of(2**31))


def test_a_picture_of_too_many_pixels_is_refused(capped):
    with pytest.raises(InvalidArgumentError, match="exceeds limit of 178956970 pixels"):
        capped(best_label, answering(SCORES), b"P6 13378 13378 255 ")


def load_vectors(path):
    Vectors.load(path)


def test_a_huge_file_of_vectors_is_refused(capped, file_of):
    with pytest.raises(OSError, match="4294967297 bytes, and the limit is 4294967296"):
        capped(load_vectors, file_of(2**32 + 1))


def test_vectors_that_unpack_to_too_much_are_refused(capped, tmp_path):
    path = tmp_path / "vectors.npz"
    np.savez_compressed(path, a=0, b=0)
    # In the zip directory, an entry's unpacked size lies 20 bytes after its signature.
    start, *entries = path.read_bytes().split(b"PK\1\2")
    grown = [entry[:20] + struct.pack("<I", 2**31 + 1) + entry[24:] for entry in entries]
    path.write_bytes(b"PK\1\2".join([start, *grown]))
    with pytest.raises(InvalidArgumentError, match="unpacks to more than 4294967296 bytes"):
        capped(load_vectors, path)
