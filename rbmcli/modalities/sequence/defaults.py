"""Default hyperparameters for alignments."""

from ...learn.recipes import DISCRETE
from ...options.training import DEFAULT_IDENTITY_THRESHOLD

# The optimizer is Adam, because rare residues have small gradients. Many sparse hidden units predict
# held-out sequences best, and more Gibbs sweeps do not improve on that. The compute budget is about
# two minutes on two cores. See benchmarks/proteins.py.
SEQUENCE_DEFAULTS = DISCRETE._replace(
    persistent_sweeps=2,
    updates=20_000,
    most_work=1.7e10,
    hidden=400,
    optimizer="adam",
    adam_rate=0.0065,
    reweight=DEFAULT_IDENTITY_THRESHOLD,
    motif_prior=9,
)
