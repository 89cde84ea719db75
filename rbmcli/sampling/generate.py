"""New rows from a stack.

Chains anneal from the top RBM's bases over a fifth of the steps. They are resampled by their weights,
which gives each cluster its share under the model, and then run in the model, which parts the copies.
Lower layers pass the state down. For many rows, see `thinning`.

Copies of one chain may never mix apart. So if a few chains hold most of the weight, new chains are
annealed from the clusters that have it, and no resampling keeps under a tenth of the chains.
"""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends import Array, Draws
from ..errors import OptionError
from ..model.network import Stack
from ..model.rbm import RBM
from .annealing import Report, Walker, part_of
from .bases import Bases
from .downward import pass_downward
from .modes import with_mean_field_modes
from .population import MIN_EFFECTIVE_FRACTION, Population, batches, generator
from .precision import select_sampling_precision
from .thinning import ChainStates, record_chains, sample_thinned
from .weighted import effective_count, shares_of

_log = logging.getLogger(__name__)

_STEPS, _STEPS_FOR_BINS, _STEPS_WITHOUT_ENERGY = 1500, 500, 20
_MOST_STEPS = 3000
_FEWEST_CHAINS = 400  # that weigh the clusters
_DEFENSIVE_FRACTION = 0.2  # of reallocated chains, which start as the first ones did
_RUNAWAY = 1e4  # standard deviations of the data, or of the units


def steps_for(stack: Stack, steps: int | None, count: int) -> int:
    if stack.layers[-1].hidden_unit.has_energy:
        top = stack.layers[-1]
        usual = _STEPS_FOR_BINS if top.has_ordered_inputs else _STEPS
        if top.has_linear_block:  # close columns move slowly, and few chains average little away
            usual = int(np.clip(2e6 / count, usual, _MOST_STEPS))
        return usual if steps is None else steps
    steps = _STEPS_WITHOUT_ENERGY if steps is None else steps
    _log.info(
        f"NReLU units define no distribution, so these are the ends of chains of {steps} sweeps."
        " For true samples, train with `algorithm='pcd'`."
    )
    return steps


