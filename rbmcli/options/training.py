"""The settings of pre-training and fine-tuning.

A setting without a default is chosen from the data, by the default hyperparameters of its modality.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from .arguments import SEED
from .requirements import Requirement
from .spec import Group, OptionSpec

DEFAULT_IDENTITY_THRESHOLD = 0.8
"""The default of `reweight`: the sequence identity from which sequences share one weight."""


class DescentSettings(TypedDict, total=False):
    """The settings of any gradient descent run. None means "not given"."""

    epochs: Annotated[
        int | None,
        OptionSpec(
            "Number of passes over the data.",
            int,
            minimum=1,
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    batch_size: Annotated[
        int | None,
        OptionSpec(
            "Number of rows per update.",
            int,
            minimum=1,
            group=Group.OPTIMIZATION,
            requires=(Requirement.ROWS,),
        ),
    ]
    learning_rate: Annotated[
        float | None,
        OptionSpec(
            "Step size on the mean gradient.",
            float,
            above=0,
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    optimizer: Annotated[
        str | None,
        OptionSpec(
            "SGD with momentum, or Adam.",
            choices=("sgd", "adam"),
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    schedule: Annotated[
        str | None,
        OptionSpec(
            "How the learning rate decays to zero over the run.",
            choices=("constant", "linear", "cosine"),
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    momentum: Annotated[
        float | None,
        OptionSpec(
            "Fraction of each update that is added to the next.",
            float,
            below=1,
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    weight_decay: Annotated[
        float | None,
        OptionSpec(
            "L2 penalty, added to the mean gradient.",
            float,
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    l1_decay: Annotated[
        float | None,
        OptionSpec(
            "L1 penalty, added to the mean gradient.",
            float,
            group=Group.OPTIMIZATION,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    decay_biases: Annotated[
        bool,
        OptionSpec(
            "Apply the weight decay to the biases too.",
            bool,
            default=False,
            group=Group.OPTIMIZATION,
            requires=(Requirement.ROWS, Requirement.DECAY),
        ),
    ]
    shuffle: Annotated[
        bool,
        OptionSpec(
            "Shuffle the rows before each epoch.",
            bool,
            default=True,
            group=Group.OPTIMIZATION,
            requires=(Requirement.ROWS,),
        ),
    ]
    limit: Annotated[
        int | None,
        OptionSpec(
            "Use only the first N rows.", int, default_text="all", minimum=1, group=Group.INPUT
        ),
    ]
    seed: Annotated[int, SEED]


class Settings(DescentSettings, total=False):
    """The settings for training an RBM, or a stack of RBMs."""

    hidden: Annotated[
        Any,
        OptionSpec(
            "Number of hidden units. A list trains a stack.", tuple, minimum=1, group=Group.MODEL
        ),
    ]
    linear: Annotated[
        int | None,
        OptionSpec(
            "Number of hidden units that are linear, to model the correlations of ordered columns.",
            int,
            group=Group.MODEL,
            requires=(Requirement.ROWS,),
        ),
    ]
    visible_units: Annotated[
        str,
        OptionSpec(
            "Type of the visible units.",
            default="auto",
            choices=("auto",),
            unit_layer="visible",
            group=Group.MODEL,
            requires=(Requirement.ROWS, Requirement.NUMERIC_COLUMNS),
        ),
    ]
    hidden_units: Annotated[
        str | None,
        OptionSpec(
            "Type of the hidden units.",
            default_text="bernoulli; nrelu for unwhitened photographs",
            unit_layer="hidden",
            group=Group.MODEL,
            requires=(Requirement.ROWS,),
        ),
    ]
    algorithm: Annotated[
        str | None,
        OptionSpec(
            "Contrastive divergence, persistent contrastive divergence, or parallel tempering.",
            choices=("cd", "pcd", "pt"),
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS,),
        ),
    ]
    k: Annotated[
        int | None,
        OptionSpec(
            "Number of Gibbs sweeps per update.",
            int,
            minimum=1,
            group=Group.ALGORITHM,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    chains: Annotated[
        int | None,
        OptionSpec(
            "Number of persistent chains, for pcd and pt.",
            int,
            default_text="100; for digits without `k`, 500",
            minimum=1,
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS,),
        ),
    ]
    temperatures: Annotated[
        int,
        OptionSpec(
            "Number of temperatures per chain, for pt.",
            int,
            default=10,
            minimum=2,
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS, Requirement.TEMPERING),
        ),
    ]
    sample_visible: Annotated[
        bool | None,
        OptionSpec(
            "Sample the visible units in the negative phase, instead of using their means.",
            bool,
            group=Group.ALGORITHM,
            requires=(Requirement.GRADIENT_DESCENT, Requirement.VISIBLE_MEANS),
        ),
    ]
    center: Annotated[
        bool,
        OptionSpec(
            "Use the centered gradient.",
            bool,
            default=True,
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS,),
        ),
    ]
    standardize: Annotated[
        bool | None,
        OptionSpec(
            "Descend in the weights of standardized units, which helps rare columns.",
            bool,
            default_text="on for xrelu units",
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS, Requirement.CENTERING),
        ),
    ]
    balance: Annotated[
        bool | None,
        OptionSpec(
            "After training, match each cluster's probability to its fraction of the data.",
            bool,
            default_text="on if the visible units are sampled",
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS, Requirement.ENERGY),
        ),
    ]
    sparsity: Annotated[
        float | None,
        OptionSpec(
            "Target for each hidden unit's mean activation.",
            float,
            default_text="none",
            above=0,
            below=1,
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS,),
        ),
    ]
    sparsity_cost: Annotated[
        float,
        OptionSpec(
            "Coefficient of the sparsity penalty.",
            float,
            default=1.0,
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS, Requirement.SPARSITY),
        ),
    ]
    motif_decay: Annotated[
        float | None,
        OptionSpec(
            "Penalty on each hidden unit's squared L1 norm, which makes its weights sparse.",
            float,
            group=Group.ALGORITHM,
            requires=(Requirement.ROWS,),
        ),
    ]
    init_std: Annotated[
        float | None,
        OptionSpec(
            "Standard deviation of the initial weights.",
            float,
            group=Group.MODEL,
            requires=(Requirement.GRADIENT_DESCENT,),
        ),
    ]
    init_visible_bias: Annotated[
        str,
        OptionSpec(
            "Initialize the visible biases from the data's means, or to zero.",
            default="data",
            choices=("data", "zero"),
            group=Group.MODEL,
            requires=(Requirement.ROWS,),
        ),
    ]
    init_hidden_bias: Annotated[
        float | None,
        OptionSpec(
            "Initial hidden bias. A lower value gives sparser features.",
            float,
            minimum=-math.inf,
            group=Group.MODEL,
            requires=(Requirement.ROWS,),
        ),
    ]
    scale: Annotated[
        str | float,
        OptionSpec(
            "Input scaling. A number is the input value that is mapped to 1.",
            float,
            default="auto",
            choices=("auto", "none", "standard"),
            above=0,
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS, Requirement.NUMERIC_COLUMNS),
        ),
    ]
    binarize: Annotated[
        str | None,
        OptionSpec(
            "Binarize the scaled input.",
            default_text="no",
            choices=("threshold", "sample"),
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS,),
        ),
    ]
    joint: Annotated[
        bool | None,
        OptionSpec(
            "Model the label too, for `rbmcli.predict` and for sampling one class. A table's"
            " label is always modeled.",
            bool,
            default_text="off",
            group=Group.MODEL,
            requires=(Requirement.ROWS,),
        ),
    ]
    constraints: Annotated[
        Sequence[str] | None,
        OptionSpec(
            "Add a constraint to those found in a table: 'a <= b', 'total = a + b', 'bmi = weight"
            " / height^2' or 'one-hot a, b'. 'drop a' removes those on column a, and 'none' all.",
            list,
            default_text="those found",
            metavar="TEXT",
            flags="--constraint",
            group=Group.MODEL,
            requires=(Requirement.ROWS, Requirement.TABLE),
        ),
    ]
    whiten: Annotated[
        int | None,
        OptionSpec(
            "Number of principal components of photographs to model. 0 models the pixels.",
            int,
            default_text="up to 100",
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS, Requirement.IMAGES, Requirement.WHOLE_ROWS),
        ),
    ]
    patches: Annotated[
        int | None,
        OptionSpec(
            "Train on square patches of N x N pixels, and apply the model convolutionally. 6"
            " suits most images.",
            int,
            minimum=2,
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS, Requirement.IMAGES),
        ),
    ]
    grid: Annotated[
        int | None,
        OptionSpec(
            "Pool the patch features over a grid of N x N cells.",
            int,
            default_text="one cell per 7 pixels, up to 8",
            minimum=1,
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS, Requirement.PATCHES),
        ),
    ]
    infer_missing: Annotated[
        bool | None,
        OptionSpec(
            "Treat NaN as a missing value, and infer it.",
            bool,
            default_text="on for tables",
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS,),
        ),
    ]
    reweight: Annotated[
        float | None,
        OptionSpec(
            "Sequence identity from which sequences share one weight. 0 gives equal weights.",
            float,
            default_text=str(DEFAULT_IDENTITY_THRESHOLD),
            below=1.000001,
            group=Group.PREPROCESSING,
            requires=(Requirement.ROWS, Requirement.ALIGNMENT),
        ),
    ]


class FineTuning(DescentSettings, total=False):
    """The settings for fine-tuning a stack by backpropagation."""

    task: Annotated[
        str,
        OptionSpec(
            "Training objective. auto selects regress if the labels are measurements, and"
            " otherwise classify.",
            default="auto",
            choices=("auto", "classify", "regress", "reconstruct"),
            group=Group.FINE_TUNING,
        ),
    ]
    class_weights: Annotated[
        Any,
        OptionSpec(
            "Weight of each class's rows in the loss.",
            dict,
            default_text="equal",
            choices=("balanced",),
            metavar="balanced|CLASS=X,...",
            group=Group.FINE_TUNING,
            requires=(Requirement.CLASSIFICATION,),
        ),
    ]
    dropout: Annotated[
        float | None,
        OptionSpec(
            "Fraction of the hidden units that is dropped for each row.",
            float,
            below=1,
            group=Group.FINE_TUNING,
            requires=(Requirement.WHOLE_ROWS,),
        ),
    ]
    input_dropout: Annotated[
        float | None,
        OptionSpec(
            "Fraction of the inputs that is dropped for each row.",
            float,
            below=1,
            group=Group.FINE_TUNING,
        ),
    ]
    label_smoothing: Annotated[
        float,
        OptionSpec(
            "Fraction of each label's probability that is distributed over all classes.",
            float,
            default=0.05,
            below=1,
            group=Group.FINE_TUNING,
            requires=(Requirement.CLASSIFICATION,),
        ),
    ]
    shift: Annotated[
        int | None,
        OptionSpec(
            "Translate each image randomly by up to N pixels.",
            int,
            default_text="1 for digits",
            group=Group.FINE_TUNING,
            requires=(Requirement.WHOLE_ROWS,),
        ),
    ]
    flip: Annotated[
        bool, OptionSpec("Mirror half of the images.", bool, default=False, group=Group.FINE_TUNING)
    ]
    patience: Annotated[
        int | None,
        OptionSpec(
            "Stop after N epochs without improvement on the `valid` data.",
            int,
            minimum=1,
            group=Group.FINE_TUNING,
            requires=(Requirement.VALIDATION,),
        ),
    ]
    from_random: Annotated[
        bool,
        OptionSpec(
            "Keep the model's architecture and scaling, but reinitialize its weights.",
            bool,
            default=False,
            group=Group.FINE_TUNING,
        ),
    ]
