"""A workload on rbm's own training loop."""

from rbmcli.backends import Team, select_backend
from rbmcli.learn import recipes
from rbmcli.learn.plan import TrainingState
from rbmcli.learn.pretrain import Pretraining
from rbmcli.modalities.image.defaults import DIGITS
from rbmcli.model.network import Stack
from rbmcli.model.scaling import Scaling
from rbmcli.model.units import Bernoulli, Block, Categorical
from rbmcli.options.training import Settings
from rbmcli.sampling.forward import Inputs
from rbmcli.settings import apply_defaults, parse_settings

EPOCH_LIMIT = 1000


def build_trainer(workload, rows, divisor, variant):
    """Return a function that trains for one epoch and returns the reconstruction error per row.

    A centered workload is the default for digits, so it also restarts chains, which the peers omit.
    """
    options = {
        "hidden": workload.hidden_count,
        "epochs": EPOCH_LIMIT,
        "batch_size": workload.batch_size,
        "k": workload.sweep_count,
        "learning_rate": workload.learning_rate,
        "momentum": workload.momentum,
        "weight_decay": workload.weight_decay,
        "init_std": workload.init_std,
        "center": workload.is_centered,
        "balance": workload.is_centered,
    }
    if workload.chain_count:
        options |= {"algorithm": "pcd", "chains": workload.chain_count, "sample_visible": True}
    settings = apply_defaults(Settings, parse_settings(Settings, "singa", options))
    unit = Categorical(workload.category_count) if workload.category_count else Bernoulli()
    profile = recipes.Profile(
        DIGITS if workload.is_mnist else recipes.DISCRETE,
        len(rows),
        [Block(unit, workload.visible_count)],
    )
    scaling = Scaling.of_range(workload.visible_count, 0, divisor)
    training = Pretraining(
        backend=select_backend("gpu"),
        team=Team(),
        stack=Stack([]),
        state=TrainingState(),
        plan=recipes.pretraining(settings, profile),
        profile=profile,
        train=Inputs(rows, scaling),
        finishes=False,
    )
    records = (event.record for event in training if event.record)
    return lambda: next(records)["reconstruction_error"]
