"""Random models with weights of under a byte or with block-wise scales. Needs no elkhorn.

Each maker gives the file's bytes and its inputs.
"""

import flatbuffers.flexbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.tflite_writer import Model

RANGES = {
    "int2": (-2, 1),
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-(2**15), 2**15 - 1),
}
ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]


def integers(rng, shape, kind):
    dtype = kind if kind in ("uint8", "int16") else "int8"
    return rng.integers(*RANGES[kind], shape, endpoint=True).astype(dtype)


def scales_for(rng, shape, kind):
    """Such that the weights are about as large as 1."""
    return (rng.uniform(0.5, 2, shape) / (RANGES[kind][1] - RANGES[kind][0])).astype(np.float32)


def set_blocks(model, tensor, scales, zero_points=-1, *, block_size=0, block_shape=None):
    """Gives a tensor block-wise quantization. The scales and zero points are tensors too."""
    details = schema.BlockwiseQuantizationT()
    details.scales, details.zeroPoints = scales, zero_points
    details.blockSize, details.blockShape = block_size, block_shape
    quantization = model.tensors[tensor].quantization = schema.QuantizationParametersT()
    quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    quantization.details = details


def _stored_scales(rng, model, scales):
    kind = rng.choice(["float32", "float16", "bfloat16"])
    if kind != "bfloat16":
        return model.constant(scales.astype(kind))
    return model.constant((scales.view(np.uint32) >> 16).astype(np.uint16), stored_as="bfloat16")


