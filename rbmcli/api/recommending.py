"""The public call that recommends items with a model of ratings."""

from typing import Any, Unpack

from ..data.results import deliver_table
from ..data.sources import Data
from ..errors import OptionError
from ..formats import endings
from ..formats.targets import PathLike
from ..modalities.outputs import check_model_output
from ..modalities.ratings.modality import make_predictor
from ..options.reading import RatingReading
from .jobs import ModelLike, Options, open_model
from .keywords import public

_TRAINING_REMEDY = (
    "Train a model of ratings: name the columns of a table with `user` and `item`, or pass"
    " `ratings=True`."
)


class RatingOptions(Options, RatingReading, total=False):
    """The keyword options of the calls that may read ratings."""


@public
def recommend(
    model: ModelLike,
    ratings: Data,
    output: PathLike | None = None,
    *,
    count: int = 10,
    **options: Unpack[RatingOptions],
) -> Any:
    """Return the `count` best items for each user in `ratings`, excluding that user's items there.

    The result has the columns user, item, rank and score. With `output`, it is written to that file
    instead. The users need not have been in the training data. The best items are those that a user
    is likely to choose and, unless `rating="none"`, to rate above their own mean.
    """
    from ..formats import frames, table

    if count < 1:
        raise OptionError(f"`count` must be at least 1, not {count}.")
    opened_model = open_model(model)
    opened_model.codec.require_operation("recommend", "`rbmcli.recommend`", _TRAINING_REMEDY)
    path = check_model_output(opened_model, output, endings.TABLES, model, ratings)
    predictor = make_predictor(opened_model, ratings, options, needs_ratings=False)
    recommendations = table.joined(None, predictor.recommend_items(count))
    result = deliver_table(recommendations, predictor.history.dialect, path)
    return result and frames.as_frame(result, frames.library_of(ratings))
