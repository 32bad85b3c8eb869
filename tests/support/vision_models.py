"""Models that let a test see what elkhorn.vision feeds them, and choose what they answer."""

import io
import zipfile

import numpy as np

from support.tflite_writer import Model


def _copy(model, source, shape, dtype, *quantization):
    result = model.tensor(shape, dtype, *quantization)
    model.operator("RESHAPE", [source, model.constant(list(shape))], [result])
    return result


def answering(
    *outputs,
    takes=(1, 64, 64, 3),
    dtype="uint8",
    scale=None,
    zero_point=0,
    files=None,
    metadata=None,
):
    """Whatever the picture, gives `outputs`: arrays, or tuples of an array, a scale and a zero."""
    model = Model()
    model.input(takes, dtype, scale, zero_point)
    if metadata:
        model.metadata["TFLITE_METADATA"] = metadata
    results = []
    for output in outputs:
        values, *quantization = output if isinstance(output, tuple) else (output,)
        values = np.asarray(values, None if isinstance(values, np.ndarray) else np.float32)
        constant = model.constant(values, *quantization)
        results.append(_copy(model, constant, values.shape, values.dtype, *quantization))
    return with_files(model.build(results), files)


def with_files(model, files):
    """`model` with a zip archive of `files`, a dict by name, at its end."""
    if not files:
        return model
    file = io.BytesIO(model)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def brightest_channel():
    """A classifier of 4 x 4 pictures, whose three scores are the means of red, green and blue."""
    model = Model()
    x = model.input((1, 4, 4, 3), "uint8", 1 / 255)
    y = model.tensor((1, 3), "uint8", 1 / 255)
    model.operator("MEAN", [x, model.constant([1, 2])], [y], keep_dims=False)
    return model.build([y])


def flat(colour, height=8, width=8):
    return np.full((height, width, len(colour)), colour, np.uint8)
