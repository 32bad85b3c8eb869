"""schema/tflite.fbs reads real models as LiteRT's own schema does."""

import json
import subprocess

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from support.data import ROOT, shared_file


def read_with_flatc(path, folder):
    schema = ROOT / "schema" / "tflite.fbs"
    flags = ["--json", "--strict-json", "--defaults-json", "--raw-binary", "--no-warnings"]
    subprocess.run(["flatc", *flags, "-o", folder, schema, "--", path], check=True)
    return json.loads((folder / f"{path.stem}.json").read_text())


def assert_same_fields(ours, theirs, names):
    """flatc prints an enumeration's name, and a float to six decimals."""
    enumerations = vars(litert.Padding) | vars(litert.ActivationFunctionType)
    enumerations |= vars(litert.TensorType)
    for name in ours.keys() & names:
        first, *rest = name.split("_")
        wanted = getattr(theirs, first + "".join(word.title() for word in rest))
        got = enumerations[ours[name]] if isinstance(ours[name], str) else ours[name]
        np.testing.assert_allclose(got, wanted, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    "name", ["keras_lstm_mnist_ptq", "kws_ref_model", "yolov5n-int8", "pretrainedResnet_quant"]
)
def test_flatc_reads_a_real_model_with_our_schema(name, tmp_path):
    path = shared_file(f"models/{name}.tflite")
    ours = read_with_flatc(path, tmp_path)
    theirs = litert.ModelT.InitFromPackedBuf(path.read_bytes())
    for buffer, wanted in zip(ours["buffers"], theirs.buffers, strict=True):
        assert bytes(buffer.get("data", [])) == (b"" if wanted.data is None else bytes(wanted.data))

    graph, their_graph = ours["subgraphs"][0], theirs.subgraphs[0]
    assert_same_fields(graph, their_graph, {"inputs", "outputs"})
    for tensor, wanted in zip(graph["tensors"], their_graph.tensors, strict=True):
        assert tensor["name"] == wanted.name.decode()
        assert_same_fields(tensor, wanted, {"shape", "type", "buffer", "is_variable"})
        fields = {"scale", "zero_point", "quantized_dimension"}
        assert_same_fields(tensor.get("quantization", {}), wanted.quantization, fields)
    for operator, wanted in zip(graph["operators"], their_graph.operators, strict=True):
        assert_same_fields(operator, wanted, {"opcode_index", "inputs", "outputs", "intermediates"})
        options = operator.get("options", {})
        assert_same_fields(options, wanted.builtinOptions, options.keys())
    assert any(operator.get("options") for operator in graph["operators"])
