"""`vision.read_video` on files."""

import os
import struct
import threading
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import elkhorn
from elkhorn import vision
from support.videos import cycle, noise, packets, write_animation, write_clip
from support.vision_models import brightest_channel, flat
from support.waiting import run_python, wait_until

INDEX_FIRST = {"movflags": "faststart"}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def channels(frames):
    return [int(frame.pixels[-1, -1].argmax()) for frame in frames]


def until_failure(path, complaint):
    frames = []
    with pytest.raises(elkhorn.InvalidArgumentError, match=complaint):
        for frame in vision.read_video(path):
            frames.append(frame)
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "audio"),
    [
        ("a.mp4", "libx264", None),
        ("a.mov", "libx265", None),
        ("a.mkv", "libx264", None),
        ("a.webm", "libvpx-vp9", None),
        ("a.avi", "libx264", None),
        ("a.avi", "mpeg4", ("mp2", 2)),
        ("a.ts", "libx264", None),
        ("a.mpg", "mpeg2video", None),
        ("a.flv", "libx264", None),
        ("a.wmv", "wmv2", None),
        ("a.h264", "libx264", None),
        ("12:30 %d é.mp4", "libx264", ("aac", 2)),
    ],
)
def test_every_frame_comes_in_order_with_its_time(name, codec, audio):
    frames = list(vision.read_video(write_clip(name, cycle(12), codec=codec, audio=audio)))
    assert [frame.number for frame in frames] == list(range(12))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 25, abs=1e-3)
    assert channels(frames) == [0, 1, 2] * 4


@pytest.mark.parametrize("name", ["a.mkv", "a.flv"])
def test_sound_that_outlasts_the_pictures_is_no_sign_of_a_cut(name):
    assert len(list(vision.read_video(write_clip(name, cycle(6), audio=("aac", 3))))) == 6


