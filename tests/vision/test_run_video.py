"""`elkhorn run` on videos and animations."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

from support.run_command import in_child, runner_in, started
from support.videos import cycle, noise, packets, played, write_animation, write_clip
from support.vision_models import flat

NO_PYAV = "sys.modules['av'] = None"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """The folder `album` has a photo and a clip."""
    run = runner_in(tmp_path, monkeypatch, capfd)
    os.mkdir("album")
    Image.new("RGB", (30, 20), "blue").save("album/a.png")
    write_clip("album/clip.mp4", cycle(6))
    return run


def corner_channels(frames):
    return [int(pixels[-1, -1].argmax()) for _, pixels in frames]


@pytest.mark.parametrize("flag", ["", "--json"])
def test_each_frame_is_a_line_of_json(run, flag):
    ended = run(f"album/clip.mp4 {flag}")
    assert (ended.status, ended.err) == (0, "")
    lines = ended.lines
    assert [line.pop("findings")[0]["id"] for line in lines] == [0, 1, 2] * 2
    same = {"input": "album/clip.mp4", "width": 64, "height": 48}
    assert lines == [{**same, "frame": n, "time": n / 25} for n in range(6)]


@pytest.mark.parametrize("inputs", ["album", "album/a.png album/clip.mp4 --json"])
def test_pictures_beside_a_video_are_lines_too(run, inputs):
    Path("album/app.ts").write_text("export const answer = 42;\n")
    ended = run(inputs)
    assert ended.status == 0
    assert [line.get("frame") for line in ended.lines] == [None, *range(6)]


def test_a_folder_of_pictures_stays_one_document_with_json(run):
    write_animation("album/b.gif", cycle(3))
    status, out, err = run("album --json")
    assert status == 0
    assert [each["input"] for each in json.loads(out)["results"]] == ["album/a.png", "album/b.gif"]
    assert "left out 1 video" in err
    assert "only their first frames" in err


def test_an_animation_named_among_pictures_leaves_one_document(run):
    write_animation("b.gif", cycle(3))
    assert len(json.loads(run("album/a.png b.gif --json").out)["results"]) == 2


def test_files_of_several_stills_and_a_gif_of_one_frame_are_pictures(run):
    write_animation("phone.jpg", cycle(2), format="MPO")
    write_animation("pages.tif", cycle(2))
    write_animation("still.gif", cycle(1))
    assert len(json.loads(run("phone.jpg pages.tif still.gif --json").out)["results"]) == 3


def test_a_video_is_known_by_its_content_too(run):
    os.rename("album/clip.mp4", "download")
    write_animation("really-a-gif.jpg", cycle(3), format="GIF")
    assert len(run("download really-a-gif.jpg").lines) == 9


def test_without_pyav_all_but_videos_run(run):
    write_animation("a.gif", cycle(3))
    named = in_child("album/clip.mp4 a.gif album/a.png --save out", NO_PYAV)
    assert (named.status, len(named.lines)) == (3, 4)
    assert sorted(os.listdir("out")) == ["a.gif", "a.png"]
    folder = in_child("album", NO_PYAV)
    assert (folder.status, folder.out.split()[0]) == (0, "album/a.png")
    assert all("pip install 'elkhorn[video]'" in each.err for each in (named, folder))


def test_a_cut_clip_gives_its_frames_and_a_partial_failure(run):
    write_clip("cut.mkv", noise(30), max_b_frames=0)
    os.truncate("cut.mkv", packets("cut.mkv")[20][1])
    ended = run("cut.mkv --save out")
    assert (ended.status, len(ended.lines), len(played("out/cut.mp4"))) == (3, 20, 20)
    assert "cut.mkv is cut short" in ended.err
    os.truncate("cut.mkv", packets("cut.mkv")[0][1] + 50)
    assert run("cut.mkv --save none")[:2] == (1, "")
    assert os.listdir("none") == []


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".webm"])
def test_the_marked_video_has_the_sources_timing(run, suffix):
    times = [0, 10, 50, 700, 733, 2000]
    write_clip("a.mkv", cycle(6), milliseconds=times)
    assert run(f"a.mkv --save new/marked{suffix}").err == f"elkhorn: saved as new/marked{suffix}\n"
    frames = played(f"new/marked{suffix}")
    assert [time * 1000 for time, _ in frames] == pytest.approx(times)
    assert corner_channels(frames) == [0, 1, 2] * 2
    assert all(np.ptp(pixels[:12], axis=(0, 1)).max() > 100 for _, pixels in frames)  # A caption.


def test_the_marked_video_is_h264_of_even_size_in_true_colours(run):
    write_animation("a.png", [flat((220, 40, 90), 75, 101), flat((0, 0, 0), 75, 101)], duration=80)
    assert run("a.png --save a.mp4").status == 0
    with av.open("a.mp4") as saved:
        codec = saved.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.colorspace) == ("h264", "yuv420p", 1)
        assert (codec.width, codec.height, saved.duration) == (102, 76, 160_000)
    np.testing.assert_allclose(played("a.mp4")[0][1][-1, -1], (220, 40, 90), atol=5)


def test_frames_of_another_size_are_fitted_into_the_first(run):
    parts = [write_clip(f"{h}.ts", cycle(9, h, 64), audio=("aac", 0.3)) for h in (48, 96)]
    Path("both.ts").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    ended = run("both.ts --save out")
    assert (ended.status, [line["height"] for line in ended.lines]) == (0, [48] * 9 + [96] * 9)
    _, last = played("out/both.mp4")[-1]
    assert last.shape == (48, 64, 3)
    assert last[40, 4].max() < 30 < 200 < last[40, 32, 2]
    assert packets("out/both.mp4", "audio")[-1][0] > 0.6


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_is_copied_and_stays_in_step(run, name):
    write_clip(name, cycle(25), audio=("aac", 1.5))
    assert run(f"{name} --save out").status == 0
    sounds = [packets(each, "audio") for each in (name, "out/a.mp4")]
    assert [data for *_, data in sounds[0]] == [data for *_, data in sounds[1]]
    leads = [played(name)[0][0] - sounds[0][0][0], played("out/a.mp4")[0][0] - sounds[1][0][0]]
    assert leads[1] == pytest.approx(leads[0], abs=0.002)


def test_damaged_sound_does_not_cost_the_video(run):
    content = Path(write_clip("a.ts", cycle(25), audio=("aac", 1))).read_bytes()
    header = packets("a.ts", "audio")[9][2][:4]
    at = content.index(header, len(content) * 3 // 4)
    Path("a.ts").write_bytes(content[:at] + b"\xff\xf1\x7c" + content[at + 3 :])
    assert run("a.ts --save out").status == 0
    assert len(played("out/a.mp4")) == 25


def test_stereo_with_no_stated_layout_is_kept(run):
    write_clip("a.avi", cycle(6), audio=("pcm_s16le", 0.2))
    with av.open("a.avi") as source:
        assert source.streams.audio[0].layout.name == "2 channels"
    assert run("a.avi --save out").status == 0
    assert (len(played("out/a.mp4")), bool(packets("out/a.mp4", "audio"))) == (6, True)


def test_sound_that_does_not_fit_is_left_out_with_a_warning(run):
    ended = run(f"{write_clip('a.avi', cycle(6), audio=('pcm_mulaw', 0.2))} --save out")
    assert (ended.status, len(played("out/a.mp4"))) == (0, 6)
    assert "warning: the audio of a.avi is left out" in ended.err


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_is_saved_as_one(run, name):
    write_animation(name, cycle(3, 45, 63), duration=[50, 200, 70], loop=3)
    assert run(f"{name} --save out").status == 0
    with Image.open(f"out/{name}") as saved:
        assert (saved.size, saved.info["loop"]) == ((63, 45), 3)
        frames = [each.convert("RGB") for each in ImageSequence.Iterator(saved)]
    assert [each.info["duration"] for each in frames] == [50, 200, 70]
    assert [np.argmax(each.getpixel((62, 44))) for each in frames] == [0, 1, 2]
    if name != "a.webp":  # FFmpeg reads no animated WebP.
        assert [time for time, _ in played(f"out/{name}")] == pytest.approx([0, 0.05, 0.25])


def test_a_fast_video_saved_as_a_gif_keeps_its_length(run):
    write_clip("a.mkv", cycle(101), milliseconds=list(range(0, 808, 8)))
    assert run("a.mkv --save a.gif").status == 0
    with Image.open("a.gif") as saved:
        delays = [each.info["duration"] for each in ImageSequence.Iterator(saved)]
    assert min(delays) >= 20
    assert sum(delays) == pytest.approx(820, abs=20)


def test_saving_replaces_nothing_unasked_and_never_an_input(run):
    clip = Path("album/clip.mp4").read_bytes()
    Path("mine.mp4").write_text("mine")
    os.symlink("album/clip.mp4", "link.mp4")
    for save in ("mine.mp4", "album/clip.mp4 --overwrite", "link.mp4 --overwrite", "a.avi"):
        assert run(f"album/clip.mp4 --save {save}")[:2] == (1, "")
    assert "give a folder" in run("album --save both.mp4").err
    assert Path("mine.mp4").read_text() == "mine"
    assert "album/clip-2.mp4" in run("album/clip.mp4 --save album --overwrite").err
    assert Path("album/clip.mp4").read_bytes() == clip
    assert run("album/clip.mp4 --save mine.mp4 --overwrite").status == 0
    assert len(played("mine.mp4")) == 6


def test_two_clips_of_one_name_are_both_saved(run):
    write_clip("clip.mkv", cycle(3))
    for _ in range(2):
        assert run("album/clip.mp4 clip.mkv --save out --overwrite").status == 0
        assert [len(played(path)) for path in sorted(Path("out").iterdir())] == [3, 6]


@pytest.mark.parametrize("name", ["old.mp4", "old.gif", "new.mkv", "new.webp"])
def test_a_full_disk_is_an_error_that_costs_no_earlier_file(run, name):
    write_clip("a.mp4", noise(100))
    for old in ("old.mp4", "old.gif"):
        Path(old).write_text("old")
    before = sorted(os.listdir())
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    ended = in_child(f"a.mp4 --save {name} --overwrite", limit)
    assert ended.status in (1, 3)
    assert ended.err == f"elkhorn: a.mp4: cannot write '{name}': File too large\n"
    assert sorted(os.listdir()) == before
    assert {path.read_text() for path in Path().glob("old.*")} == {"old"}


@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGPIPE])
def test_a_run_that_is_ended_leaves_a_playable_file(run, ending, name):
    write_clip("long.mp4", cycle(2000))  # Its lines overfill the pipe, so it cannot finish.
    usual = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with started(f"long.mp4 --save {name}", usual) as process:
        for _ in range(5):
            process.stdout.readline()
        if ending == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(ending)
        _, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (128 + ending, f"elkhorn: saved as {name}\n")
    found = corner_channels(played(name))
    assert 5 <= len(found) < 2000
    assert found == [n % 3 for n in range(len(found))]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.mp4", "out.gif"])
def test_memory_does_not_grow_with_the_clip(run, name):
    def peak_kib(count):
        write_clip("a.mp4", cycle(3, 360, 640) * count, codec="mpeg4")
        report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
        out = in_child(f"a.mp4 --save {name} --overwrite", report).out
        assert out.count('"frame"') == 3 * count
        return int(out.split("VmHWM:")[1].split()[0])

    assert peak_kib(130) - peak_kib(30) < 30_000  # The 300 further frames are 200 MB.


def test_a_full_standard_output_ends_the_run(run):
    full = "import os; os.dup2(os.open('/dev/full', os.O_WRONLY), 1)"
    ended = in_child("album/clip.mp4 album/clip.mp4", full)
    assert (ended.status, ended.err) == (1, "elkhorn: [Errno 28] No space left on device\n")


def test_a_terminal_shows_progress_in_frames(run):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "elkhorn", "run", "m.tflite", "album/clip.mp4"]
    out = subprocess.check_output(command, stderr=theirs, timeout=60)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"0/6" in terminal.read(4096)
    assert len(list(map(json.loads, out.splitlines()))) == 6
