"""Default hyperparameters for categories and binned numbers. See benchmarks/tables."""

from collections.abc import Sequence

from ...learn import recipes
from ...learn.recipes import DecaySearch, Recipe
from ...model.units import Block

_SEARCH = DecaySearch(
    "weight_decay",
    priors=(3.5, 2, 1.1, 0.6),
    default_prior=4,
    pilot_updates=400,
    updates_per_stage=800,
    max_updates=9600,
)
# Adam, because rare states have small gradients.
TABLES = Recipe(
    "pcd",
    10,
    2,
    1000,
    1000,
    128,
    optimizer="adam",
    adam_rate=0.02,
    prefers_large_batches=True,
    search=_SEARCH,
)
# Closely correlated columns constrain each other, so chains need more sweeps.
CORRELATED_TABLES = TABLES._replace(persistent_sweeps=5)


def select_recipe(blocks: Sequence[Block]) -> Recipe:
    """Return the defaults for a table that has these visible units."""
    if not all(block.unit.is_discrete for block in blocks):
        return recipes.select_recipe(blocks)
    return CORRELATED_TABLES if any(block.unit.is_close for block in blocks) else TABLES
