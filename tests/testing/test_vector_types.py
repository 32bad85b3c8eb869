"""Test vectors of strings and of the rarer numeric types."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from elkhorn.testing import Mismatch, Vectors, verify
from support.tflite_writer import Model
from support.typed_models import NUMBERS, SMALL_FLOATS, echo, sample, strings


@pytest.mark.parametrize("widths", [(4, 4), (4, 0, 2)])
@pytest.mark.parametrize("dtype", [*NUMBERS, "string"])
def test_every_type_is_stored_without_pickle_and_replayed(tmp_path, dtype, widths):
    package = elkhorn.load(echo(dtype), "cpu")
    frames = [sample(dtype)[:, :width] for width in widths]
    Vectors.record(package, frames).save(tmp_path / "v.npz")
    version = dict(np.load(tmp_path / "v.npz", allow_pickle=False))["elkhorn_vectors_version"]
    assert (version == 3) == (dtype in [*SMALL_FLOATS, "string"])
    stored = Vectors.load(tmp_path / "v.npz")
    for x, result in zip(frames, stored.outputs[0], strict=True):
        assert_array_equal(result, x, strict=True)
    assert verify(package, stored, batch=2 if len(set(widths)) == 1 else 1)

    stored.outputs[0][0][0, 0] = stored.outputs[0][0][0, 1]
    report = verify(package, stored, dump=tmp_path / "dump.npz")
    assert report.mismatches == (Mismatch("different", "y", 0, 0, 1),)
    assert verify(package, report.dump)


def test_the_tolerance_covers_the_imaginary_part():
    package, x = elkhorn.load(echo("complex64"), "cpu"), sample("complex64")[None]
    vectors = Vectors(x, x + np.complex64(0.5j))
    assert verify(package, vectors, tolerance=0.6) and not verify(package, vectors, tolerance=0.4)


def test_items_that_are_single_strings_keep_their_trailing_zeros():
    model = Model()
    package = elkhorn.load(model.build([model.input((), "string")]), "cpu")
    report = verify(package, Vectors({"t0": [b"a\0", "b"]}, {"t0": np.array([b"a", b"b"])}))
    assert report.mismatches == (Mismatch("different", "t0", 0, 0, 1),)


FIXTURE = Path(__file__).with_name("fixtures") / "vectors-3.npz"


def test_the_stored_file_of_version_3_opens_whole():
    stored = Vectors.load(FIXTURE)
    assert [item.tolist() for item in stored.inputs["words"]] == [[b"a\0", b""], [b"\xff"]]
    assert_array_equal(stored.outputs["scores"], np.array([[0.5], [-3]], "bfloat16"), strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        {"input_0_lengths": [2, 0, 2]},
        {"input_0_lengths": [3, -3, 3]},
        {"input_0_lengths": [0.5, 0.5, 2]},
        {"output_0_dtype": "string"},
        {"output_0_dtype": "nonsense"},
    ],
)
def test_damaged_lengths_and_types_are_refused(tmp_path, damage):
    np.savez(tmp_path / "v.npz", **{**np.load(FIXTURE), **damage})
    with pytest.raises(elkhorn.InvalidArgumentError, match="not a whole file of test vectors"):
        Vectors.load(tmp_path / "v.npz")


def test_other_objects_are_refused():
    with pytest.raises(elkhorn.InvalidArgumentError, match="None is neither bytes nor str"):
        Vectors(strings([[None]]), np.ones((1, 1)))
