"""Streams a WAV file through a stateful audio model, and prints its output for each chunk.

The model takes one chunk of raw samples, from -1 to 1, and remembers the sound before it. One such
model is lyra/model_coeffs/soundstream_encoder.tflite in github.com/google/lyra.

python stream_wav.py soundstream_encoder.tflite speech.wav
python stream_wav.py soundstream_encoder.tflite speech.wav --save features.npy
"""

import argparse
import math
import wave
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

import elkhorn


def chunks(sound: wave.Wave_read, shape: tuple[int, ...]) -> Iterator[NDArray[np.float32]]:
    """Mixes the channels into one, and fills the last chunk with silence."""
    size, channels = math.prod(shape), sound.getnchannels()
    while data := sound.readframes(size):
        frames = len(data) // (2 * channels)  # a file that was cut short may end inside a frame
        samples = np.frombuffer(data, np.int16, frames * channels).reshape(frames, channels)
        chunk = np.zeros(size, np.float32)
        chunk[:frames] = samples.mean(axis=1) / 32768
        yield chunk.reshape(shape)


def open_sound(path: str, rate: int) -> wave.Wave_read:
    advice = f"Convert it with: ffmpeg -i {path} -ar {rate} -ac 1 -c:a pcm_s16le converted.wav"
    try:
        sound = wave.open(path, "rb")  # noqa: SIM115
    except (wave.Error, EOFError):
        raise SystemExit(f"{path} is not a plain PCM WAV file. {advice}") from None
    bits, found_rate = 8 * sound.getsampwidth(), sound.getframerate()
    if (bits, found_rate) != (16, rate):
        sound.close()
        raise SystemExit(
            f"{path} has {bits} bits at {found_rate} Hz, and needs 16 bits at {rate} Hz. {advice}"
        )
    return sound


def stream(package: elkhorn.Package, sound: wave.Wave_read, save: str | None) -> None:
    shape = package.inputs[0].shape
    if len(package.inputs) != 1 or math.prod(shape) != max(shape, default=0):
        shapes = ", ".join(str(tensor.shape) for tensor in package.inputs)
        raise SystemExit(f"the model must take one row of samples, but it takes {shapes}")
    seconds = math.prod(shape) / sound.getframerate()
    kept = []
    # The package keeps the state between chunks. Call reset_state() before another recording.
    results = package.map(chunks(sound, shape), quantize=True, dequantize=True)
    for index, outputs in enumerate(results):
        summary = np.array2string(outputs[0].ravel(), precision=3, threshold=6)
        print(f"{index * seconds:7.2f} s  {summary}")
        if save:
            kept.append(outputs[0])
    if save:
        np.save(save, kept)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("wav")
    parser.add_argument("--rate", type=int, default=16000, help="the model's sample rate, in Hz")
    parser.add_argument("--device")
    parser.add_argument("--save", help="a .npy file for the first output of every chunk")
    options = parser.parse_args()
    try:
        with (
            open_sound(options.wav, options.rate) as sound,
            elkhorn.load(options.model, options.device) as package,
        ):
            stream(package, sound, options.save)
    except (OSError, elkhorn.Error) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
