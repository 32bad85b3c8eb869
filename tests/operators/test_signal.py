"""Fourier transforms, the parts of complex numbers, spectrograms and cepstra."""

import numpy as np
import pytest

import elkhorn
from support import oracle, signal_cases
from support.oracle import random_array, run_elkhorn, run_reference


def random_shape(rng, rank, largest=4):
    return tuple(int(size) for size in rng.integers(1, largest, rank, endpoint=True))


@pytest.mark.parametrize("seed", range(40))
def test_transform_of_rows(seed):
    rng = np.random.default_rng(seed)
    length = 2 ** (1 + seed % 12)
    width = length if seed < 12 else int(rng.integers(1, 2 * length))
    x = random_array(rng, (*random_shape(rng, seed % 3), int(rng.integers(1, 3)), width), "float32")
    oracle.assert_operator(signal_cases.transform(x.shape, [1, length]), [x], rtol=2e-7, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_transform_of_images(seed):
    rng = np.random.default_rng(seed)
    lengths = [2 ** int(power) for power in rng.integers(1, 8, 2)]
    sides = [int(rng.integers(1, 2 * length)) for length in lengths] if seed % 3 else lengths
    x = random_array(rng, (*random_shape(rng, seed % 3), *sides), "float32")
    oracle.assert_operator(signal_cases.transform(x.shape, lengths), [x], atol=3e-5)


@pytest.mark.parametrize("height", [1, 8])
def test_transform_with_a_width_of_one(height):
    x = random_array(np.random.default_rng(0), (2, 5, 3), "float32")
    wanted = np.fft.rfft2(x.astype(np.float64), (height, 1)).astype(np.complex64)
    oracle.assert_operator(signal_cases.transform(x.shape, [height, 1]), [x], [wanted])


@pytest.mark.parametrize("shape", [(0, 1, 8), (2, 0, 8), (2, 3, 0)])
def test_transform_of_nothing_is_zeros(shape):
    wanted = np.zeros((shape[0], 2, 5), np.complex64)
    model = signal_cases.transform(shape, [2, 8])
    oracle.assert_outputs(model, [np.zeros(shape, np.float32)], [wanted])


def test_quiet_bins_beside_a_loud_tone_keep_their_logarithms():
    x = (np.sin(np.arange(96 * 512).reshape(96, 1, 512) * 0.3) * np.hanning(512)).astype(np.float32)
    model = signal_cases.transform(x.shape, [1, 512])
    [wanted], [got] = run_reference(model, [x]), run_elkhorn(model, [x], threads=3)
    assert abs(wanted).min() < 1e-8 * abs(wanted).max()
    np.testing.assert_allclose(np.log(abs(got)), np.log(abs(wanted)), atol=1e-4)


@pytest.mark.parametrize("lengths", [[1, 8], [1, 64], [4, 64]])
def test_real_bins_and_silence_have_the_phases_of_litert(lengths):
    x = random_array(np.random.default_rng(0), (20, *lengths), "float32")
    x[0] = 0
    model = signal_cases.transform(x.shape, lengths)
    [wanted], [got] = run_reference(model, [x]), run_elkhorn(model, [x])
    np.testing.assert_allclose(np.angle(got), np.angle(wanted), atol=1e-3)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("name", signal_cases.COMPLEX_PARTS)
def test_complex_parts(name, dtype):
    rng = np.random.default_rng(0)
    for shape in [(), (0, 3), (70_001,), *(random_shape(rng, rank, 6) for rank in range(1, 6))]:
        model, x = signal_cases.complex_part(name, shape, dtype), random_array(rng, shape, dtype)
        oracle.assert_operator(model, [x], rtol=np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_magnitudes_of_extreme_numbers(dtype):
    limits = np.finfo(dtype)
    parts = [0, limits.smallest_subnormal, limits.tiny, -limits.max / 2, np.inf, -np.inf, np.nan]
    x = np.array([complex(real, imaginary) for real in parts for imaginary in parts], dtype)
    model = signal_cases.complex_part("COMPLEX_ABS", x.shape, dtype)
    oracle.assert_outputs(model, [x], [np.hypot(x.real, x.imag)], rtol=limits.eps, atol=0)


@pytest.mark.parametrize("seed", range(40))
def test_spectrogram(seed):
    rng = np.random.default_rng(seed)
    window = [2, 3, 16, 480, 512, 640][seed] if seed < 6 else int(rng.integers(2, 300))
    options = {"window_size": window, "stride": int(rng.integers(1, 2 * window))}
    if seed % 3:
        options["magnitude_squared"] = seed % 3 == 1
    x = random_array(rng, (rng.integers(1, 9 * window), rng.integers(1, 4)), "float32")
    oracle.assert_operator(signal_cases.spectrogram(x.shape, **options), [x], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_mfcc(seed):
    rng = np.random.default_rng(seed)
    rate, bands = int(rng.choice([8000, 16000, 22050, 44100])), int(rng.integers(1, 64))
    highest = [rate // 2, 4000, float(rng.uniform(1000, rate / 2))][seed % 3]
    lowest = [0, 20, 125.5, 900][seed % 4]
    shape = (rng.integers(1, 3), rng.integers(1, 40), rng.choice([2, 9, 100, 257, 513]))
    x = random_array(rng, shape, "float32") ** 2
    x[:, 1:2] = 0
    model = signal_cases.mfcc(shape, rate, lowest, highest, bands, int(rng.integers(bands) + 1))
    oracle.assert_operator(model, [x])


def test_mfcc_of_no_frames():
    x = np.zeros((2, 0, 257), np.float32)
    oracle.assert_matches_reference(signal_cases.mfcc(x.shape), [x])


def test_mfcc_follows_a_rate_that_changes():
    """At the lowest, the filters reach beyond the spectrum."""
    model, x = signal_cases.mfcc((1, 3, 257), rate=None), np.ones((1, 3, 257), np.float32)
    with elkhorn.open("cpu") as device:
        package = device.load(model)
        for rate in (16000, 8000, 7990, 7000):
            inputs = [x, np.array(rate, np.int32)]
            oracle.assert_close(package.run(inputs), run_reference(model, inputs))
        with pytest.raises(elkhorn.InvalidArgumentError, match="the sample rate is 0"):
            package.run([x, np.array(0, np.int32)])


REFUSED = {
    "length is 400, and must be a power of two": signal_cases.transform((1, 400), [1, 400]),
    "length is 0, and must be a power of two": signal_cases.transform((1, 4), [0, 4]),
    "length is 33554432, and the limit is 16777216": signal_cases.transform((1, 4), [1, 2**25]),
    "height is 2097152, and the limit is 1048576": signal_cases.transform((1, 4), [2**21, 2]),
    "has 1 values, and must have 2": signal_cases.transform((1, 4), [4]),
    "must have 2 to": signal_cases.transform((4,), [1, 4]),
    "is float32, and must be complex64": signal_cases.transform((1, 4), [1, 4], "float32"),
    "is float32, and must be float64": signal_cases.complex_part("REAL", (2,), "complex128", "f4"),
    "complex64, complex128": signal_cases.complex_part("IMAG", (2,), "float32"),
    "'window_size' is 1,": signal_cases.spectrogram((9, 1), window_size=1, stride=1),
    "from 2 to 16777216": signal_cases.spectrogram((9, 1), window_size=2**24 + 1, stride=1),
    "'stride' is missing": signal_cases.spectrogram((9, 1), window_size=4),
    "must have 2 dimensions": signal_cases.spectrogram((9,), window_size=4, stride=1),
    "limits are 500 and 400 Hz": signal_cases.mfcc((1, 1, 9), lowest=500, highest=400),
    "limits are -1 and": signal_cases.mfcc((1, 1, 9), lowest=-1),
    "41 coefficients": signal_cases.mfcc((1, 1, 9), coefficients=41),
    "4097 filter bank channels, and the limit is 4096": signal_cases.mfcc((1, 1, 9), bands=4097),
    "has 1 bins": signal_cases.mfcc((1, 1, 1)),
    "has 16777217 bins": signal_cases.mfcc((1, 1, 2**24 + 1)),
    "must have 3 dimensions": signal_cases.mfcc((1, 9)),
    "has 2 values, and must have 1": signal_cases.mfcc((1, 1, 9), rate=[8000, 8000]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_models_are_refused(message):
    errors = (elkhorn.InvalidModelError, elkhorn.UnsupportedError)
    with elkhorn.open("cpu") as device, pytest.raises(errors, match=message):
        device.load(REFUSED[message])
