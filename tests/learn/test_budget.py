"""The work around a run's epochs is bounded by theirs, and is part of the reported progress."""

import numpy as np
import pytest

import rbmcli
from benchmarks.synthetic import Prototypes
from rbmcli.learn import budget
from rbmcli.learn.plan import Plan
from rbmcli.progress import Stage
from rbmcli.sampling.annealing import Annealer, Walker


def test_balancing_takes_under_two_fifths_of_the_sweeps_of_the_epochs(monkeypatch):
    sweep_counts = []
    run_chains = Walker.run

    def count_sweeps(walker, step_count, report=None):
        cost = 1.5 if isinstance(walker, Annealer) else 1
        sweep_counts.append(cost * step_count * len(walker.v))
        run_chains(walker, step_count, report)

    monkeypatch.setattr(Walker, "run", count_sweeps)
    monkeypatch.setattr(budget, "_MIN_PHASE_FLOP_COUNT", 0)
    rows = Prototypes(bits=30).draw(600, 0)
    model = rbmcli.train(rows, hidden=8, epochs=10, device="cpu")
    plan = Plan.of({**model.settings, "jumps": True})
    training_sweep_count = plan.updates(len(rows)) * plan.work_per_step(1) / 4
    assert 0.1 < sum(sweep_counts) / training_sweep_count < 0.4


@pytest.mark.parametrize("balance", [True, False])
def test_progress_leaves_room_for_balancing_which_reports_its_own(monkeypatch, balance):
    stage_fractions = []
    monkeypatch.setattr(Stage, "report_fraction", lambda _, value: stage_fractions.append(value))
    events = []
    options = {"hidden": 4, "epochs": 20, "algorithm": "cd", "balance": balance}
    rbmcli.train(Prototypes(bits=20).draw(200, 0), callback=events.append, **options)
    assert events[-2].done == pytest.approx(1 / 1.22 if balance else 1, abs=0.01)
    assert events[-1].done == 1
    assert (np.diff(stage_fractions) >= 0).all()
    assert stage_fractions[-1] == 1
