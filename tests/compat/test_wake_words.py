"""Home Assistant's two wake-word packages hear the same on elkhorn as on LiteRT.

They call TensorFlow Lite's C library through ctypes, so an `Interpreter` stands behind those calls.
"""

import ctypes
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

from elkhorn import compat
from support.sounds import WAKE_WORDS, speech

micro = pytest.importorskip("pymicro_wakeword")
open_wake_word = pytest.importorskip("pyopen_wakeword")

REFERENCE = functools.partial(
    litert.Interpreter, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF
)
C_TYPES = {np.uint8: 3, np.int8: 9}


def _value(argument):
    return getattr(argument, "value", argument)


def c_library(interpreter_class):
    """The functions that the packages call. A tensor is its details, with its interpreter."""

    def tensor(interpreter, details, position):
        return SimpleNamespace(owner=interpreter, **details[_value(position)])

    def resize(interpreter, position, sizes, _):
        index = interpreter.get_input_details()[_value(position)]["index"]
        interpreter.resize_tensor_input(index, list(sizes))

    def write(t, address, size):
        data = ctypes.string_at(address, _value(size))
        t.owner.set_tensor(t.index, np.frombuffer(data, t.dtype).reshape(t.shape))

    def read(t, address, size):
        ctypes.memmove(address, t.owner.get_tensor(t.index).tobytes(), _value(size))

    return SimpleNamespace(
        TfLiteModelCreateFromFile=bytes.decode,
        TfLiteModelDelete=lambda _: None,
        TfLiteInterpreterCreate=lambda path, _: interpreter_class(path),
        TfLiteInterpreterDelete=lambda _: None,
        TfLiteInterpreterResizeInputTensor=resize,
        TfLiteInterpreterAllocateTensors=lambda i: i.allocate_tensors(),
        TfLiteInterpreterInvoke=lambda i: i.invoke(),
        TfLiteInterpreterGetInputTensor=lambda i, n: tensor(i, i.get_input_details(), n),
        TfLiteInterpreterGetOutputTensor=lambda i, n: tensor(i, i.get_output_details(), n),
        TfLiteTensorType=lambda t: C_TYPES[t.dtype],
        TfLiteTensorNumDims=lambda t: len(t.shape),
        TfLiteTensorDim=lambda t, axis: int(t.shape[axis]),
        TfLiteTensorByteSize=lambda t: t.owner.get_tensor(t.index).nbytes,
        TfLiteTensorQuantizationParams=lambda t: SimpleNamespace(
            scale=t.quantization[0], zero_point=t.quantization[1]
        ),
        TfLiteTensorCopyFromBuffer=write,
        TfLiteTensorCopyToBuffer=read,
    )


def run_on(interpreter_class, package, monkeypatch):
    def start(self, _):
        self.lib = c_library(interpreter_class)

    monkeypatch.setattr(package.wakeword.TfLiteWakeWord, "__init__", start)


@functools.cache
def recording():
    """Each wake word in turn."""
    return np.concatenate([speech(phones) for phones in WAKE_WORDS.values()])


@pytest.mark.parametrize("word", micro.Model, ids=lambda word: word.value)
def test_micro_wake_word(word, monkeypatch):
    features = list(micro.MicroWakeWordFeatures().process_streaming(recording().tobytes()))
    heard = []
    for interpreter_class in (compat.Interpreter, REFERENCE):
        run_on(interpreter_class, micro, monkeypatch)
        detector = micro.MicroWakeWord.from_builtin(word)
        heard.append(np.array([detector.process_streaming_prob(each) for each in features]))
    np.testing.assert_allclose(*heard, atol=1 / 256)
    assert heard[0].max() > 0.1


def test_open_wake_word(monkeypatch):
    heard = []
    for interpreter_class in (compat.Interpreter, litert.Interpreter):
        run_on(interpreter_class, open_wake_word, monkeypatch)
        features = open_wake_word.OpenWakeWordFeatures.from_builtin()
        chunks = np.array_split(recording(), 16)
        embeddings = [each for c in chunks for each in features.process_streaming(c.tobytes())]
        heard.append([])
        for detector in map(open_wake_word.OpenWakeWord.from_builtin, open_wake_word.Model):
            heard[-1] += [p for each in embeddings for p in detector.process_streaming(each)]
    np.testing.assert_allclose(*heard, rtol=1e-3)
    assert max(heard[0]) > 0.5
