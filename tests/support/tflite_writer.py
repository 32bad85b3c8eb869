"""Writes small .tflite files. Needs neither elkhorn nor pytest.

    model = Model()
    x = model.input((1, 8, 8, 3), "int8", scale=0.5, zero_point=-1)
    w = model.constant(weights, scale=[0.1, 0.2], quantized_dimension=0)
    y = model.tensor((1, 4, 4, 2), "int8", scale=0.25)
    model.operator("CONV_2D", [x, w, None], [y], padding="SAME", stride_w=2, stride_h=2)
    data = model.build(outputs=[y])

Tensors are their indices. Options have the schema's field names, and enumerations may be given by
name. `Model.tensors`, `.operators` and `.buffers` are the schema's own objects, for odd files.

A size of -1 is open, and 1 by default. `model.subgraph()` starts another graph in the same file:
build it in the same way, set its `outputs`, and give its `index` to an operator. `signature` makes
any graph an entry point.
"""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

# Operators whose options table is not named after them.
_SHARED_OPTIONS = {
    "Pool2D": ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"],
    "Reducer": ["MEAN", "SUM", *(f"REDUCE_{x}" for x in ("MAX", "MIN", "PROD", "ANY", "ALL"))],
    "L2Norm": ["L2_NORMALIZATION"],
    "SequenceRNN": ["UNIDIRECTIONAL_SEQUENCE_RNN"],
    "Conv3D": ["CONV_3D_TRANSPOSE"],
    "Random": ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"],
}
_ENUMERATIONS = [
    schema.Padding,
    schema.ActivationFunctionType,
    schema.TensorType,
    schema.MirrorPadMode,
]


def _find(names, wanted):
    """The one of `names` that is `wanted`, but for case and underscores."""
    for name in names:
        if name.replace("_", "").lower() == wanted.replace("_", "").lower():
            return name
    raise KeyError(f"the schema has no {wanted}")


def _option_value(value):
    if isinstance(value, str):
        return next(getattr(e, value.upper()) for e in _ENUMERATIONS if hasattr(e, value.upper()))
    return value.item() if isinstance(value, np.generic) else value


def _set_options(operator, name, options):
    stem = next((k for k, users in _SHARED_OPTIONS.items() if name in users), name)
    kind = _find([*vars(schema.BuiltinOptions), *vars(schema.BuiltinOptions2)], stem + "Options")
    table = getattr(schema, kind + "T")()
    for field, value in options.items():
        setattr(table, _find(vars(table), field), _option_value(value))
    if hasattr(schema.BuiltinOptions, kind):
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        operator.builtinOptions = table
    else:
        operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
        operator.builtinOptions2 = table


def _type_name(dtype):
    """The schema's name for a NumPy type, or for one of its own such as "resource" or "int4"."""
    if isinstance(dtype, str) and hasattr(schema.TensorType, dtype.upper()):
        return dtype.upper()
    return "STRING" if np.dtype(dtype).kind in "SO" else np.dtype(dtype).name.upper()


def _stored_bytes(array, type_name):
    if type_name == "STRING":
        strings = array.ravel().tolist()
        starts = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        return np.array([len(strings), *starts], "<i4").tobytes() + b"".join(strings)
    if type_name in ("INT4", "UINT4", "INT2"):
        bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
        return np.packbits(bits[:, : int(type_name[-1])], bitorder="little").tobytes()
    return array.tobytes()


def _tensor_maps(tensors):
    maps = [schema.TensorMapT() for _ in tensors]
    for entry, (name, index) in zip(maps, tensors.items(), strict=True):
        entry.name, entry.tensorIndex = name, index
    return maps


class _AlignedBuffer(schema.BufferT):
    """Data on a 16-byte boundary, as the converter writes it."""

    def Pack(self, builder):
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


