"""A replayed step must be the step itself: nothing skipped, and no changing value baked in."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbmcli import rows
from rbmcli.backends import NumpyBackend
from rbmcli.learn import order
from rbmcli.learn.loop import descend
from rbmcli.learn.plan import TrainingState

from ..support import LEARNERS, run_steps


def state(learner):
    get, layers = learner.feed.backend.to_numpy, getattr(learner, "layers", None) or [learner.rbm]
    parameters = np.concatenate([get(layer.parameters.flat) for layer in layers])
    return {name: get(array) for name, array in (learner.state | learner.rank_state).items()} | {
        "parameters": parameters
    }


def replay_all(learner):
    for _ in descend(learner, TrainingState()):
        pass
    return state(learner)["parameters"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", LEARNERS)
def test_replayed_steps_equal_uncaptured_ones(backend, kind):
    plain = LEARNERS[kind](backend)
    run_steps(plain, plain.feed.steps)
    assert_array_equal(replay_all(LEARNERS[kind](backend)), state(plain)["parameters"])


@pytest.mark.parametrize("kind", LEARNERS)
def test_single_steps_agree_with_numpy(backend, kind):
    ours, reference = LEARNERS[kind](backend), LEARNERS[kind](NumpyBackend())
    run_steps(ours, 2)
    run_steps(reference, 2)
    for name, values in state(ours).items():
        assert_allclose(values, state(reference)[name], rtol=1e-3, atol=2e-5, err_msg=name)


def test_data_that_does_not_fit_the_device_trains_the_same(backend, monkeypatch):
    monkeypatch.setattr(rows, "MOST_VALUES_HELD", 0)
    monkeypatch.setattr(order, "_VALUES_PER_WINDOW", 500)
    resident = replay_all(LEARNERS["cd"](backend))
    monkeypatch.setattr(backend, "has_room", lambda size: False)
    streamed = LEARNERS["cd"](backend)
    assert len(streamed.feed._source) < streamed.feed.rows
    assert_array_equal(replay_all(streamed), resident)


def test_a_captured_step_may_not_allocate_or_touch_the_host(backend):
    if isinstance(backend, NumpyBackend):
        pytest.skip("NumPy replays by calling the step again")
    x = backend.zeros(3)
    for step in (
        lambda: backend.sigmoid(x),
        lambda: backend.to_numpy(x),
        lambda: backend.write(x, np.ones(3)),
    ):
        with pytest.raises(RuntimeError, match="captured step may not"):
            backend.capture(step)
