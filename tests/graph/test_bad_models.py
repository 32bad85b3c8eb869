"""Files that are not sound models get a message that says what is wrong and what to do."""

import gzip
import io
import zipfile

import numpy as np
import pytest

import elkhorn
from support.data import shared_file
from support.random_graph import random_graph
from support.tflite_writer import Model

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 3577760\n"


def load(data):
    return elkhorn.open("cpu", threads=1).load(data)


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.tflite"), data)
    return stream.getvalue()


def negation():
    """A sound model to spoil. Tensor 0 is its input, and tensor 1 its output."""
    model = Model()
    model.operator("NEG", [model.input((2, 3), "float32")], [model.tensor((), "float32")])
    return model


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty: download"),
        (b"\x1c\0\0\0TF", "truncated: download"),
        (b"<!DOCTYPE html>\n<html><body>Not found</body></html>", "HTML page.*Raw"),
        (b"\xef\xbb\xbf\r\n\n  <HTML lang='en'>", "HTML page"),
        (b"<?xml version='1.0'?><Error>AccessDenied</Error>", "XML document"),
        (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
        (zipped(b"model"), "zip archive.*unpack"),
        (gzip.compress(b"model", mtime=0), "gzip archive.*unpack"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1", "ONNX.*convert"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras.*convert"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "an image.*order of the arguments"),
        (b"0 background\n1 tench\n", "text, not a model"),
        (bytes(4096), "damaged, or not a .tflite model"),
        (b"\0\0\0\0TFL3" + bytes(64), "damaged: it has an impossible offset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(data, message):
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        load(data)


@pytest.mark.parametrize(
    "name", ["mobilenet_v1_0.25_128_quant", "kws_ref_model", "keras_lstm_mnist_ptq", "split_concat"]
)
def test_a_truncated_model_says_so(name):
    data = shared_file(f"models/{name}.tflite").read_bytes()
    # Some files end with a zip archive of labels, which is no part of the model.
    end = data.rindex(b"PK\3\4") if zipfile.is_zipfile(io.BytesIO(data)) else len(data)
    for length in [8, end - 1, *np.random.default_rng(0).integers(8, end, 60)]:
        with pytest.raises(elkhorn.InvalidModelError, match=r"truncated.*again"):
            load(data[:length])


def test_a_model_with_changed_bytes_runs_or_is_refused():
    rng, outcomes = np.random.default_rng(0), set()
    for seed in range(20):
        sound, inputs = random_graph(seed)
        for _ in range(50):
            data = bytearray(sound)
            data[rng.integers(len(data))] = rng.integers(256)
            try:
                load(bytes(data)).run(inputs)
                outcomes.add(None)
            except elkhorn.Error as error:
                outcomes.add(type(error))
    refusals = {elkhorn.InvalidModelError, elkhorn.UnsupportedError, elkhorn.InvalidArgumentError}
    assert {None, elkhorn.InvalidModelError} <= outcomes <= {None, *refusals}


def test_compiled_models_need_an_edge_tpu():
    model = negation()
    model.custom("edgetpu-custom-op", [1], [model.tensor((2,), "uint8")])
    for data in [model.build([2]), b"\x10\0\0\0DWN1" + bytes(32)]:
        with pytest.raises(elkhorn.UnsupportedError, match="needs an Edge TPU"):
            load(data)


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("input", "shape", [2, -3], "negative"),
        ("input", "shape", [2**16] * 4, "over 1073741824 bytes"),
        ("input", "shape", [0, 2**30, 2**30], "over 1073741824 bytes"),
        ("input", "buffer", 9, "buffer 9 of 1"),
        ("operator", "inputs", [1], "cycle"),
        ("operator", "inputs", [2], "tensor 2 of 2"),
        ("operator", "inputs", [-1], "input 0 is left out"),
        ("operator", "inputs", [], "0 inputs, and needs 1"),
        ("operator", "outputs", [0], "already has a value"),
        ("operator", "outputs", [], "no output"),
        ("operator", "opcodeIndex", 1, "code number 1 of 1"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_model_that_contradicts_itself_is_invalid(part, field, value, message):
    model = negation()
    setattr(model.tensors[0] if part == "input" else model.operators[0], field, value)
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        load(model.build([1]))


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("type", 14, "the type variant"),
        ("type", 99, "unknown type"),
    ],
)
def test_a_tensor_that_elkhorn_cannot_hold_is_unsupported(field, value, message):
    model = negation()
    setattr(model.tensors[0], field, value)
    with pytest.raises(elkhorn.UnsupportedError, match=message):
        load(model.build([1]))


@pytest.mark.parametrize(
    ("scale", "zero_point", "message"),
    [
        *[(scale, 0, "finite and positive") for scale in (0.0, -1.0, np.nan, np.inf)],
        (None, 0, "has no scale"),
        ([1.0, 2.0, 3.0], 0, "3 scales for dimension 0"),
        (1.0, 128, "zero point 128"),
    ],
)
def test_bad_quantization_is_invalid(scale, zero_point, message):
    model = Model()
    x, y = model.input((2, 3), "int8", scale, zero_point), model.tensor((), "int8", 1.0)
    model.operator("ADD", [x, x], [y])
    with pytest.raises(elkhorn.InvalidModelError, match=message):
        load(model.build([y]))


def test_an_image_with_no_pixels_is_refused_by_an_operator_that_needs_some():
    model = Model()
    x, y = model.input((1, 0, 4, 2), "float32"), model.tensor((), "float32")
    model.custom(
        "PosenetDecoderOp",
        [x, x, x],
        [y, *(model.tensor((), "float32") for _ in "abc")],
        {"max_detections": 1, "stride": 1, "score_threshold": 0.5, "nms_radius": 1.0},
    )
    with pytest.raises(elkhorn.UnsupportedError, match=r"\(1, 0, 4, 2\), with no elements"):
        load(model.build([y]))


def test_an_output_must_have_the_type_that_its_operator_gives():
    model = Model()
    model.operator("SQUEEZE", [model.input((1, 2), "float32")], [model.tensor((), "int32")])
    with pytest.raises(elkhorn.InvalidModelError, match="is int32, and must be float32"):
        load(model.build([1]))


def test_a_constant_must_have_all_its_data():
    model = negation()
    model.tensors[model.constant([1.0, 2.0])].shape = [3]
    with pytest.raises(elkhorn.InvalidModelError, match="takes 12 bytes, but its data has 8"):
        load(model.build([1]))


def test_names_come_back_as_printable_text():
    model = negation()
    model.tensors[0].name = "größe\x1b[2J\0".encode() + b"\xff\xed\xa0\x80\xc0\x80!"
    assert load(model.build([1])).inputs[0].name == "größe?[2J???????!"
