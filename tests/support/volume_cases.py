"""Random models of CONV_3D and CONV_3D_TRANSPOSE, and inputs for them. Needs no elkhorn."""

import numpy as np

from support.tflite_writer import Model


def windows(sizes, taps, strides, dilations, padding):
    """How many windows there are along each axis."""
    covered = (np.subtract(taps, 1) * dilations + 1) if padding == "VALID" else 1
    return np.maximum((np.subtract(sizes, covered) + strides) // strides, 0).tolist()


def volume(
    rng,
    sizes=(4, 5, 6),
    taps=(3, 3, 3),
    channels=(2, 3),
    *,
    transposed=False,
    batch=1,
    strides=(1, 1, 1),
    dilations=(1, 1, 1),
    padding="SAME",
    biases=True,
    **options,
):
    """The model, not yet built, and its inputs. `sizes` are the output's if it is transposed."""
    model, (inputs, outputs) = Model(), channels
    given = windows(sizes, taps, strides, dilations, padding) if transposed else sizes
    values = rng.standard_normal((batch, *given, inputs), np.float32)
    x = model.input(values.shape, "float32")
    weights = rng.standard_normal((*taps, *channels[:: -1 if transposed else 1]), np.float32)
    w = model.constant(weights / np.float32(np.sqrt(np.prod(taps) * inputs)))
    operands = [model.constant([batch, *sizes, outputs]), w, x] if transposed else [x, w]
    if biases:
        operands.append(model.constant(rng.standard_normal(outputs, np.float32)))
    for axis, stride, dilation in zip("dhw", strides, dilations, strict=True):
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    model.outputs = [model.tensor((), "float32")]
    name = "CONV_3D_TRANSPOSE" if transposed else "CONV_3D"
    model.operator(name, operands, model.outputs, padding=padding, **options)
    return model, [values]


def random_volume(seed, transposed):
    rng = np.random.default_rng(seed)
    taps, strides = rng.integers(1, 5, 3), rng.integers(1, 2 + seed % 4, 3)
    dilations = rng.integers(1, rng.choice([2, 2, 4, 7]), 3)
    padding = rng.choice(["SAME", "VALID"])
    sizes = rng.integers(1, 9, 3) + (taps - 1) * dilations * (padding == "VALID")
    model, inputs = volume(
        rng,
        sizes.tolist(),
        taps,
        (rng.choice([1, 3, 8]), rng.choice([1, 2, 5, 16, 19, 70])),
        transposed=transposed,
        batch=int(rng.integers(1, 3)),
        strides=strides,
        dilations=dilations,
        padding=padding,
        biases=rng.random() < 0.7,
        fused_activation_function=rng.choice(["NONE", "NONE", "RELU", "RELU_N1_TO_1", "RELU6"]),
    )
    return model.build(model.outputs), inputs
