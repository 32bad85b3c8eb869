"""examples/stream_wav.py."""

import runpy
import wave
from pathlib import Path

import numpy as np
import pytest

from support.data import ROOT, shared_file
from support.oracle import run_reference_in_turn
from support.sounds import SPEECH_RATE, WAKE_WORDS, speech
from support.tflite_writer import Model


def echo(shape=(1, 160)):
    """Adds half of its last output to each chunk."""
    model = Model()
    start = model.subgraph()
    silence = start.constant(np.zeros(shape, np.float32))
    start.operator("ASSIGN_VARIABLE", [start.handle("last"), silence], [])
    model.operator("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handle = model.handle("last")
    last, half, y = (model.tensor(shape, "float32") for _ in range(3))
    model.operator("READ_VARIABLE", [handle], [last])
    model.operator("MUL", [last, model.constant(0.5)], [half])
    model.operator("ADD", [model.input(shape, "float32"), half], [y])
    model.operator("ASSIGN_VARIABLE", [handle, y], [])
    return model.build([y])


def write_wav(samples, rate=SPEECH_RATE):
    """`samples` has a column for each channel."""
    with wave.open("sound.wav", "wb") as file:
        file.setparams((samples.shape[1], samples.itemsize, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


@pytest.fixture
def stream(tmp_path, monkeypatch):
    """Runs the example on a model and sound.wav, and gives what it saved."""
    monkeypatch.chdir(tmp_path)
    arguments = ["model.tflite", "sound.wav", "--device", "cpu", "--save", "saved.npy"]
    monkeypatch.setattr("sys.argv", ["stream_wav.py", *arguments])

    def run(model):
        Path("model.tflite").write_bytes(model)
        runpy.run_path(str(ROOT / "examples/stream_wav.py"), run_name="__main__")
        return np.load("saved.npy")

    return run


def streamed_by_litert(model, samples, size):
    padded = np.pad(samples / 32768, (0, -len(samples) % size)).astype(np.float32)
    calls = [[chunk] for chunk in padded.reshape(-1, 1, size)]
    return np.array([outputs[0] for outputs in run_reference_in_turn(model, calls)])


def test_a_stereo_file_is_mixed_and_its_last_chunk_filled(stream, capsys):
    samples = np.random.default_rng(0).integers(-(2**15), 2**15, (1000, 2), np.int16)
    write_wav(samples)
    wanted = streamed_by_litert(echo(), samples.mean(axis=1), 160)
    np.testing.assert_allclose(stream(echo()), wanted, atol=1e-6)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 7 and lines[-1].split()[:2] == ["0.06", "s"]


def test_lyra_encodes_speech_as_on_litert(stream):
    model = shared_file("zoo/models/lyra_soundstream_encoder.tflite").read_bytes()
    samples = speech(WAKE_WORDS["alexa"])[SPEECH_RATE // 3 : -SPEECH_RATE]
    write_wav(samples[:, None])
    got, wanted = stream(model), streamed_by_litert(model, samples, 320)
    # Its int8 layers follow float ones, so a last digit can become a step.
    assert np.std(got - wanted) < 0.02 * np.diff(wanted, axis=0).std()


@pytest.mark.parametrize(
    ("dtype", "rate", "message"),
    [("int16", 44100, "16 bits at 44100 Hz"), ("uint8", 16000, "8 bits at 16000 Hz")],
)
def test_another_rate_or_width_is_explained(stream, dtype, rate, message):
    write_wav(np.zeros((9, 1), dtype), rate)
    with pytest.raises(SystemExit, match=f"has {message}, and needs 16 bits at 16000 Hz.*ffmpeg"):
        stream(echo())


def test_other_mistakes_are_explained(stream):
    with pytest.raises(SystemExit, match=r"No such file.*sound\.wav"):
        stream(echo())
    Path("sound.wav").write_bytes(b"ID3 and the rest of an MP3 file")
    with pytest.raises(SystemExit, match="not a plain PCM WAV file"):
        stream(echo())
    write_wav(np.zeros((9, 1), np.int16))
    with pytest.raises(SystemExit, match=r"one row of samples, but it takes \(1, 3, 40\)"):
        stream(echo((1, 3, 40)))
