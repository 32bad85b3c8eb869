"""Writes the models for the test of this folder into the working directory."""

import subprocess
from pathlib import Path

import numpy as np

from support import (
    decoder_cases,
    dwn1_writer,
    indexing_cases,
    movement_cases,
    open_models,
    typed_models,
    volume_cases,
)
from support.dwn1_writer import Executable, Layer, compile_twin
from support.random_graph import Network
from support.tflite_writer import Model
from support.vision_models import with_files

IMAGE = (1, 4, 4, 2)
STRIDES = {"stride_h": 1, "stride_w": 1}


class OneOperator(Model):
    """Operands are made in the model's type."""

    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.scale = dtype, None if dtype == "float32" else 1 / 256

    def x(self, shape=IMAGE):
        return self.input(shape, self.dtype, self.scale)

    def weights(self, *shape, dtype=None):
        dtype = dtype if dtype and self.scale else self.dtype
        return self.constant(np.ones(shape, dtype), self.scale)

    def of(self, name, *inputs, result=None, **options):
        y = self.tensor((), *(result or (self.dtype, self.scale)))
        self.operator(name, inputs, [y], **options)
        return self.build([y])


def lstm(m):
    hidden = m.tensor((1, 4), m.dtype, m.scale, variable=True)
    cell = m.tensor((1, 4), *(("int16", 2**-11) if m.scale else (m.dtype,)), variable=True)
    gates, biases = [m.weights(4, 4)] * 8, [m.weights(4, dtype="int32")] * 4
    steps = [m.tensor((), dtype, m.scale) for dtype in ["int16"] * 4 + ["int8"]]
    return m.of(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        *[m.x((1, 2, 4)), *gates, None, None, None, *biases, None, None, hidden, cell],
        intermediates=steps if m.scale else (),
        fused_activation_function="TANH",
    )


ARITHMETIC = {
    "add": lambda m: m.of("ADD", m.x(), m.x((2,))),
    "arg_max": lambda m: m.of("ARG_MAX", m.x(), m.constant(3), result=["int32"], output_type=2),
    "batch_matmul": lambda m: m.of("BATCH_MATMUL", m.x(), m.x((2, 3))),
    "conv": lambda m: m.of("CONV_2D", m.x(), m.weights(3, 3, 3, 2), **STRIDES),
    "depthwise": lambda m: m.of("DEPTHWISE_CONV_2D", m.x(), m.weights(1, 3, 3, 4), **STRIDES),
    "fully_connected": lambda m: m.of("FULLY_CONNECTED", m.x(), m.weights(3, 32)),
    "hard_swish": lambda m: m.of("HARD_SWISH", m.x()),
    "less": lambda m: m.of("LESS", m.x(), m.x(), result=["bool"]),
    "lstm": lstm,
    "mean": lambda m: m.of("MEAN", m.x(), m.constant([1, 2])),
    "pool": lambda m: m.of("MAX_POOL_2D", m.x(), filter_height=2, filter_width=2, **STRIDES),
    "resize": lambda m: m.of("RESIZE_BILINEAR", m.x(), m.constant([5, 7])),
    "softmax": lambda m: m.of("SOFTMAX", m.x(), result=(m.dtype, m.scale, -128), beta=1.0),
    "transpose_conv": lambda m: m.of(
        "TRANSPOSE_CONV",
        *[m.constant([1, 8, 8, 3]), m.weights(3, 3, 3, 2), m.x(), m.weights(3, dtype="int32")],
        stride_h=2,
        stride_w=2,
    ),
}


def operators():
    for name, make in ARITHMETIC.items():
        for dtype in ("int8", "float32"):
            yield f"{name}_{dtype}", make(OneOperator(dtype))
    m = OneOperator("int16")
    yield "softmax_int16", m.of("SOFTMAX", m.x(), result=("int16", 2**-15), beta=1.0)
    m = OneOperator("uint8")
    yield "rescaling_join", m.of("CONCATENATION", m.x(), m.x(), result=("uint8", 0.5), axis=3)
    m = OneOperator("float32")
    weights = m.weights(2)
    m.buffers[1].data, m.buffers[1].offset, m.buffers[1].size = None, 3, 8
    yield "unaligned_constant", m.of("ADD", m.x(), weights)
    for name in movement_cases.MAKERS:
        yield name, movement_cases.make(name, 0, "uint8").build()
    for name in indexing_cases.MAKERS:
        yield name, indexing_cases.make(name, 0, "int32").build()
    yield "detection", decoder_cases.detection(0, "uint8", use_regular_nms=True)[0]
    yield "volume", volume_cases.random_volume(2, transposed=True)[0]
    yield "posenet", decoder_cases.posenet(decoder_cases.random_pose_maps(0), "uint8")[0]


def network():
    """With padding to absorb, layers to chain, a table, a constant to fold and labels."""
    net = Network(0)
    x = net.convolve(net.pad(net.input((1, 6, 6, 3))), 16, 3, "VALID")
    x = net.convolve(net.convolve(x, size=3), 4)
    y = net.concatenate([x, net.swish(x, x)], 3)
    return with_files(net.model.build([y]), {"labels.txt": "one\ntwo\n"})


def mixed(add_negation):
    """A host step between two negations."""
    model = Model()
    a, b, c, d = (model.tensor((1, 8), "float32", name=name) for name in "abcd")
    model.inputs = [a]
    add_negation(model, [a], [b])
    model.operator("ADD", [b, model.constant([1.0])], [c])
    add_negation(model, [c], [d])
    return model.build([d])


def compiled_negation(model, inputs, outputs):
    step = Executable(*([Layer(name, z=8, dtype="float32")] for name in "xy"), scratch=64)
    dwn1_writer.add_operator(model, inputs, outputs, dwn1_writer.package([step]))


def segment(takes, gives):
    model = Model()
    x, y = model.input((1, 8), "float32", name=takes), model.tensor((1, 8), "float32", name=gives)
    model.operator("COS", [x], [y])
    return model.build([y])


Path("operators").mkdir(exist_ok=True)
files = {f"operators/{name}.tflite": model for name, model in operators()} | {
    "network.tflite": network(),
    "network_edgetpu.tflite": compile_twin(network(), batch=2, identifier="network"),
    "unhinted_edgetpu.tflite": compile_twin(network(), complete=False, hints=[0]),
    "bare.dwn1": dwn1_writer.package(dwn1_writer.twin_executables(network())),
    "mixed.tflite": mixed(lambda model, *ends: model.operator("NEG", *ends)),
    "mixed_edgetpu.tflite": mixed(compiled_negation),
    "first_half.tflite": segment("a", "b"),
    "second_half.tflite": segment("b", "c"),
    "copy_of_mixed.tflite": mixed(compiled_negation),
}
for name in ("accumulator", "calculator", "counter", "doubler", "grower", "pair_sums"):
    files[f"{name}.tflite"] = getattr(open_models, name)()
files["delay_line.tflite"] = typed_models.delay_line()
files["redoubler.tflite"] = open_models.doubler("doubled", "redoubled")
for name, content in files.items():
    Path(name).write_bytes(content)
for arguments in ("-G -f -W -p key.pub -s key.secret", "-S -s key.secret -m mixed.tflite"):
    subprocess.run(["minisign", *arguments.split()], check=True)
