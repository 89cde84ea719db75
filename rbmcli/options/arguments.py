"""The arguments of single calls.

Their signatures are in `rbmcli.api`. tests/api/test_options.py checks
that each name and default here agrees with the signature.
"""

from pathlib import Path

from .requirements import Requirement
from .spec import Group, OptionSpec

LOG_Z_METHODS = ("auto", "exact", "ais", "none")
"""The methods of computing log Z."""

SEED = OptionSpec("Seed of all random numbers.", int, default=0)
_HISTORY = OptionSpec(
    "For a model of ratings, the users' other ratings.",
    Path,
    group=Group.RATINGS,
    requires=(Requirement.RATINGS,),
)


def _declare_count(
    help_text: str, default: int | None, default_text: str | None = None
) -> OptionSpec:
    return OptionSpec(help_text, int, default, default_text, minimum=1, flags="-n --count")


RUN = {
    "preset": OptionSpec(
        "A named set of hyperparameters. Other options override it.",
        str,
        requires=(Requirement.ROWS,),
    ),
    "config": OptionSpec("A TOML file of options. Options that are given here override it.", Path),
    "valid": OptionSpec(
        "Validation data, or the fraction of the rows to hold out.", str, metavar="DATA|FRACTION"
    ),
    "resume": OptionSpec("Resume from the checkpoint, if there is one.", bool, default=False),
    "force": OptionSpec("Overwrite an existing model or checkpoint.", bool, default=False),
}
"""The arguments that `train` and `finetune` share."""

TRAIN = {
    "init": OptionSpec("Start from this model, and keep its architecture and scaling.", Path),
    "keep": OptionSpec(
        "Save the models at steps 1, 2, 4 and so on in this directory.",
        Path,
        metavar="DIRECTORY",
        requires=(Requirement.ROWS,),
    ),
    "weight_mask": OptionSpec(
        "A matrix of visible x hidden units, with 0 for each weight that stays zero and 1 elsewhere.",
        str,
        metavar="FILE",
        group=Group.MODEL,
        requires=(Requirement.ROWS, Requirement.WHOLE_ROWS, Requirement.UNWHITENED),
    ),
}

EVALUATE = {
    "scores": OptionSpec(
        "Write per-row metrics to this table.", Path, requires=(Requirement.ROWS,)
    ),
    "confusion": OptionSpec(
        "Plot a classifier's confusion matrix to this file.", Path, requires=(Requirement.ROWS,)
    ),
    "method": OptionSpec(
        "Method of computing log Z.",
        default="auto",
        choices=LOG_Z_METHODS,
        requires=(Requirement.ROWS, Requirement.LIKELIHOOD),
    ),
    "reverse": OptionSpec(
        "Also run reverse AIS, which tends to underestimate the likelihood.",
        bool,
        default=False,
        requires=(Requirement.ROWS, Requirement.LIKELIHOOD, Requirement.AIS),
    ),
    "chains": OptionSpec(
        "Number of AIS chains.",
        int,
        default_text="100 to 1600, within the compute budget",
        minimum=2,
        requires=(Requirement.ROWS, Requirement.LIKELIHOOD, Requirement.AIS),
    ),
    "steps": OptionSpec(
        "Number of AIS temperatures.",
        int,
        default_text="up to 10000, within the compute budget",
        minimum=1,
        requires=(Requirement.ROWS, Requirement.LIKELIHOOD, Requirement.AIS),
    ),
    "seed": SEED,
    "history": _HISTORY,
}

PREDICT = {"history": _HISTORY}

SAMPLE = {
    "count": _declare_count("Number of samples.", None, "100, or the rows of `start`"),
    "start": OptionSpec(
        "Start the chains at these rows, in turn, in place of annealing.", Path, metavar="FILE"
    ),
    "given": OptionSpec(
        "Clamp a column, a site or a hidden unit: 14=C, h3=1.", dict, metavar="NAME=VALUE"
    ),
    "temperature": OptionSpec(
        "Sampling temperature. Under 1 favors probable rows, and 1/n gives p(v)^n.",
        float,
        default=1.0,
        above=0,
        metavar="T",
    ),
    "steps": OptionSpec(
        "Number of Gibbs sweeps per chain.",
        int,
        default_text="1500; with bins, 500 to 3000; with NReLU units, 20",
        minimum=1,
    ),
    "means": OptionSpec(
        "Write the visible means of the last sweep, or samples.",
        bool,
        default_text="means in an image",
        flags="--means/--draws",
        requires=(Requirement.UNCONDITIONAL_SAMPLING,),
    ),
    "complete": OptionSpec(
        "Leave no cell of a table empty, even where real rows would be.", bool, default=False
    ),
    "animation": OptionSpec(
        "Also write a GIF of the chains.", Path, requires=(Requirement.UNCONDITIONAL_SAMPLING,)
    ),
    "seed": SEED,
}