def samples(
    stack: Stack,
    count: int,
    steps: int,
    seed: int,
    as_means: bool = False,
    frames: int = 1,
    report: Report | None = None,
    cluster_weights: str = "model",
    start: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Return the visible units at `frames` evenly spaced times, the last being the samples.

    The shape is (frames, count, units). With several frames, each row has its own chain. With
    `cluster_weights="data"`, chains start in the training data's proportions and are not resampled.
    `start` holds visible states of the top layer, at which the chains start in turn, with no annealing.
    """
    annealing_step_count = -(-steps // 5) if start is None else 0
    runner = _StackChains(
        stack=stack,
        rbm=select_sampling_precision(with_mean_field_modes(stack.layers[-1])),
        annealing_step_count=annealing_step_count,
        sweep_count=max(steps - annealing_step_count, 1),
        as_means=as_means,
        cluster_weights=cluster_weights,
        start=start,
    )
    draws = Draws.of(seed, "sample")
    states = np.empty((frames, count, stack.widths[0]), stack.backend.dtype)
    if frames == 1 and start is None:
        sample_thinned(runner, states[0], draws, report)
    else:
        times = [-(-runner.sweep_count * (index + 1) // frames) for index in range(frames)]
        record_chains(runner, states, times, draws, report)
    return states


@dataclass(frozen=True)
class _StackChains:
    """A `ChainRunner` for the top layer of a stack, which is `rbm`."""

    stack: Stack
    rbm: RBM
    annealing_step_count: int
    sweep_count: int
    as_means: bool
    cluster_weights: str
    start: NDArray[Any] | None

    def run_chains(
        self, chain_count: int, times: Sequence[int], draws: Draws, report: Report | None
    ) -> Iterator[ChainStates]:
        annealed_count = max(chain_count, _FEWEST_CHAINS) if self.rbm.mixture else chain_count
        annealing_work = annealed_count * self.annealing_step_count
        fraction = annealing_work / (annealing_work + chain_count * self.sweep_count)
        starts = self._start_chains(
            chain_count, annealed_count, draws, part_of(report, 0, fraction)
        )
        for chains, batch_report in batches(self.rbm, chain_count, part_of(report, fraction, 1)):
            batch_draws = draws.from_row(chains.start)
            visible = self.rbm.backend.array(starts[chains])
            walker = Walker(self.rbm, visible, self.sweep_count, batch_draws)
            for time_index, time in enumerate(times):
                walker.run(time - walker.done, batch_report)
                # The rows of one chain must not share the random numbers of the downward pass.
                is_last = time == self.sweep_count
                row_draws = batch_draws if is_last else batch_draws.branch("time", time)
                get_rows = functools.partial(self._sample_rows, walker.h, row_draws)
                yield ChainStates(chains, time_index, walker.v, get_rows)

    def _start_chains(
        self, chain_count: int, annealed_count: int, draws: Draws, report: Report | None
    ) -> NDArray[Any]:
        if self.start is not None:
            return np.resize(self.start, (chain_count, self.start.shape[1]))
        rbm = self.rbm
        anneal = functools.partial(Population, rbm, steps=self.annealing_step_count, report=report)
        if self.cluster_weights == "model" and rbm.hidden_unit.has_energy:
            return _anneal_and_resample(rbm, anneal, annealed_count, chain_count, draws)
        fractions = Bases(rbm).shares
        population = anneal(chain_count, draws=draws.branch("cool"), base_fractions=fractions)
        check_runaway(rbm, population.v)
        return generator(draws).permutation(population.v) if rbm.mixture else population.v

    def _sample_rows(self, hidden: Array, draws: Draws) -> NDArray[Any]:
        rows = _sample_visible(self.stack, hidden, draws, self.as_means)
        check_runaway(self.stack.layers[0], rows)
        return rows


def _anneal_and_resample(
    rbm: RBM, anneal: Callable[..., Population], chain_count: int, count: int, draws: Draws
) -> NDArray[Any]:
    """Return `count` states in which the clusters have the model's weights."""
    population = anneal(chain_count, draws=draws.branch("cool"))
    check_runaway(rbm, population.v)
    log_weights = population.steadied()
    if rbm.mixture and effective_count(log_weights) < MIN_EFFECTIVE_FRACTION * chain_count:
        initial = Bases(rbm).chain_shares
        estimated = np.bincount(population.regions, shares_of(log_weights), len(initial))
        fractions = estimated + _DEFENSIVE_FRACTION * (initial - estimated)
        population = anneal(
            chain_count, draws=draws.branch("reallocate"), base_fractions=fractions, report=None
        )
    return population.resampled(count, draws)


def _sample_visible(stack: Stack, hidden: Array, draws: Draws, as_means: bool) -> NDArray[Any]:
    """Pass the top layer's `hidden` states down. Continuous units above the first layer pass on means."""
    layer_draws = []
    for index, rbm in enumerate(stack.layers):
        is_sampled = not as_means and (index == 0 or rbm.inputs[0].unit.is_discrete)
        layer_draws.append(draws.branch("down", index) if is_sampled else None)
    return stack.backend.on_host(pass_downward(stack.layers, hidden, draws=layer_draws))


def check_runaway(rbm: RBM, visible: NDArray[Any], drawn: Any = True) -> None:
    """`drawn` marks the cells that chains gave."""
    deviation = 0 if rbm.data_moments is None else np.sqrt(rbm.data_moments[1])
    if not np.all(np.abs(visible - rbm.input_means()) < _RUNAWAY * (1 + deviation), where=drawn):
        raise OptionError(
            "This model's Gibbs chains diverge. Use fewer `steps`, or train with"
            " `hidden_units='bernoulli'`."
        )
