"""Which rows reach a step, in what order, and how they are distorted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbmcli.backends import Draws
from rbmcli.learn import order
from rbmcli.learn.feed import Feed
from rbmcli.modalities.image.augmentation import ImageAugmenter
from rbmcli.sampling.forward import ForwardPass, Inputs

from ..support import plan_for


@pytest.mark.parametrize("rows", [1, 7, 10, 23])
def test_each_epoch_takes_every_row_once(backend, rows):
    forward = ForwardPass(backend, Inputs(np.arange(rows, dtype=np.float32)[:, None]), (), 10)
    feed, seen = Feed(forward, plan_for(epochs=2)), []
    for steps, count in feed.stretches(0):
        for _ in range(steps):
            seen += backend.to_numpy(feed.take(count)).ravel().tolist()
            feed.advance(count)
    assert sorted(seen[:rows]) == sorted(seen[rows:]) == list(range(rows))
    assert rows < 7 or seen[:rows] != seen[rows:]


def test_windows_mix_a_file_that_is_sorted_by_class():
    shuffled = order.shuffled(600_001, 20_000, (0, 0))
    assert_array_equal(np.sort(shuffled), np.arange(600_001))
    for window in shuffled[:600_000].reshape(30, -1):
        assert np.bincount(window // 60_001, minlength=10).min() > 1300


def test_rows_are_drawn_as_often_as_their_weights_say():
    weights = np.array([1, 1 / 3, 1 / 3, 1 / 3, 0.5, 0.5])
    counts = np.mean(
        [np.bincount(order.resampled(weights, (0, epoch)), minlength=6) for epoch in range(2000)], 0
    )
    assert_allclose(counts, 6 * weights / weights.sum(), atol=0.04)


def test_shifts_and_flips_move_whole_pictures(backend):
    picture = np.zeros((5, 7, 3))
    picture[2, 1] = 1, 2, 3
    batch = backend.array(np.tile(picture.ravel(), (400, 1)))
    ImageAugmenter(backend, 400, (5, 7, 3), 1, True)(batch, Draws.of(0))
    moved = backend.to_numpy(batch).reshape(400, 5, 7, 3)
    places = {tuple(at) for at in np.argwhere((moved == (1, 2, 3)).all(3))[:, 1:].tolist()}
    assert places == {(row, column) for row in (1, 2, 3) for column in (0, 1, 2, 4, 5, 6)}
    assert_array_equal(moved.sum((1, 2, 3)), 6)
