"""Test vectors, replayed on every device."""

import pytest

import elkhorn
from elkhorn.testing import Vectors, verify
from support.small_models import extremes, image


@pytest.mark.parametrize("batch", [1, 3, 50])
def test_vectors_from_the_cpu_replay_at_any_batch_size(pair, tmp_path, batch):
    frames = [[image(seed), image(seed + 100)] for seed in range(10)]
    Vectors.record(elkhorn.load(extremes(), "cpu"), frames).save(tmp_path / "v.npz")
    report = verify(pair, tmp_path / "v.npz", batch=batch, max_pending=2)
    assert report, report
    assert report.items == 10 and min(report.rate, report.round_trip, report.verification) > 0
