"""`elkhorn run` on huge pictures, failing ones and linked folders."""

import json
import os
import threading
from pathlib import Path

import pytest
from PIL import Image

from elkhorn import vision
from support.run_command import in_child, runner_in


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    run = runner_in(tmp_path, monkeypatch, capsys)
    for name in ("photos/a.png", "photos/z/b.png", "elsewhere/c.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (30, 20), "blue").save(name)
    return run


def errors(ended):
    return {each["input"]: each.get("error") for each in json.loads(ended.out)["results"]}


def test_linked_folders_are_followed_once(run):
    links = {"again": "z", "more": "../elsewhere", "most": "../elsewhere", "z/loop": ".."}
    for name, target in {**links, "up": "..", "unmounted": "../gone"}.items():
        os.symlink(target, f"photos/{name}")
    ended = run("photos --json")
    assert ended.status == 0
    assert list(errors(ended)) == ["photos/a.png", "photos/z/b.png", "photos/more/c.png"]
    assert [line.split()[2] for line in ended.err.splitlines()] == ["photos/unmounted", "photos/up"]


def test_a_fifo_a_broken_link_and_a_bomb_cost_only_themselves(run, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    os.mkfifo("photos/pipe.png")
    os.symlink("gone", "photos/link.jpg")
    os.symlink("self.jpg", "photos/self.jpg")
    Image.new("L", (99, 99)).save("photos/bomb.png")
    Image.new("L", (40, 40)).save("photos/large.png")
    ended = run("photos --json")
    failed = {Path(name).stem for name, error in errors(ended).items() if error}
    assert (ended.status, failed) == (3, {"pipe", "link", "self", "bomb"})
    assert all(line.startswith("elkhorn: ") for line in ended.err.splitlines())


@pytest.mark.parametrize("failure", [MemoryError(), ValueError("no room"), SystemError("codec")])
def test_a_failure_to_draw_costs_that_picture(run, monkeypatch, failure):
    Image.new("RGB", (7, 7)).save("photos/odd.png")
    draw = vision.Result.draw

    def fail_on_one(result):
        if result.size == (7, 7):
            raise failure
        return draw(result)

    monkeypatch.setattr(vision.Result, "draw", fail_on_one)
    ended = run("photos --json --save out")
    assert (ended.status, sorted(os.listdir("out"))) == (3, ["a.png", "b.png"])
    assert (str(failure) or "not enough memory") in errors(ended)["photos/odd.png"]


def test_a_picture_whose_neighbours_had_the_memory_is_tried_alone(run, monkeypatch):
    first, draw = threading.Lock(), vision.Result.draw

    def fail_once(result):
        if first.acquire(blocking=False):
            raise MemoryError
        return draw(result)

    monkeypatch.setattr(vision.Result, "draw", fail_once)
    assert run("photos --save out").status == 0


def test_huge_pictures_take_no_more_memory_than_one(run):
    Image.new("L", (6500, 6500)).save("big.png", compress_level=1)
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"

    def peak_kib(inputs):
        ended = in_child(inputs, report)
        assert ended.status == 0
        return int(ended.out.split("VmHWM:")[1].split()[0])

    assert peak_kib("big.png big.png photos big.png") < 1.4 * peak_kib("big.png")


def test_options_of_the_head_are_passed_only_when_given(run, monkeypatch):
    given, model = [], vision.Model
    monkeypatch.setattr(vision, "Model", lambda p, **options: given.append(options) or model(p))
    run("photos")
    run("photos --resize crop --head yolox --boxes corners --scores logits")
    assert given == [
        {},
        {"resize": "crop", "head": "yolox", "boxes": "corners", "scores": "logits"},
    ]
