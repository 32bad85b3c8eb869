"""Frames and inputs are copied into memory that is used again, but never while it is in use."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from elkhorn import vision
from elkhorn.vision._recycling import Recycler
from support.vision_models import brightest_channel, flat


def noise(seed, height=37, width=53):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def camera(count):
    buffer = noise(0)
    for seed in range(count):
        buffer[:] = noise(seed)
        yield buffer


def test_memory_comes_back_only_when_its_last_view_has_gone():
    recycler = Recycler(np.dtype(np.uint8))
    view = recycler.take((8, 8))[0][2:].T.data
    other, is_new = recycler.take((8, 8))
    assert is_new
    assert not np.shares_memory(view, other)
    del view
    assert recycler.take((8, 8), "another use")[1]
    assert recycler.take((4, 16))[1]
    assert not recycler.take((8, 8))[1]


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
def test_results_keep_their_pictures_while_others_are_dropped(resize):
    model = vision.Model(brightest_channel(), device="cpu", resize=resize)
    results = enumerate(map(model, camera(30)))
    called = {seed: result for seed, result in results if seed % 3 == 0}
    pairs = enumerate(model.stream(camera(30)))
    streamed = {seed: frame[5:] for seed, (frame, _) in pairs if seed % 3 == 0}
    assert len(called) == len(streamed) == 10
    for seed, result in called.items():
        assert np.array_equal(result.image, noise(seed))
        assert np.array_equal(streamed[seed], noise(seed)[5:])


@pytest.mark.parametrize(
    "view",
    [lambda a: a[None], lambda a: a[..., ::-1], lambda a: a[3:9], lambda a: a[:, 4:], np.ma.array],
)
def test_a_result_keeps_its_picture_from_any_view_of_a_buffer(view):
    model, buffer = vision.Model(brightest_channel(), device="cpu"), noise(0)
    results = model(view(buffer)), next(model.stream([view(buffer)]))[1]
    buffer[:] = 0
    for result in results:
        assert np.array_equal(result.image, view(noise(0)).squeeze())


def test_padding_is_right_when_pictures_of_other_shapes_came_before():
    model = vision.Model(brightest_channel(), device="cpu", resize="letterbox")
    for height, width in [(8, 8), (4, 8), (8, 4), (2, 8), (8, 2), (6, 8), (4, 8), (8, 8)] * 2:
        red = model(flat((255, 0, 0), height, width))[0]
        assert red.score == pytest.approx(height * width / 64, abs=0.01)


def test_threads_that_share_a_model_get_their_own_pictures_and_answers():
    model = vision.Model(brightest_channel(), device="cpu")

    def look(level):
        for _ in range(50):
            result = model(flat((level, 0, 0), 120, 160))
            assert result[0].score == pytest.approx(level / 255, abs=1e-6)
            assert (np.asarray(result.image) == (level, 0, 0)).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(look, (50, 100, 150, 200)))
