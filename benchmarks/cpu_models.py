"""The models that the CPU benchmark runs: the plain ones in the test data, and a few made here."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

ROOT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("ELKHORN_TEST_DATA", ROOT.parent / "shared")) / "models"
MOBILENET = "mobilenet_v2_1.0_224_quant"

# The first holds an operator that no runtime has, and the second does no arithmetic.
LEFT_OUT = {"model_invoking_error", "split_concat"}


def _edit(path: Path) -> Any:
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def _write(model: Any, path: Path) -> Path:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    path.write_bytes(builder.Output())
    return path


def _without_decoder(path: Path, folder: Path) -> Path:
    """LiteRT has no PosenetDecoderOp, so both sides stop before it."""
    model = _edit(path)
    graph = model.subgraphs[0]
    decoder = graph.operators.pop()
    graph.outputs = decoder.inputs
    model.operatorCodes[decoder.opcodeIndex] = model.operatorCodes[graph.operators[0].opcodeIndex]
    return _write(model, folder / path.name.replace("_decoder", ""))


def _as_float(path: Path, folder: Path) -> Path:
    """A uint8 model with its weights dequantized."""
    model = _edit(path)
    dtypes = {schema.TensorType.UINT8: np.uint8, schema.TensorType.INT32: np.int32}
    for tensor in model.subgraphs[0].tensors:
        quantization, buffer = tensor.quantization, model.buffers[tensor.buffer]
        if quantization is None or quantization.scale is None:
            continue
        if buffer.data is not None:
            steps = buffer.data.view(dtypes[tensor.type]) - quantization.zeroPoint
            buffer.data = (steps * quantization.scale).astype(np.float32).view(np.uint8)
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return _write(model, folder / path.name.replace("quant", "float"))


def plain_models(folder: Path) -> Iterator[Path]:
    """Those that have to be made are written to `folder`."""
    for path in sorted(MODELS.glob("*.tflite")):
        if "edgetpu" not in path.stem and path.stem not in LEFT_OUT:
            yield _without_decoder(path, folder) if path.stem.endswith("_decoder") else path
    yield _as_float(MODELS / f"{MOBILENET}.tflite", folder)


def tiny_model(folder: Path) -> Path:
    """One operator on four bytes, so that only the cost of a call is left."""
    sys.path.insert(0, str(ROOT / "tests"))
    from support.tflite_writer import Model

    model = Model()
    x, y = model.input((1, 4), "int8", 0.5), model.tensor((1, 4), "int8", 1.0)
    model.operator("ADD", [x, x], [y], fused_activation_function="NONE")
    path = folder / "tiny.tflite"
    path.write_bytes(model.build([y]))
    return path
