"""Writes small Edge TPU packages (schema/dwn1.fbs), and compiled models around them.

    compiled = compile_twin(plain, batch=4)             # runs on sim with twin=plain
    bare = package([Executable([Layer("x", z=5)], [tiled("y", 4, 6, 3)])])

Their instructions are noise but for where parameters go, so only a simulated chip can run them.
Every field can be set, also to values that are wrong. Needs neither elkhorn nor pytest.
"""

import itertools
import math
import zlib
from dataclasses import dataclass, field, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_writer import Model

STAND_ALONE, CACHING, EXECUTION = range(3)
_SCALAR = 0x20
_BUFFER_KINDS = ["output", "input", "parameters", "scratch"]
_TYPES = {"uint8": 0, "uint16": 1, "int32": 2, "float16": 4, "float32": 5, "int8": 8, "int16": 9}


@dataclass
class Layer:
    name: str
    y: int = 1
    x: int = 1
    z: int = 1
    dtype: str = "uint8"
    executions: int = 1
    padded: int | None = None  # of one execution; the true size rounded up to 8
    scale: float = 0.0
    zero_point: int = 0
    type_code: int | None = None  # instead of the one for `dtype`
    shape: tuple | None = None
    tiles: list | None = None  # the six tables, by field id
    slices: list | None = None  # of (byte offset, [(first, last) for each axis], strides)

    @property
    def padded_bytes(self):
        size = self.y * self.x * self.z * np.dtype(self.dtype).itemsize
        return -(-size // 8) * 8 if self.padded is None else self.padded


def tiled(name, y, x, z, dtype="uint8", **fields):
    """An output in two by two tiles, with each pixel padded to four elements."""
    pixel, rows, columns = -(-z // 4) * 4, -(-y // 2), -(-x // 2)
    tile = rows * columns * pixel
    tiles = [
        [row // rows * 2 for row in range(y)],
        [column // columns for column in range(x)],
        [number * tile for number in range(4)],
        [column % columns * pixel for column in range(x)],
        [row % rows for row in range(y)],
        [columns * pixel] * x,
    ]
    padded = 4 * tile * np.dtype(dtype).itemsize
    return Layer(name, y, x, z, dtype, padded=padded, tiles=tiles, **fields)


@dataclass
class Buffer:
    kind: str
    layer: str = ""
    slot: int = 0


@dataclass
class Data:
    """A hint. The others are a chunk's index, "fence" and "interrupt"."""

    buffer: Buffer
    size: int
    offset: int = 0
    to_host: bool = False


@dataclass
class Executable:
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    role: int = STAND_ALONE
    token: int = 0
    batch: int = 1
    parameters: bytes = b""
    scratch: int = 0
    cycles: int = 0
    chunks: list | None = None  # of (code, [(bit, Buffer, is the high half)]); one, with each field
    hints: list | None = None  # everything whole and in order
    complete: bool = True  # if not, the default hints stop before the outputs
    instructions: bytes = b""  # end the default chunk

    def layer_hints(self, kind):
        layers = self.inputs if kind == "input" else self.outputs
        return [
            Data(Buffer(kind, layer.name, slot), layer.padded_bytes * layer.executions)
            for layer in layers
            for slot in range(self.batch)
        ]

    def all_hints(self):
        if self.hints is not None:
            return self.hints
        parameters = [Data(Buffer("parameters"), len(self.parameters))] if self.parameters else []
        rest = [*self.layer_hints("output"), "interrupt"] if self.complete else []
        return [0, *parameters, *self.layer_hints("input"), *rest]

    def all_chunks(self):
        if self.chunks is not None:
            return self.chunks
        layers = [hint.buffer for hint in self.layer_hints("input") + self.layer_hints("output")]
        halves = itertools.product([Buffer("parameters"), Buffer("scratch"), *layers], (0, 1))
        fields = [(128 * i + 70, buffer, high) for i, (buffer, high) in enumerate(halves)]
        noise = np.random.default_rng(zlib.crc32(repr(self).encode())).bytes(16 * len(fields) + 16)
        holes = sum(0xFFFFFFFF << bit for bit, _, _ in fields)
        code = bytearray((int.from_bytes(noise, "little") & ~holes).to_bytes(len(noise), "little"))
        for word in range(0, len(code), 16):
            code[word : word + 2] = (_SCALAR << 6).to_bytes(2, "little")
        return [(bytes(code) + self.instructions, fields)]


def instruction(opcode, words, fields=()):
    """`fields` are values by their first bit."""
    bits = sum(value << first for first, value in {6: opcode, **dict(fields)}.items())
    return bits.to_bytes(16 * words, "little")


def receive(row, count=1, *, tiles=1, loops=None, bias_row=None, fields=()):
    """Writes rows of wide memory. `loops` replaces `count` with (increment, turns) pairs."""
    own = {12: tiles, 60: 4 * row + 2}
    for level, (increment, turns) in enumerate(loops or [(1, count)]):
        own |= {78 + 33 * level: increment % (1 << 17), 95 + 33 * level: turns - 1}
    if bias_row is not None:
        own |= {267: 1, 268: 4 * bias_row}
    return instruction(0x11, 4, own | dict(fields))


# A table is a dict from field id to: (the Builder's name for a scalar type, value), bytes or str,
# another table, a list of tables or of bytes, or an array of scalars or structs. None is absent.


def _write(builder, value):
    if isinstance(value, str | bytes):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        builder.StartVector(value.itemsize * math.prod(value.shape[1:]), len(value), 4)
        for number in value.ravel()[::-1]:
            builder.PrependInt32(int(number))
        return builder.EndVector()
    if isinstance(value, list):
        offsets = [_write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    slots = {
        id: item if isinstance(item, tuple) else ("UOffsetTRelative", _write(builder, item))
        for id, item in value.items()
        if item is not None
    }
    builder.StartObject(max(slots, default=0) + 1)
    for id, (kind, item) in slots.items():
        getattr(builder, f"Prepend{kind}Slot")(id, item, None)
    return builder.EndObject()


def _finish(table, identifier=None):
    builder = flatbuffers.Builder()
    builder.Finish(_write(builder, table), file_identifier=identifier)
    return bytes(builder.Output())


def _integers(values):
    return np.array(values, np.int32)


def _buffer(buffer, high=0):
    kind = _BUFFER_KINDS.index(buffer.kind)
    return {0: ("Int16", kind), 1: ("Int32", buffer.slot), 2: buffer.layer, 3: ("Int16", high)}


def _hint(hint):
    if isinstance(hint, Data):
        action = {0: _buffer(hint.buffer), 1: ("Int32", hint.offset), 2: ("Int32", hint.size)}
        to_host = hint.to_host or hint.buffer.kind == "output"
        return {0: ("Uint8", 1), 1: action, 2: ("Int16", int(to_host))}
    if isinstance(hint, int):
        return {0: ("Uint8", 2), 1: {0: ("Int32", hint)}}
    return {0: ("Uint8", {"interrupt": 3, "fence": 4}[hint]), 1: {}}


def _layer(layer, is_output):
    side = {}
    if layer.tiles is not None:
        side[0] = dict(enumerate(map(_integers, layer.tiles)))
    if layer.slices is not None:
        boxes = [{0: {0: _integers(box)}, 1: _integers(steps)} for _, box, steps in layer.slices]
        side[2] = {0: boxes, 1: _integers([offset for offset, _, _ in layer.slices])}
    return {
        0: layer.name,
        1: ("Int32", layer.padded_bytes),
        2: ("Int32", layer.y),
        3: ("Int32", layer.x),
        4: ("Int32", layer.z),
        5: {0: ("Int32", layer.zero_point), 1: ("Float32", layer.scale)},
        6: ("Int16", _TYPES[layer.dtype] if layer.type_code is None else layer.type_code),
        7: ("Uint8", 1 if is_output else 2),
        8: side,
        9: ("Int32", layer.executions),
        11: layer.shape and {0: _integers([(0, size - 1) for size in layer.shape])},
    }


def executable_bytes(executable):
    chunks = [
        {0: code, 1: [{0: _buffer(to, high), 1: ("Int32", bit)} for bit, to, high in fields]}
        for code, fields in executable.all_chunks()
    ]
    hints = [_hint(hint) for hint in executable.all_hints()]
    table = {
        3: ("Int32", executable.batch),
        4: ("Int32", executable.scratch),
        5: chunks,
        6: executable.parameters or None,
        7: {0: hints, 1: ("Bool", executable.complete)},
        8: [_layer(layer, False) for layer in executable.inputs],
        9: [_layer(layer, True) for layer in executable.outputs],
        13: ("Int16", executable.role),
        14: ("Uint64", executable.token),
        16: ("Int64", executable.cycles),
    }
    return _finish(table)


def package(executables, *, version=14, identifier="", chip_id=0):
    """The bytes of a bare package."""
    listed = _finish({0: list(map(executable_bytes, executables))})
    root = {0: ("Int32", version), 1: listed, 4: "cl/0", 5: ("Int32", chip_id), 7: identifier}
    return _finish(root, b"DWN1")


def with_caching(executable, token=1, parameters=bytes(range(256)), writes=None):
    """`executable` and one that caches parameters for it, as the compiler pairs them.

    `writes` are that one's instructions, which by default fill the first row of the first tile.
    """
    return [
        replace(executable, role=EXECUTION, token=token),
        Executable(
            role=CACHING, token=token, parameters=parameters, instructions=writes or receive(0)
        ),
    ]


def add_operator(model, inputs, outputs, package_bytes):
    """Adds the Edge TPU operator to a tflite_writer.Model."""
    model.custom("edgetpu-custom-op", inputs, outputs, {"1": 0, "4": package_bytes})


def _boundary(plain):
    """The input tensors of a .tflite file, and its output tensors."""
    graph = schema.ModelT.InitFromPackedBuf(plain).subgraphs[0]
    return [[graph.tensors[index] for index in end] for end in (graph.inputs, graph.outputs)]


def _layer_for(tensor, is_output):
    dtype = next(name for name, code in vars(schema.TensorType).items() if code == tensor.type)
    *outer, x, z = [1, 1, *map(int, tensor.shape)]
    y = math.prod(outer)
    kind = tiled if is_output and y * x > 1 else Layer
    return kind(tensor.name.decode(), y, x, z, dtype.lower())


def twin_executables(plain, *, token=None, parameter_bytes=256, writes=None, **fields):
    """Executables that stand for all of the .tflite file `plain`.

    Models with different tokens evict each other; by default each file has its own. `fields` go
    to the Executable, such as `batch` and `cycles`.
    """
    inputs, outputs = _boundary(plain)
    layers = [_layer_for(t, False) for t in inputs], [_layer_for(t, True) for t in outputs]
    parameters = np.random.default_rng(0).bytes(parameter_bytes)
    token = token or zlib.crc32(plain) + 1
    return with_caching(Executable(*layers, **fields), token, parameters, writes)


def compile_twin(plain, *, identifier="", **options):
    """A compiled model of one operator, with `twin_executables(plain, **options)` in it."""
    inputs, outputs = _boundary(plain)
    model = Model()
    model.tensors = inputs + outputs
    for tensor in model.tensors:
        tensor.buffer = 0
    model.inputs, results = list(range(len(inputs))), range(len(inputs), len(model.tensors))
    data = package(twin_executables(plain, **options), identifier=identifier)
    add_operator(model, model.inputs, results, data)
    return model.build(results)
