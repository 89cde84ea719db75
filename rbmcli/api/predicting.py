"""The call that predicts classes, regression targets and ratings."""

from typing import Unpack

from ..applicability import reject_inapplicable_options
from ..data.results import check_output_path, deliver_table
from ..data.sources import Data
from ..formats import endings
from ..formats.targets import PathLike
from ..modalities import registry
from ..modalities.outputs import check_model_output
from ..modalities.prediction import Prediction
from .jobs import ModelLike, open_model
from .keywords import public
from .recommending import RatingOptions


@public
def predict(
    model: ModelLike,
    data: Data,
    output: PathLike | None = None,
    *,
    history: Data = None,
    **options: Unpack[RatingOptions],
) -> Prediction:
    """Return each row's class and class probabilities, or a regressor's values.

    A model that was trained with its labels gives the exact p(label | row), with no fine-tuning.
    A model of ratings gives the expected rating of each user and item, from the users' `history`.
    `output` is a table file in which to write the predictions too.
    """
    opened = open_model(model, "predict")
    path = check_model_output(opened, output, endings.TABLES, model, data, history)
    all_options = {**options, "history": history}
    reject_inapplicable_options(all_options, opened.codec.satisfied_requirements)
    prediction = registry.get_modality(opened.codec).predict(opened, data, all_options)
    check_output_path(output, (), prediction.dataset)
    if path:
        deliver_table(prediction.to_table(path), prediction.dataset.dialect, path)
    return prediction
