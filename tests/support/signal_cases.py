"""Models of the operators on sound, complex numbers and random numbers. Needs no elkhorn."""

import numpy as np

from support.tflite_writer import Model

COMPLEX_PARTS = ["REAL", "IMAG", "COMPLEX_ABS"]
DISTRIBUTIONS = ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"]
ALGORITHMS = {"DEFAULT": 0, "PHILOX": 1, "THREEFRY": 2}


def transform(shape, lengths, result="complex64"):
    model = Model()
    y = model.tensor((), result)
    model.operator("RFFT2D", [model.input(shape, "float32"), model.constant(lengths)], [y])
    return model.build([y])


def complex_part(name, shape, dtype, result=None):
    model = Model()
    y = model.tensor((), result or np.finfo(dtype).dtype)
    model.operator(name, [model.input(shape, dtype)], [y])
    return model.build([y])


def spectrogram(shape, **options):
    model = Model()
    y = model.tensor((), "float32")
    model.custom("AudioSpectrogram", [model.input(shape, "float32")], [y], options)
    return model.build([y])


def mfcc(shape, rate=16000, lowest=20, highest=4000, bands=40, coefficients=13):
    """A `rate` of None is the second input."""
    model = Model()
    x, y = model.input(shape, "float32"), model.tensor((), "float32")
    options = {
        "lower_frequency_limit": lowest,
        "upper_frequency_limit": highest,
        "filterbank_channel_count": bands,
        "dct_coefficient_count": coefficients,
    }
    rate = model.input((), "int32") if rate is None else model.constant(rate)
    model.custom("Mfcc", [x, rate], [y], options)
    return model.build([y])


def distribution(name, shape, seeds, *, copies=1, result="float32"):
    """A `shape` that is a number is the length of an input, which has the sizes."""
    model = Model()
    is_input = isinstance(shape, int)
    sizes = model.input((shape,), "int32") if is_input else model.constant(shape)
    outputs = [model.tensor((), result) for _ in range(copies)]
    for y in outputs:
        model.operator(name, [sizes], [y], seed=seeds[0], seed2=seeds[1])
    return model.build(outputs)


def multinomial(shape, samples, seeds, result="int64"):
    """A `samples` of None is the second input."""
    model = Model()
    logits, y = model.input(shape, "float32"), model.tensor((), result)
    samples = model.input((), "int32") if samples is None else model.constant(samples)
    model.operator("MULTINOMIAL", [logits, samples], [y], seed=seeds[0], seed2=seeds[1])
    return model.build([y])


def bit_generator(algorithm, state_length, shape, dtype):
    model = Model()
    outputs = [model.tensor((state_length,), "uint64"), model.tensor(shape, dtype)]
    state = model.input((state_length,), "uint64")
    model.operator("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm)
    return model.build(outputs)


def seeds():
    """For the fuzzers."""
    yield transform((3, 1, 50), [1, 64])
    yield transform((2, 5, 20), [8, 16])
    for dtype in ("complex64", "complex128"):
        yield from (complex_part(name, (3, 7), dtype) for name in COMPLEX_PARTS)
    yield spectrogram((90, 2), window_size=40, stride=16, magnitude_squared=True)
    yield mfcc((1, 3, 33), bands=8, coefficients=5)
    yield from (distribution(name, [3, 5], (7, 9)) for name in DISTRIBUTIONS)
    yield from (multinomial((2, 6), 5, (7, 9), dtype) for dtype in ("int32", "int64"))
    yield bit_generator(ALGORITHMS["PHILOX"], 3, (3, 5), "uint32")
    yield bit_generator(ALGORITHMS["THREEFRY"], 2, (3, 5), "int64")
