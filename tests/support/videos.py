"""Makes small videos and animations with known frames, and reads saved ones back."""

import os
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from support.vision_models import flat

PRIMARIES = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]


def cycle(count, height=48, width=64):
    """Red, green, blue, red and so on: `brightest_channel` gives frame n the class n % 3."""
    return [flat(PRIMARIES[number % 3], height, width) for number in range(count)]


def noise(count, height=48, width=64):
    return list(np.random.default_rng(1).integers(0, 256, (count, height, width, 3), np.uint8))


def _add_silence(output, stream, seconds):
    for start in range(0, round(seconds * 48000), 960):
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 1920), np.int16), "s16", "stereo")
        frame.sample_rate, frame.pts = 48000, start
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


def write_clip(
    path, frames, *, codec="libx264", milliseconds=None, audio=None, muxer=None, **settings
):
    """At 25 frames a second, unless `milliseconds` has their times. `audio` is (codec, seconds)."""
    frames = [
        av.VideoFrame.from_ndarray(each, "rgb24") if isinstance(each, np.ndarray) else each
        for each in frames
    ]
    tick = Fraction(1, 1000 if milliseconds else 25)
    with av.open(os.path.abspath(path), "w", container_options=muxer) as output:
        stream = output.add_stream(codec, 25)
        size = {"width": frames[0].width, "height": frames[0].height}
        for name, value in {**size, "time_base": tick, **settings}.items():
            setattr(stream.codec_context, name, value)
        sound = audio and output.add_stream(audio[0], 48000)
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = milliseconds[number] if milliseconds else number, tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
        if sound:
            _add_silence(output, sound, audio[1])
    return path


def write_animation(path, frames, **options):
    first, *others = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def played(path):
    """Each frame's time and RGB pixels, as FFmpeg decodes them."""
    with av.open(os.path.abspath(path)) as video:
        frames = list(video.decode(video=0))
    assert not any(frame.is_corrupt for frame in frames)
    return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in frames]


def packets(path, kind="video"):
    """The time, place in the file and content of each."""
    with av.open(os.path.abspath(path)) as video:
        found = (packet for packet in video.demux(**{kind: 0}) if packet.size)
        return [(float((p.pts or 0) * p.time_base), p.pos, bytes(p)) for p in found]
