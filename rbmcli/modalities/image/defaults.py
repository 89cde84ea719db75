"""Default hyperparameters for images."""

from ...learn.recipes import Recipe

DIGITS = Recipe(
    algorithm="pcd",
    cd_sweeps=1,
    persistent_sweeps=3,
    updates=5000,
    most_epochs=100,
    features_use_cd=True,
    has_near_modes=True,
    chains=250,
    small_data_prior=15,
)
"""For discrete pixels. Chains are persistent, because CD's samples are nearly blank. There are many,
because the model's class frequencies follow those of the chains. See benchmarks/digits.py and
benchmarks/clusters.py."""

PHOTOGRAPHS = Recipe(
    algorithm="cd",
    cd_sweeps=1,
    persistent_sweeps=1,
    updates=3000,
    most_epochs=100,
    hidden=500,
    cd_hidden_units="nrelu",
)
"""For continuous pixels. Rectified hidden units keep the intensities that binary units lose. See
benchmarks/faces.py."""

WHITENED = Recipe(
    algorithm="pcd",
    cd_sweeps=5,
    persistent_sweeps=5,
    updates=3000,
    most_epochs=200,
    hidden=500,
    optimizer="adam",
    adam_rate=0.005,
    priors=(20, 0),
    has_near_modes=True,
    starts_even=True,
)
"""For whitened principal components. There are few images per weight, so many hidden units start at
probability 1/2, and weight decay keeps them nearly linear. See benchmarks/photographs.py."""

PATCHES = Recipe(
    algorithm="cd",
    cd_sweeps=1,
    persistent_sweeps=1,
    updates=5000,
    most_epochs=200,
    hidden=1000,
    optimizer="adam",
    adam_rate=0.018,
    active_units=10,
)
"""For patches. Only features are needed, so training is CD on visible means. Sparse activations make
the filters edge detectors. See benchmarks/patches.py."""