class Model:
    """One subgraph under construction."""

    writes_defaults = False  # whether files also hold the fields that have their default value

    def __init__(self, main=None):
        self.tensors = []
        self.operators = []
        self.inputs = []
        self.outputs = []
        self.buffers = main.buffers if main else [_AlignedBuffer()]
        self.signatures = main.signatures if main else []
        self.metadata = {}
        self._codes = main._codes if main else []
        self._graphs = main._graphs if main else []
        self.index = len(self._graphs)
        self._graphs.append(self)

    def subgraph(self):
        return Model(self)

    def signature(self, key, inputs, outputs):
        """`inputs` and `outputs` map names to this graph's tensors."""
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, self.index
        signature.inputs, signature.outputs = _tensor_maps(inputs), _tensor_maps(outputs)
        self.signatures.append(signature)

    def handle(self, shared_name):
        """The handle of a resource variable, which every graph knows by that name."""
        handle = self.tensor((), "resource")
        self.operator("VAR_HANDLE", [], [handle], container=b"", shared_name=shared_name.encode())
        return handle

    def tensor(
        self,
        shape,
        dtype,
        scale=None,
        zero_point=0,
        *,
        quantized_dimension=0,
        name=None,
        variable=False,
        signature=None,
    ):
        """A computed tensor, an intermediate or a variable. A computed one's shape may be ()."""
        tensor = schema.TensorT()
        tensor.shape = [1 if size == -1 else int(size) for size in shape]
        tensor.shapeSignature = signature or (list(shape) if -1 in shape else None)
        tensor.type = getattr(schema.TensorType, _type_name(dtype))
        tensor.name = f"t{len(self.tensors)}" if name is None else name
        tensor.isVariable = variable
        if scale is not None:
            scales = np.atleast_1d(np.asarray(scale, np.float32))
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scales
            tensor.quantization.zeroPoint = np.full(scales.shape, zero_point, np.int64)
            tensor.quantization.quantizedDimension = quantized_dimension
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def input(self, *args, **kwargs):
        """Like `tensor`, and makes it the model's next input."""
        self.inputs.append(self.tensor(*args, **kwargs))
        return self.inputs[-1]

    def constant(self, values, scale=None, zero_point=0, *, stored_as=None, **kwargs):
        """Arrays keep their type; Python's integers and floats become int32 and float32.

        `stored_as` is "int4", "uint4" or "int2", for integers that the file packs.
        """
        array = np.asarray(values)
        if not isinstance(values, np.ndarray | np.generic) and array.dtype.kind in "iuf":
            is_real = array.dtype.kind == "f" and array.size > 0
            array = array.astype(np.float32 if is_real else np.int32)
        dtype = stored_as or array.dtype
        index = self.tensor(array.shape, dtype, scale, zero_point, **kwargs)
        self.tensors[index].buffer = len(self.buffers)
        self.buffers.append(_AlignedBuffer())
        self.buffers[-1].data = np.frombuffer(_stored_bytes(array, _type_name(dtype)), np.uint8)
        return index

    def operator(self, name, /, inputs, outputs, *, intermediates=(), version=1, **options):
        """A builtin operator. None stands for an input that is left out."""
        code = getattr(schema.BuiltinOperator, name)
        operator = self._append((code, None, version), inputs, outputs)
        operator.intermediates = list(intermediates) or None
        if options:
            _set_options(operator, name, options)

    def custom(self, name, inputs, outputs, options=b""):
        """A custom operator. Its options are bytes, or a dict to store as a FlexBuffer."""
        operator = self._append((schema.BuiltinOperator.CUSTOM, name, 1), inputs, outputs)
        data = flexbuffers.Dumps(options) if isinstance(options, dict) else options
        operator.customOptions = np.frombuffer(bytes(data), np.uint8)

    def _append(self, code, inputs, outputs):
        if code not in self._codes:
            self._codes.append(code)
        operator = schema.OperatorT()
        operator.opcodeIndex = self._codes.index(code)
        operator.inputs = [-1 if index is None else index for index in inputs]
        operator.outputs = list(outputs)
        self.operators.append(operator)
        return operator

    def _table(self):
        graph = schema.SubGraphT()
        graph.tensors, graph.operators = self.tensors, self.operators
        graph.inputs, graph.outputs = self.inputs, self.outputs
        return graph

    def build(self, outputs):
        """The file's bytes."""
        self.outputs = list(outputs)
        model = schema.ModelT()
        model.version, model.buffers = 3, self.buffers
        model.subgraphs = [graph._table() for graph in self._graphs]
        model.signatureDefs = self.signatures or None
        model.metadata = [schema.MetadataT() for _ in self.metadata] or None
        for entry, (name, data) in zip(model.metadata or (), self.metadata.items(), strict=True):
            entry.name, entry.buffer = name, len(model.buffers)
            model.buffers = [*model.buffers, _AlignedBuffer()]
            model.buffers[-1].data = np.frombuffer(data, np.uint8)
        model.operatorCodes = []
        for number, custom_name, version in self._codes:
            code = schema.OperatorCodeT()
            code.builtinCode, code.deprecatedBuiltinCode = number, min(number, 127)
            code.customCode, code.version = custom_name, version
            model.operatorCodes.append(code)
        builder = flatbuffers.Builder()
        builder.ForceDefaults(self.writes_defaults)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())
