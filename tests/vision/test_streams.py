"""Frames from a camera."""

import itertools
import queue
import runpy
import threading
import time

import pytest
from PIL import Image

import elkhorn
from elkhorn import vision
from elkhorn.sim import Simulator
from support.data import ROOT
from support.dwn1_writer import compile_twin
from support.vision_models import brightest_channel, flat
from support.waiting import PATIENCE, wait_until

either_mode = pytest.mark.parametrize("drop_stale", [False, True])


@pytest.fixture
def model():
    with vision.Model(brightest_channel(), device="cpu") as model:
        yield model


def level(result):
    return round(result[0].score * 255)


def reusing_camera():
    buffer = flat((0, 0, 0))
    for count in itertools.count():
        buffer[..., 0] = count % 200 + 1
        yield buffer
        time.sleep(0.0005)


def reader_threads():
    return [thread for thread in threading.enumerate() if thread.name == "elkhorn-vision"]


@either_mode
def test_each_result_comes_with_its_own_frame_though_the_camera_reuses_one(model, drop_stale):
    stream = model.stream(reusing_camera(), color="bgr", drop_stale=drop_stale)
    pairs = list(itertools.islice(stream, 30))
    stream.close()
    assert all(found[0].id == 2 and level(found) == frame[0, 0, 0] for frame, found in pairs)
    assert drop_stale or [level(found) for _, found in pairs] == list(range(1, 31))
    wait_until(lambda: not reader_threads())


def test_a_result_outlives_the_buffer_of_its_frame(model):
    frame = flat((9, 0, 0))
    found = model(frame)
    frame[:] = 0
    assert found.image.getpixel((0, 0)) == (9, 0, 0)


def test_a_slow_caller_gets_the_newest_frame_and_no_backlog(model):
    camera = queue.SimpleQueue()
    stream = model.stream(iter(lambda: camera.get(timeout=PATIENCE), "end"), drop_stale=True)
    camera.put(Image.new("RGB", (4, 4), (1, 0, 0)))
    assert level(next(stream)[1]) == 1  # It has not waited for a second frame.
    for red in range(2, 100):
        camera.put(Image.new("RGB", (4, 4), (red, 0, 0)))
    camera.put("end")
    wait_until(lambda: not reader_threads())
    assert [level(found) for _, found in stream] == [99]


@either_mode
def test_the_next_frame_is_submitted_while_a_slow_device_works(drop_stale):
    plain = brightest_channel()
    with Simulator(compute=0.2) as sim:
        model = vision.Model(sim.load(compile_twin(plain), twin=plain))
        under_way = []

        def camera():
            for frame in itertools.islice(reusing_camera(), 2000):
                stats = sim.device.stats
                under_way.append(stats.queued + stats.active)
                if under_way[-1] > 1:
                    return
                yield frame

        assert list(model.stream(camera(), drop_stale=drop_stale))
    assert max(under_way) > 1


@either_mode
def test_a_camera_that_fails_does_so_after_its_last_frame(model, drop_stale):
    def camera():
        yield flat((5, 0, 0))
        raise ConnectionError("unplugged")

    stream = model.stream(camera(), drop_stale=drop_stale)
    assert level(next(stream)[1]) == 5
    with pytest.raises(ConnectionError, match="unplugged"):
        next(stream)


@either_mode
def test_a_bad_frame_and_a_closed_model_raise(model, drop_stale):
    with pytest.raises(elkhorn.InvalidArgumentError, match="NoneType"):
        list(model.stream([None], drop_stale=drop_stale))
    assert list(model.stream([], drop_stale=drop_stale)) == []
    model.close()
    with pytest.raises(elkhorn.ClosedError):
        list(model.stream(reusing_camera(), drop_stale=drop_stale))
    wait_until(lambda: not reader_threads())


def test_closing_a_model_leaves_a_package_that_it_was_given_open():
    package = elkhorn.load(brightest_channel(), "cpu")
    vision.classify(package, flat((1, 2, 3)))
    assert package.is_open


def test_the_live_example_runs_on_a_photo(tmp_path, monkeypatch, capsys):
    (tmp_path / "m.tflite").write_bytes(brightest_channel())
    Image.new("RGB", (200, 200), "blue").save(tmp_path / "a.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["live.py", "m.tflite", "--photo", "a.png", "--frames", "3"])
    runpy.run_path(str(ROOT / "examples/live.py"), run_name="__main__")
    assert capsys.readouterr().out.count("1.000 class 2") == 3
