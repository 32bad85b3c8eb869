"""Rewrites a model so that it computes the same, but less of it is known at load."""

import copy

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_TYPE_NAMES = {value: name.lower() for name, value in vars(schema.TensorType).items()}


def _read(model):
    tables = schema.ModelT.InitFromPackedBuf(bytearray(model))
    return tables, tables.subgraphs[0]


def _write(tables):
    builder = flatbuffers.Builder()
    builder.Finish(tables.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _constants(tables, graph):
    """The values of the constants, by their tensor's index."""
    return {
        index: data.view(_TYPE_NAMES[tensor.type]).reshape(tuple(tensor.shape)).copy()
        for index, tensor in enumerate(graph.tensors)
        if (data := tables.buffers[tensor.buffer].data) is not None
        and len(data)
        and tensor.type != schema.TensorType.STRING
    }


def _add_tensor(graph, shape, tensor_type):
    tensor = schema.TensorT()
    tensor.name, tensor.shape, tensor.type = f"added{len(graph.tensors)}", shape, tensor_type
    graph.tensors.append(tensor)
    return len(graph.tensors) - 1


def _prepend_operator(tables, graph, builtin, inputs, output):
    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = builtin
    operator.opcodeIndex = len(tables.operatorCodes)
    operator.inputs, operator.outputs = inputs, [output]
    tables.operatorCodes.append(code)
    graph.operators.insert(0, operator)


def _has_several_scales(tensor):
    return tensor.quantization is not None and len(tensor.quantization.scale) > 1


def has_channels_fixed_by_scales(model):
    _, graph = _read(model)
    return any(_has_several_scales(graph.tensors[i]) for i in [*graph.inputs, *graph.outputs])


def with_output(model, name):
    """Makes the tensor of this name one more output."""
    tables, graph = _read(model)
    graph.outputs = [*graph.outputs, [x.name for x in graph.tensors].index(name.encode())]
    return _write(tables)


def with_open_shapes(model):
    """Opens every dimension of each input that has at most one scale.

    The placeholder is (2, 1, 1, ...), since more items than a leading 1 would run as a batch.
    """
    tables, graph = _read(model)
    for tensor in (graph.tensors[index] for index in graph.inputs):
        if not _has_several_scales(tensor):
            tensor.shapeSignature = [-1] * len(tensor.shape)
            tensor.shape = [1 if axis else 2 for axis in range(len(tensor.shape))]
    return _write(tables)


def with_constants_as_inputs(model, rng=None):
    """Makes every constant an input, or one at random. Gives the model and the added inputs."""
    tables, graph = _read(model)
    constants = _constants(tables, graph)
    chosen = [int(rng.choice(list(constants)))] if rng and constants else list(constants)
    for index in chosen:
        graph.tensors[index].buffer = 0
    graph.inputs = [*graph.inputs, *chosen]
    return _write(tables), [constants[index] for index in chosen]


def with_constants_from_shapes(model):
    """Reshapes each constant to the shape of a new input, so that only a plan knows its values.

    Gives the model and the added inputs.
    """
    tables, graph = _read(model)
    constants = _constants(tables, graph)
    for index, values in constants.items():
        graph.tensors.append(copy.copy(graph.tensors[index]))
        graph.tensors[index].buffer = 0
        stored = len(graph.tensors) - 1
        pattern = _add_tensor(graph, list(values.shape), schema.TensorType.UINT8)
        shape = _add_tensor(graph, [values.ndim], schema.TensorType.INT32)
        graph.inputs = [*graph.inputs, pattern]
        _prepend_operator(tables, graph, schema.BuiltinOperator.RESHAPE, [stored, shape], index)
        _prepend_operator(tables, graph, schema.BuiltinOperator.SHAPE, [pattern], shape)
    return _write(tables), [np.zeros(values.shape, np.uint8) for values in constants.values()]


def resized(inputs, axis, size):
    """The inputs with `size` indices along `axis`, counted from the end, by repeating their values.

    Only those change that are as long along it as the first input.
    """
    old = inputs[0].shape[axis]
    return [
        np.take(x, range(size), axis, mode="wrap")
        if x.ndim >= -axis and x.shape[axis] == old
        else x
        for x in inputs
    ]