IMPUTE = {
    "mask": OptionSpec(
        "Also impute the cells where this array or grayscale image is nonzero.", Path
    ),
    "only": OptionSpec("Impute only these columns.", str, metavar="COLUMN,..."),
    "draw": OptionSpec("Impute one sample instead of the conditional mean.", bool, default=False),
    "draws": OptionSpec(
        "Write N sampled imputations of the data, one after another.", int, minimum=1
    ),
    "complete": OptionSpec(
        "Also impute the cells of a table that do not apply to their row.", bool, default=False
    ),
    "steps": OptionSpec(
        "Number of Gibbs sweeps per row.",
        int,
        default_text="chosen from the model's size",
        minimum=1,
        requires=(Requirement.GIBBS_IMPUTATION,),
    ),
    "seed": SEED,
}

COMPARE = {
    "samples": OptionSpec("Rows to compare, instead of newly generated samples.", Path),
    "count": _declare_count("Maximum number of samples.", 2000),
    "steps": OptionSpec(
        "Number of Gibbs sweeps per chain.",
        int,
        default_text="as for sample",
        minimum=1,
        requires=(Requirement.GENERATED_SAMPLES,),
    ),
    "seed": SEED,
}

DETECT_OUTLIERS = {
    "reference": OptionSpec(
        "Typical rows, which set the threshold and train any new model.", Path, default_text="DATA"
    ),
    "contamination": OptionSpec(
        "Flag this fraction of the reference rows.",
        float,
        default_text="a threshold from the quartiles of their scores",
        above=0,
        below=0.5,
        metavar="FRACTION",
    ),
    "explain_all": OptionSpec(
        "Give the column to blame for every row, not only for outliers.", bool, default=False
    ),
    "seed": SEED,
}

SPLIT = {
    "test": OptionSpec("Fraction of the rows to hold out.", float, metavar="FRACTION"),
    "by_time": OptionSpec(
        "For ratings, hold out each user's latest rows.",
        bool,
        default=False,
        group=Group.RATINGS,
        requires=(Requirement.RATINGS,),
    ),
    "seed": SEED,
}

RECOMMEND = {"count": _declare_count("Number of items per user.", 10)}

PREPARE_FACES = {
    "sheet": OptionSpec(
        "The contact sheet to write.", Path, default_text="the output's name, with -sheet.png"
    ),
}

DRAW_WEIGHTS = {
    "count": _declare_count("Number of hidden units to plot.", 100),
    "layer": OptionSpec("Hidden layer, numbered from 1.", int, default=1, minimum=1),
}
DRAW_UNITS = {"count": _declare_count("Number of hidden units to plot.", 8)._replace(below=101)}
_ZOOM = OptionSpec("Screen pixels for each side of an image pixel.", int, minimum=1)

IMPORT_MODEL = {
    "alphabet": OptionSpec(
        "The letters of a Potts model's states, in order.", str, metavar="protein|dna|rna|LETTERS"
    ),
}

COMPUTE_COUPLINGS = {
    "matrix": OptionSpec(
        "Write the matrix between all states, as an array file always gets.", bool, default=False
    ),
    "seed": SEED,
}

DRAW_CORRELATIONS = {
    "samples": OptionSpec("Rows to compare, instead of newly generated samples.", Path),
    "count": _declare_count("Number of samples.", 20_000),
    "steps": OptionSpec("Number of Gibbs sweeps per chain.", int, default=500, minimum=1),
    "seed": SEED,
}

DRAW_LOGOS = {"count": _declare_count("Number of hidden units to plot.", 8), "seed": SEED}

DRAW_CONTACTS = {
    "distances": OptionSpec(
        "True distances to overlay: a square matrix, or rows of i, j and ångströms.", Path
    ),
    "count": _declare_count("Number of pairs to mark.", None, "the number of sites"),
    "seed": SEED,
}

TRANSFORM = {
    "layer": OptionSpec(
        "Hidden layer, numbered from 1.", int, default_text="the top layer", minimum=1
    ),
}

CALL_ARGUMENTS: dict[str, dict[str, OptionSpec]] = {
    "train": RUN | TRAIN,
    "finetune": RUN,
    "evaluate": EVALUATE,
    "predict": PREDICT,
    "sample": SAMPLE,
    "impute": IMPUTE,
    "compare": COMPARE,
    "read": {"limit": OptionSpec("Read only the first N rows.", int, minimum=1)},
    "detect_outliers": DETECT_OUTLIERS,
    "split": SPLIT,
    "recommend": RECOMMEND,
    "compute_couplings": COMPUTE_COUPLINGS,
    "import_model": IMPORT_MODEL,
    "contacts": {"seed": SEED},
    "prepare_faces": PREPARE_FACES,
    "draw_units": DRAW_UNITS,
    "draw_weights": DRAW_WEIGHTS | {"zoom": _ZOOM},
    "draw_correlations": DRAW_CORRELATIONS,
    "draw_logos": DRAW_LOGOS,
    "draw_contacts": DRAW_CONTACTS,
    "transform": TRANSFORM,
    "decode": TRANSFORM,
    "reconstruct": TRANSFORM,
    "reconstruct_images": TRANSFORM,
    "draw_activations": TRANSFORM,
    "draw_codes": TRANSFORM,
}
"""The specs of each call's own arguments, by the name of the call."""
