"""The call that evaluates a model on data."""

from typing import Any, Unpack

from ..applicability import reject_inapplicable_options
from ..data.results import check_output_path
from ..data.sources import Data
from ..formats.targets import PathLike
from ..measure.partition import Method
from ..modalities import registry
from ..modalities.base import EvaluationRequest
from ..sampling.annealing import Report
from .jobs import ModelLike, open_model
from .keywords import public
from .recommending import RatingOptions


@public
def evaluate(
    model: ModelLike,
    data: Data,
    *,
    history: Data = None,
    scores: PathLike | bool | None = None,
    confusion: PathLike | None = None,
    method: str = "auto",
    reverse: bool = False,
    chains: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    report: Report | None = None,
    **options: Unpack[RatingOptions],
) -> dict[str, Any]:
    """Return the model's metrics on `data`, ready for JSON. "notes" says why any are absent.

    `scores` is a table file for the metrics of each row, or True to get that table as "scores".
    The file is first written without the likelihood, and is replaced when log Z is known.
    `confusion` is an image file for a classifier's confusion matrix. `method` selects how log Z is
    computed. `chains`, `steps` and `reverse` configure AIS. If the first two are None, they are chosen
    within a compute budget: the cost of the model's training, or about 10 s on two cores if that is
    more. These four options are rejected for a model that has no likelihood. A model of ratings needs
    the users' `history`.
    """
    opened = open_model(model, "evaluate")
    all_options = {
        **options,
        "scores": scores,
        "confusion": confusion,
        "method": method,
        "chains": chains,
        "steps": steps,
        "reverse": reverse or None,
        "history": history,
    }
    reject_inapplicable_options(all_options, opened.codec.satisfied_requirements)
    check_output_path(confusion, (), model)
    if not isinstance(scores, bool):
        check_output_path(scores, (), model)
    log_z_method = Method(method, chains, steps, reverse, report)
    request = EvaluationRequest(data, scores, confusion, log_z_method, seed, all_options)
    return registry.get_modality(opened.codec).evaluate(opened, request)
