"""schema/tflite.fbs reads real models as LiteRT's own schema does."""

import json
import re
import subprocess

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from support.data import ROOT, shared_file
from support.tflite_writer import Model

SCHEMA = ROOT / "schema" / "tflite.fbs"


def read_with_flatc(path, folder):
    flags = ["--json", "--strict-json", "--defaults-json", "--raw-binary", "--no-warnings"]
    subprocess.run(["flatc", *flags, "-o", folder, SCHEMA, "--", path], check=True)
    return json.loads((folder / f"{path.stem}.json").read_text())


def assert_same_fields(ours, theirs, names):
    """flatc prints an enumeration's name, and a float to six decimals."""
    enumerations = vars(litert.Padding) | vars(litert.ActivationFunctionType)
    enumerations |= vars(litert.TensorType) | vars(litert.MirrorPadMode)
    enumerations |= vars(litert.LSTMKernelType)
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


def filled(table, turn):
    """Sets one field to a value that is not its default."""
    for name, value in list(vars(table).items())[turn : turn + 1]:
        if name not in ("name", "container", "sharedName"):
            setattr(table, name, [1, 2] if value is None else type(value)(not value))
    return table


@pytest.mark.parametrize("suffix", ["", "2"])
def test_every_field_of_the_options_has_litert_s_id(suffix, tmp_path):
    members = SCHEMA.read_text().split(f"union Options{suffix} ")[1].split("}")[0]
    names = {
        number: name for name, number in vars(getattr(litert, f"BuiltinOptions{suffix}")).items()
    }
    model, tables = Model(), []
    for number in map(int, re.findall(r"= (\d+),", members)):
        for turn in range(8):
            tables.append(filled(getattr(litert, names[number] + "T")(), turn))
            model.operator("ADD", [], [])
            setattr(model.operators[-1], f"builtinOptions{suffix}Type", number)
            setattr(model.operators[-1], f"builtinOptions{suffix}", tables[-1])
    (path := tmp_path / "options.tflite").write_bytes(model.build([]))
    operators = read_with_flatc(path, tmp_path)["subgraphs"][0]["operators"]
    for operator, table in zip(operators, tables, strict=True):
        options = operator[f"options{suffix}"]
        assert_same_fields(options, table, options.keys() - {"count"})  # which is unread