def test_a_model_takes_the_frames_whatever_color_says():
    with vision.Model(brightest_channel()) as model:
        found = model.stream(vision.read_video(write_clip("a.mp4", cycle(6))), color="bgr")
        assert [(f.number, result[0].id) for f, result in found] == [(n, n % 3) for n in range(6)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_is_kept(name):
    times = [0, 10, 50, 700, 733, 2000]
    frames = vision.read_video(write_clip(name, cycle(6), milliseconds=times, max_b_frames=0))
    assert [frame.time * 1000 for frame in frames] == pytest.approx(times)


def test_a_jump_of_hours_is_closed():
    write_clip("a.mkv", cycle(3), milliseconds=[0, 40, 30_000_000], max_b_frames=0)
    assert [frame.time for frame in vision.read_video("a.mkv")] == [0, 0.04, 0.08]


def test_joined_recordings_change_size_and_their_time_goes_on():
    parts = write_clip("a.ts", cycle(6)), write_clip("b.ts", cycle(6, 96, 80))
    Path("both.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    frames = list(vision.read_video("both.ts"))
    assert [frame.pixels.shape[:2] for frame in frames] == [(48, 64)] * 6 + [(96, 80)] * 6
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 25)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda stored: np.rot90(stored, -1)),  # A phone held upright.
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda stored: np.rot90(stored, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda stored: stored.swapaxes(0, 1)),
    ],
)
def test_the_tracks_matrix_turns_the_frames(matrix, shown):
    stored = flat((0, 0, 0), 32, 64)
    stored[:16, :16] = 255
    content = bytearray(Path(write_clip("a.mp4", [stored] * 2)).read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    Path("a.mp4").write_bytes(content)
    for frame in vision.read_video("a.mp4"):
        np.testing.assert_allclose(frame.pixels, shown(stored), atol=30)


def test_wide_pixels_become_square():
    write_clip("a.mp4", cycle(2), sample_aspect_ratio=Fraction(3, 2))
    assert {frame.pixels.shape for frame in vision.read_video("a.mp4")} == {(48, 96, 3)}


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "kr", "kb"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_colours_follow_the_stated_matrix_and_range(matrix, kr, kb, is_full, bits):
    red, green, blue = colour = np.array([220, 40, 90])
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    chroma = np.array([(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)])
    yuv = [luma, *chroma + 128] if is_full else [16 + luma * 219 / 255, *chroma * 224 / 255 + 128]
    layout, dtype = ("yuv420p", np.uint8) if bits == 8 else ("yuv420p10le", np.uint16)
    stored = av.VideoFrame(64, 48, layout)
    for plane, value in zip(stored.planes, yuv, strict=True):
        np.frombuffer(plane, dtype)[:] = round(value * 2 ** (bits - 8))
    tags = {"colorspace": matrix, "color_range": 2 if is_full else 1}
    stored.colorspace, stored.color_range = tags.values()
    write_clip("a.mkv", [stored], codec="ffv1", pix_fmt=layout, **tags)
    (frame,) = vision.read_video("a.mkv")
    np.testing.assert_allclose(frame.pixels[20, 20], colour, atol=3)


@pytest.mark.parametrize("into_packet", [0, 200])
@pytest.mark.parametrize(
    ("name", "muxer"), [("a.mp4", INDEX_FIRST), ("a.mkv", None), ("a.avi", None), ("a.flv", None)]
)
def test_a_cut_file_gives_its_frames_and_then_fails(name, muxer, into_packet):
    write_clip(name, noise(30), muxer=muxer, max_b_frames=0)
    os.truncate(name, packets(name)[20][1] + into_packet)
    assert len(until_failure(name, f"{name} is cut short")) in (20, 21)


def test_frames_after_damage_are_read_and_the_damage_is_reported():
    write_clip("a.mp4", noise(30), gop_size=5, max_b_frames=0)
    with open("a.mp4", "r+b") as file:
        file.seek(packets("a.mp4")[12][1])
        file.write(b"\xff" * 64)
    assert until_failure("a.mp4", "damaged near frame 12")[-1].time == pytest.approx(29 / 25)


def test_what_is_no_video_is_refused_by_name():
    os.truncate(write_clip("unfinished.mp4", noise(9)), 3000)
    Path("empty.mp4").touch()
    Path("notes.txt").write_text("words\n" * 999)
    with wave.open("song.wav", "wb") as song:
        song.setparams((1, 2, 8000, 0, "NONE", ""))
        song.writeframes(bytes(800))
    os.mkfifo("pipe.mp4")
    for name in [*os.listdir(), "gone.mp4", "."]:
        with pytest.raises(elkhorn.Error, match=name):
            vision.read_video(name)


def test_frames_over_the_limit_are_not_decoded():
    Image.new("L", (8200, 8200)).save("a.jpg")
    Path("a.mjpeg").write_bytes(Path("a.jpg").read_bytes() * 2)
    assert until_failure("a.mjpeg", "over 67108864 pixels") == []


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_has_each_frames_own_delay(name):
    frames = list(vision.read_video(write_animation(name, cycle(4), duration=[50, 200, 10, 70])))
    assert [frame.time for frame in frames] == [0, 0.05, 0.25, 0.35]
    assert channels(frames) == [0, 1, 2, 0]


def test_an_apngs_still_is_no_frame():
    write_animation("a.png", cycle(3), duration=50, default_image=True)
    assert channels(vision.read_video("a.png")) == [1, 2]


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_a_cut_animation_gives_its_frames_and_then_fails(name):
    write_animation(name, noise(10), duration=50)
    os.truncate(name, os.path.getsize(name) * 55 // 100)
    assert len(until_failure(name, "after 5 frames")) == 5


@pytest.mark.parametrize("taken", [0, 1])
def test_dropping_the_frames_releases_the_file_and_the_thread(taken):
    write_clip("a.mp4", cycle(30))
    before = len(os.listdir("/proc/self/fd"))
    frames = vision.read_video("a.mp4")
    for _ in range(taken):
        next(frames)
    del frames
    wait_until(lambda: "elkhorn-video" not in {thread.name for thread in threading.enumerate()})
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_program_may_end_in_mid_video():
    write_clip("a.mp4", cycle(30))
    program = "from elkhorn import vision; frames = vision.read_video('a.mp4'); next(frames)"
    assert run_python(program).stderr == ""
