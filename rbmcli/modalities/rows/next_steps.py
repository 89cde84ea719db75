"""What to do about each failed check of a comparison."""

from ...measure.comparison import Check

_NEXT_STEPS_FOR_MODEL = {
    "marginals": (
        "Retrain with more `epochs`. In a table, first check the types of the worst columns, and"
        " correct them in training with `columns`."
    ),
    "pair_correlations": "Retrain with more `hidden` units, or with a lower `weight_decay`.",
    "lost_covariance": (
        "The sampled columns are too independent. Retrain with more `epochs` and `hidden` units, or"
        " with a lower `weight_decay`."
    ),
    "cluster_shares": (
        "Compare again with `steps={longer_steps}`. If that fails too, retrain with more `epochs`."
    ),
    "adversarial_accuracy": (
        "The samples are distinguishable from real rows. Retrain with `preset='generative'`, or"
        " with more `hidden` units and `epochs`."
    ),
    "near_copies": (
        "The samples are near copies of real rows. Retrain with a higher `weight_decay` or fewer"
        " `epochs`."
    ),
    "copied_rows": (
        "The model reproduces real rows. Retrain with a higher `weight_decay` or fewer `hidden`"
        " units before you publish samples."
    ),
    "missing_patterns": (
        "Check that the real rows are the training data, and retrain: a model from release 0.2.0 or"
        " earlier leaves no cell empty."
    ),
    "structural_cells": (
        "The samples have values in cells that do not apply to their row. Retrain on these rows: a"
        " model from release 0.2.0 or earlier leaves no cell empty."
    ),
    "constraints": "Retrain on these rows, and add any listed constraint that training omits.",
    "leaked_values": (
        "Do not publish the samples or the model. Retrain with `groups` set to the column that"
        " identifies people, or leave out the listed columns with `columns`."
    ),
    "invalid_dates": "Retrain, so that the listed columns are modeled as dates or times.",
    "date_formats": "Retrain on this file, so that the model records its formats and UTC offsets.",
    "detection": (
        "A classifier tells the samples from real rows. Fix any other failed check first, and then"
        " retrain with more `hidden` units and `epochs`."
    ),
}
"""What to do about each failure, if the samples were generated from the model."""
_NEXT_STEPS_FOR_SAMPLES = {
    "marginals": (
        "Check that the worst columns have the same units, categories and rounding in both inputs."
        " If they do, train the generator for longer."
    ),
    "pair_correlations": (
        "Check that the columns of the worst pairs were generated jointly. If they were, give the"
        " generator more capacity or less regularization."
    ),
    "lost_covariance": (
        "The sampled columns are too independent. Check that they were generated jointly, and in"
        " the order of the real columns."
    ),
    "cluster_shares": (
        "Find the underrepresented clusters in the plot, and generate again with longer chains or"
        " from more initial states."
    ),
    "adversarial_accuracy": (
        "The samples are distinguishable from real rows. Remove any repeated samples, and train the"
        " generator for longer or with more capacity."
    ),
    "near_copies": (
        "The samples are near copies of real rows. Retrain the generator with more regularization."
    ),
    "copied_rows": "Remove the samples that equal a real row before you publish them.",
    "missing_patterns": (
        "Generate empty cells at the real rates. Samples made with `complete=True`, or by a model"
        " from release 0.2.0 or earlier, have none."
    ),
    "structural_cells": (
        "Empty the cells that do not apply to their row. Samples made with `complete=True`, or by a"
        " model from release 0.2.0 or earlier, have values in them."
    ),
    "constraints": (
        "Remove the samples that violate the listed constraints, or enforce those in the generator."
    ),
    "leaked_values": (
        "The samples hold exact values of real people. Round or remove the listed columns before"
        " you publish them, and retrain the generator without those values."
    ),
    "invalid_dates": (
        "Generate the listed columns as dates or times rather than as numbers or text, or remove"
        " the samples with invalid cells."
    ),
    "date_formats": "Write the listed columns in the real rows' format, with their UTC offsets.",
    "detection": (
        "A classifier tells the samples from real rows. Fix any other failed check first, and then"
        " train the generator for longer or with more capacity."
    ),
}
"""What to do about each failure, if the samples come from an unknown generator."""
_MIN_SUGGESTED_STEPS = 10_000


def suggest_next_step(name: str, check: Check, is_generated: bool, steps: int | None) -> str | None:
    """Return what to do about the check `name`, or None if it passes.

    `is_generated` is whether the comparison drew the samples from a model, with `steps` sweeps.
    """
    if check.passes:
        return None
    are_near_copies = name == "adversarial_accuracy" and check.samples < check.real
    failure = "near_copies" if are_near_copies else name
    if not is_generated:
        return _NEXT_STEPS_FOR_SAMPLES[failure]
    longer_steps = max(4 * (steps or 0), _MIN_SUGGESTED_STEPS)
    return _NEXT_STEPS_FOR_MODEL[failure].format(longer_steps=longer_steps)
