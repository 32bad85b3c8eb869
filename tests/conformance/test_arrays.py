"""What goes into a request and what comes out."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import elkhorn
from support.small_models import IMAGE_SHAPE, extremes, image, rectified


@pytest.mark.any_results
def test_tensors_are_described_by_index_and_by_name(pair, package):
    assert [(t.name, t.index) for t in pair.inputs] == [("a", 0), ("b", 1)]
    assert pair.outputs["smaller"] is pair.outputs[1]
    tensor = package.inputs["image"]
    assert (tensor.shape, tensor.dtype) == (IMAGE_SHAPE, np.uint8)
    assert (tensor.scale, tensor.zero_point, tensor.size, tensor.nbytes) == (0.5, 128, 24, 24)
    assert tensor.padded_nbytes >= tensor.nbytes
    with pytest.raises(KeyError, match="larger"):
        pair.outputs["largest"]


def test_inputs_come_as_a_list_or_a_dict_and_outputs_as_a_named_tuple(pair):
    a, b = image(1), image(2)
    for inputs in ([a, b], (a, b), {"b": b, "a": a}):
        outputs = pair.run(inputs)
        assert isinstance(outputs, tuple)
        assert_array_equal(outputs[0], np.maximum(a, b), strict=True)
        assert_array_equal(outputs["smaller"], np.minimum(a, b), strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(outputs))["larger"], outputs[0])


def test_a_list_is_never_a_batch(package):
    with pytest.raises(elkhorn.InvalidArgumentError, match="one array for each input"):
        package.run([image(1), image(2)])


def test_wrong_names_are_listed_beside_the_right_ones(pair):
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"\['a', 'b'\], got \['a', 'c'\]"):
        pair.run({"a": image(), "c": image()})


def test_a_leading_one_may_be_left_out_and_outputs_keep_theirs(package):
    assert_array_equal(package.run(image()[0])[0], rectified(image()), strict=True)


def test_a_batch_gives_its_items_results_end_to_end(pair):
    a, b = image(1, items=7), image(2, items=7)
    assert_array_equal(pair.run([a, b])[0], np.maximum(a, b), strict=True)
    with pytest.raises(elkhorn.InvalidArgumentError, match="7 in 'a', 3 in 'b'"):
        pair.run([a, b[:3]])


@pytest.mark.parametrize("items", [0, 65537])
def test_an_empty_or_oversized_batch_is_refused(package, items):
    with pytest.raises(elkhorn.InvalidArgumentError, match=f"1 to 65536 items, got {items}"):
        package.run(image(items=items))


def test_a_model_that_does_not_lead_with_one_takes_no_batch(target, device):
    package = target.load(device, extremes((2, 8)))
    with pytest.raises(elkhorn.InvalidArgumentError, match=r"wants uint8 \(2, 8\)"):
        package.run([np.zeros((4, 8), np.uint8)] * 2)


def test_strided_and_read_only_inputs_work_and_are_never_modified(package):
    pixels = image()
    strided = np.repeat(pixels, 2, axis=2)[:, :, ::2]
    frozen = np.frombuffer(pixels.tobytes(), np.uint8).reshape(IMAGE_SHAPE)
    for array in (strided, frozen, np.asfortranarray(pixels), pixels.copy()):
        assert_array_equal(package.run(array)[0], rectified(pixels))
        assert_array_equal(array, pixels)


def test_a_wrong_type_or_shape_names_the_tensor_what_it_wants_and_what_it_got(package):
    with pytest.raises(ValueError) as caught:
        package.run(np.zeros((2, 4, 3), np.float32))
    assert str(caught.value) == (
        "input 'image' wants uint8 (1, 2, 4, 3), got float32 (2, 4, 3).\n"
        "Pass quantize=True to convert real values with scale 0.5 and zero point 128."
    )
    with pytest.raises(elkhorn.InvalidArgumentError, match='layout="nchw"'):
        package.run(np.zeros((1, 3, 2, 4), np.uint8))
    for wrong in (image().view(np.int8), image().ravel(), None, "cat.jpg"):
        with pytest.raises(elkhorn.InvalidArgumentError, match="input 'image' wants"):
            package.run(wrong)


def test_quantizing_rounds_halves_away_from_zero_and_saturates(package):
    real = np.resize([0.24, 0.25, 1.25, 63.5, 64, 80], IMAGE_SHAPE)
    wanted = np.resize([128, 129, 131, 255, 255, 255], IMAGE_SHAPE)
    assert_array_equal(package.run(real, quantize=True)[0], wanted)
    with pytest.raises(elkhorn.InvalidArgumentError, match="NaN"):
        package.run(real * np.nan, quantize=True)


def test_dequantizing_gives_real_values(package):
    wanted = (rectified(image()).astype(np.float32) - 128) / 2
    assert_array_equal(package.run(image(), dequantize=True)[0], wanted, strict=True)


def test_nchw_applies_to_inputs_and_outputs_of_rank_four(package):
    planes = image(items=2).transpose(0, 3, 1, 2)
    assert_array_equal(package.run(planes, layout="nchw")[0], rectified(planes), strict=True)
    assert_array_equal(package.run(planes[0], layout="nchw")[0], rectified(planes[:1]))


def test_out_receives_the_results(package):
    out = np.zeros(IMAGE_SHAPE, np.uint8)
    assert package.run(image(1), out=out)[0] is out
    assert_array_equal(out, rectified(image(1)))
    assert package.submit(image(2), out={"positive": out}).result()[0] is out
    assert_array_equal(out, rectified(image(2)))


def test_out_must_be_exact_contiguous_writable_and_apart(package):
    pixels = image()
    frozen = np.frombuffer(bytes(24), np.uint8).reshape(IMAGE_SHAPE)
    strided = np.zeros((1, 2, 4, 6), np.uint8)[..., ::2]
    for out in (frozen, strided, image()[0], image().view(np.int8), pixels):
        with pytest.raises(elkhorn.InvalidArgumentError, match="output 'positive' wants"):
            package.run(pixels, out=out)
    with pytest.raises(elkhorn.InvalidArgumentError, match="dequantize"):
        package.run(pixels, out=image(), dequantize=True)


@pytest.mark.parametrize(
    "starts", [(0, 0, 24, 48), (24, 25, 0, 49), (0, 24, 48, 71), (23, 50, 0, 80)]
)
def test_only_inputs_may_overlap(pair, starts):
    memory = np.zeros(128, np.uint8)
    a, b, *out = (memory[start : start + 24].reshape(IMAGE_SHAPE) for start in starts)
    if any(np.shares_memory(*two) for two in [out, *itertools.product((a, b), out)]):
        with pytest.raises(elkhorn.InvalidArgumentError, match="no other tensor uses"):
            pair.run([a, b], out=out)
    else:
        assert pair.run([a, b], out=out)[1] is out[1]


@pytest.mark.parametrize(
    "option",
    [{"timeout": -1}, {"timeout": np.nan}, {"priority": 2**31}, {"priority": 0.5}, {"layout": "x"}],
    ids=str,
)
def test_a_bad_option_is_named(package, option):
    with pytest.raises(elkhorn.InvalidArgumentError, match=next(iter(option))):
        package.run(image(), **option)