def with_block_shape(rng, model, shape, kind, *, computed=False):
    """A tensor with random blocks on every axis, and its values. Some tables are broadcast."""
    values = integers(rng, shape, kind)
    tensor = model.input(shape, kind) if computed else model.constant(values, stored_as=kind)
    sizes = [int(rng.choice([1, 1, 1, 2, 5, 16, 32, 999])) for _ in shape[:-1]]
    sizes.append(int(rng.choice([1, 3, 8, 16, 32, 32, 40, 999])))

    def extents():
        return [
            -(-n // size) if rng.random() < 0.8 else 1 for n, size in zip(shape, sizes, strict=True)
        ]

    scales = _stored_scales(rng, model, scales_for(rng, extents(), kind))
    zero_points = -1
    if (dtype := rng.choice(["", "", "", "float32", "int8", "int16", "int32"])) or kind[0] == "u":
        middle = min(sum(RANGES[kind]) / 2, 120)
        numbers = middle + rng.integers(-4, 5, extents()) / 2
        zero_points = model.constant(numbers.astype(dtype or "int32"))
    set_blocks(model, tensor, scales, zero_points, block_shape=sizes)
    return tensor, values


def weights(rng, model, shape, kind, scaling):
    """A constant scaled by "tensor", by "channel", by "size" of block or by block "shape"."""
    if scaling == "shape":
        return with_block_shape(rng, model, shape, kind)[0]
    values = integers(rng, shape, kind)
    if scaling != "size":
        scales = scales_for(rng, shape[0] if scaling == "channel" else 1, kind)
        return model.constant(values, scales, stored_as=kind)
    tensor = model.constant(values, stored_as=kind)
    size = int(rng.choice([size for size in (16, 32, 64) if shape[-1] % size == 0]))
    # Quantizers round these to bfloat16, since LiteRT's default kernels do.
    scales = scales_for(rng, (shape[0], shape[1] // size), kind).view(np.uint32) & 0xFFFF0000
    set_blocks(model, tensor, model.constant(scales.view("f").astype("float16")), block_size=size)
    return tensor


def embedding_lookup(seed, kind, scaling, result="float32"):
    rng, model = np.random.default_rng(seed), Model()
    # LiteRT misreads packed rows that do not start on a byte, unless they have a block shape.
    step = {"size": 32, "shape": 1}.get(scaling, 4)
    inner = [] if scaling == "size" else rng.integers(1, 4, rng.integers(0, 3)).tolist()
    shape = [int(rng.integers(2, 20)), *inner, step * int(rng.integers(1, 1500 // step))]
    picks = rng.integers(0, shape[0], rng.integers(1, 6), np.int32)
    operands = [model.input(picks.shape, "int32"), weights(rng, model, shape, kind, scaling)]
    y = model.tensor((), result)
    model.operator("EMBEDDING_LOOKUP", operands, [y])
    return model.build([y]), [picks]


def dequantize(seed, kind, *, computed=False):
    rng, model = np.random.default_rng(seed), Model()
    shape = [*rng.integers(1, 8, rng.integers(0, 4)).tolist(), int(rng.integers(1, 150))]
    x, values = with_block_shape(rng, model, shape, kind, computed=computed)
    y = model.tensor((), "float32")
    model.operator("DEQUANTIZE", [x], [y])
    return model.build([y]), [values] * computed


def hadamard_rotation(shape, size):
    model = Model()
    y = model.tensor(shape, "float32")
    options = {"hadamard_size": size, "random_binary_vector": [1] * min(size, 64)}
    model.custom("aeq.hadamard_rotation", [model.input(shape, "float32")], [y], options)
    return model.build([y])


def rows_near_steps(rng, shape, is_asymmetric=True):
    """Reals that are far from ties once each row is quantized, since kernels break those apart."""
    each_row = (*shape[:-1], 1)
    lowest = rng.integers(-255, 1, each_row) if is_asymmetric else np.full(each_row, -127)
    span = 255 if is_asymmetric else 254
    steps = rng.integers(1, span, shape) + rng.uniform(-0.3, 0.3, shape)
    steps[..., 0], steps[..., -1] = 0, span
    return np.float32((steps + lowest) * 2.0 ** rng.integers(-8, -5, each_row))


def _product_sizes(rng, depth_step):
    """Rows, depth and columns that leave every kind of remainder, and sometimes several tasks."""
    rows = int(rng.choice([1, 1, 2, 3, 7, 13, 30]))
    return (
        rows,
        depth_step * int(rng.integers(1 + (depth_step == 1), 200 // depth_step)),
        int(rng.integers(4, 150)),
    )


def fully_connected(seed, kind, scaling, dtype="float32", *, computed=False):
    """With activations of float32 or float16, or of int8 for a block shape."""
    rng, model = np.random.default_rng(seed), Model()
    # With these steps, XNNPACK takes the weights where it can.
    rows, depth, columns = _product_sizes(rng, {"size": 32, "shape": 1}.get(scaling, 4))
    shape = [(rows, depth), (1, rows, depth)][seed % 2]
    is_asymmetric = scaling != "shape" or rng.random() < 0.5
    if dtype == "int8":
        inputs = [integers(rng, shape, dtype)]
        x = model.input(shape, dtype, 0.02, rng.integers(-128, 128))
        y = model.tensor((), dtype, 0.3, rng.integers(-20, 20))
        bias_scales = rng.uniform(0.001, 0.01, rng.choice([1, columns]))
        biases = model.constant(integers(rng, columns, "int8").astype(np.int32) * 9, bias_scales)
    else:
        inputs = [rows_near_steps(rng, shape, is_asymmetric).astype(dtype)]
        x, y = model.input(shape, dtype), model.tensor((), dtype)
        biases = model.constant(rng.standard_normal(columns).astype(rng.choice([dtype, "float32"])))
    if computed:
        w, values = with_block_shape(rng, model, (columns, depth), kind, computed=True)
        inputs.append(values)
    else:
        w = weights(rng, model, (columns, depth), kind, scaling)
    model.operator(
        "FULLY_CONNECTED",
        [x, w, biases if rng.random() < 0.7 else None],
        [y],
        fused_activation_function=rng.choice(["NONE", *ACTIVATIONS]).item(),
        keep_num_dims=rng.random() < 0.5,
        asymmetric_quantize_inputs=is_asymmetric,
    )
    return model.build([y]), inputs


def with_4_bit_inputs(seed, spec, dilation):
    """A FULLY_CONNECTED whose `quant_spec` has it round its input to 4 bits, in blocks."""
    rng, model = np.random.default_rng(seed), Model()
    rows, depth, columns = _product_sizes(rng, 32)
    values = rng.standard_normal((rows, depth)) * rng.choice([0, 0.1, 1, 5], depth // 32).repeat(32)
    operands = [
        model.input(values.shape, "float32"),
        weights(rng, model, (columns, depth), "int2", "channel"),
        model.constant(rng.standard_normal(columns).astype(np.float32)),
    ]
    y = model.tensor((), "float32")
    options = flatbuffers.flexbuffers.Dumps({"spec": spec, "act_dilation": dilation})
    activation = ACTIVATIONS[seed % len(ACTIVATIONS)]
    model.operator(
        "FULLY_CONNECTED",
        operands,
        [y],
        quant_spec=list(options),
        fused_activation_function=activation,
    )
    return model.build([y]), [values.astype(np.float32)]


def batch_matmul(seed, kind, *, computed=False):
    """int8 times a right-hand side with a block shape."""
    rng, model = np.random.default_rng(seed), Model()
    rows, depth, columns = _product_sizes(rng, 1)
    adj_x, adj_y = (bool(flag) for flag in rng.integers(0, 2, 2))
    left_batches, right_batches = [((), ()), ((2,), ()), ((3,), (3,)), ((2, 1), (1, 3))][seed % 4]
    left = integers(rng, (*left_batches, *((depth, rows) if adj_x else (rows, depth))), "int8")
    x = model.input(left.shape, "int8", 0.02, rng.integers(-128, 128))
    shape = (*right_batches, *((columns, depth) if adj_y else (depth, columns)))
    w, values = with_block_shape(rng, model, shape, kind, computed=computed)
    y = model.tensor((), "int8", 0.3, rng.integers(-20, 20))
    model.operator("BATCH_MATMUL", [x, w], [y], adj_x=adj_x, adj_y=adj_y)
    return model.build([y]), [left, values][: 1 + computed]


def _smallest(make, *arguments, **options):
    return min((make(seed, *arguments, **options)[0] for seed in range(8)), key=len)


def seeds():
    """For the fuzzers."""
    for i, kind in enumerate(RANGES):
        yield _smallest(embedding_lookup, kind, "shape", ["float32", "float16"][i % 2])
        yield _smallest(dequantize, kind)
        yield _smallest(fully_connected, kind, "shape", ["float32", "float16", "int8"][i % 3])
        yield _smallest(batch_matmul, kind, computed=kind == "int8")
    for scaling in ("tensor", "channel", "size"):
        yield _smallest(fully_connected, "int4", scaling)
        yield _smallest(embedding_lookup, "int4", scaling)
    yield _smallest(embedding_lookup, "uint8", "channel")
    yield _smallest(with_4_bit_inputs, "cint2_fp32_int4_e8m0_drq", 1.5)
    yield from (hadamard_rotation((2, 3 * size), size) for size in (2, 64))
