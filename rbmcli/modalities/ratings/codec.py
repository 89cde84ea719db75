"""Converts ratings to interactions with a model's items, net of item means and user biases."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ...errors import DataError, DataMismatchError
from ...file_keys import Key, Keys, make_record_type
from ...model.scaling import Scaling
from ...model.units import Block, Gaussian
from ...options.requirements import Requirement, Satisfied
from ..codec import Codec
from .biases import compute_user_biases, fit_item_means
from .column_names import ColumnNames
from .interactions import Interactions, compute_row_starts
from .table import Ratings

_log = logging.getLogger(__name__)

_MIN_USERS_PER_ITEM = 3  # with fewer, an item's weights would reveal their ratings
# An item's implicit feedback is divided by (its number of users + offset) ** exponent. Both were
# chosen on validation ratings; see benchmarks/ratings.py.
_POPULARITY_OFFSET = 5
_POPULARITY_EXPONENT = 0.25

_COLUMN_NAMES_TYPE = make_record_type(
    ColumnNames,
    {
        "user": Key("user"),
        "item": Key("item"),
        "rating": Key("rating"),
        "time": Key("time"),
        "amount": Key("amount"),
    },
)


@dataclass(frozen=True)
class RatingCodec(Codec):
    """The items of a recommender, and their statistics.

    In `scaling`, the offset is each item's mean rating, and the divisor is the standard deviation
    of the baseline's residuals. The value range is None if there were no explicit ratings.
    """

    column_names: ColumnNames = field(kw_only=True)
    """The columns of the training table."""
    items: tuple[str, ...] = field(kw_only=True)
    """The item IDs, in the order of the visible units."""
    popularity: tuple[int, ...] = field(kw_only=True)
    """The number of training users who interacted with each item."""
    unknown_item_mean: float = field(kw_only=True)
    """An average user's rating of any item that is not in `items`."""

    kind = "ratings"
    data_name = "ratings"
    operations = frozenset({"evaluate", "predict", "recommend"})
    file_keys: ClassVar[Keys] = {
        **Codec.file_keys,
        "roles": Key("column_names", _COLUMN_NAMES_TYPE),
        "items": Key("items"),
        "popularity": Key("popularity"),
        "other_mean": Key("unknown_item_mean"),
    }

    @property
    def has_explicit_ratings(self) -> bool:
        """Whether the training data had ratings, and not only implicit feedback."""
        return bool(self.scaling.value_range)

    @property
    def satisfied_requirements(self) -> Satisfied:
        return {Requirement.ROWS: False, Requirement.GRADIENT_DESCENT: self.has_explicit_ratings}

    @property
    def item_scales(self) -> NDArray[np.float32]:
        """Each item's factor for implicit feedback, which falls with its popularity."""
        user_counts = np.array(self.popularity) + _POPULARITY_OFFSET
        return np.asarray(user_counts**-_POPULARITY_EXPONENT, np.float32)

    @property
    def standardized_item_means(self) -> NDArray[np.float32]:
        """Each item's mean less that of all ratings, in standard deviations of the residuals."""
        means = self.scaling.offset
        centered_means = means - np.average(means, weights=self.popularity)
        return np.asarray(centered_means / self.scaling.divisor, np.float32)

    def get_item_means(self, item_indices: NDArray[Any]) -> NDArray[np.float32]:
        """Return the mean rating at each index into `items`. An unknown item has the index -1."""
        means = np.append(self.scaling.offset, self.unknown_item_mean).astype(np.float32)
        return np.asarray(means[item_indices])

    def encode_ratings(self, ratings: Ratings) -> tuple[Interactions, NDArray[np.float32]]:
        """Return the interactions of deduplicated `ratings` with known items, and the user biases.

        Both have one more user at the end, with no interaction, for unknown users (index -1).
        """
        item_indices = ratings.items.find_indices(self.items)
        user_indices = ratings.users.codes
        user_count = ratings.user_count + 1
        self.check_rating_range(ratings)
        residuals = ratings.values - self.get_item_means(item_indices)
        user_biases = compute_user_biases(user_indices, residuals, user_count)
        residuals = (residuals - user_biases[user_indices]) / np.float32(self.scaling.divisor[0])
        is_known = item_indices >= 0
        interactions = Interactions(
            row_starts=compute_row_starts(user_indices[is_known], user_count),
            item_indices=item_indices[is_known],
            ratings=residuals[is_known],
            item_count=len(self.items),
        )
        return interactions, user_biases

    def check_rating_range(self, ratings: Ratings) -> None:
        """Warn of ratings outside the training range.

        Raises `DataMismatchError` if one is outside it by more than half of its width.
        """
        if not self.scaling.value_range:
            return
        low, high = self.scaling.value_range
        is_outlier = np.abs(ratings.values - (low + high) / 2) > high - low
        if is_outlier.any():
            index = is_outlier.argmax()
            raise DataMismatchError(
                f"{ratings.source}, row {ratings.row_indices[index] + 1}, has the rating"
                f" {ratings.values[index]:g}, and the model's ratings range from {low:g} to {high:g}."
                " Correct it, or give ratings on that scale."
            )
        outside_count = np.count_nonzero((ratings.values < low) | (ratings.values > high))
        if outside_count:
            _log.warning(
                f"Ratings of {ratings.source} outside the model's range of {low:g} to {high:g}:"
                f" {outside_count:,}"
            )

    def reject_swapped_columns(self, ratings: Ratings) -> None:
        """Raise `DataMismatchError` if the model's items are in the user column and not in the other."""
        items = set(self.items)
        # Numeric IDs of users and of items overlap by chance, so this needs a table without a header.
        if ratings.dialect.has_header or not items.isdisjoint(ratings.items.ids):
            return
        if not items.isdisjoint(ratings.users.ids):
            names = ratings.column_names
            raise DataMismatchError(
                f"In {ratings.source}, the model's items are in {names.user!r}, which was read as the"
                f" user, and none is in {names.item!r}. Name the columns with `user` and `item`."
            )

    def reject_training_data(self, history: Ratings, test: Ratings) -> None:
        """Raise `DataError` if `history` and `test` together have the training data's item counts."""
        test_items = test.items.find_indices(self.items)
        item_indices = np.concatenate([history.items.find_indices(self.items), test_items])
        user_counts = np.bincount(item_indices + 1, minlength=len(self.items) + 1)[1:]
        if np.array_equal(user_counts, self.popularity) and (test_items >= 0).any():
            raise DataError(
                f"The model's training data includes the pairs of {test.source}, so its metrics would"
                " be too optimistic. Split the data first, and train on the history alone."
            )

    def describe(self) -> str:
        description = f"{len(self.items):,} items"
        low, high = self.scaling.value_range or (0, 0)
        if low < high:
            description += f", rated from {low:g} to {high:g}"
        return description

    def plot_weights(self, weights: NDArray[Any], count: int, zoom: int | None) -> Image:
        from .plots import plot_extreme_items

        return plot_extreme_items(weights[:, :count], self.items)


def mask_identifying_ratings(ratings: Ratings) -> Ratings:
    """Return `ratings` with NaN for each rating that the model could reveal.

    Those are the ratings of an item that has enough users to be in the model, but too few of whom
    rated it. The interactions themselves stay.
    """
    item_indices = ratings.items.codes
    rated_item_indices = item_indices[~np.isnan(ratings.values)]
    user_counts = np.bincount(item_indices, minlength=ratings.item_count)
    rating_counts = np.bincount(rated_item_indices, minlength=ratings.item_count)
    is_identifying = (user_counts >= _MIN_USERS_PER_ITEM) & (rating_counts < _MIN_USERS_PER_ITEM)
    if not is_identifying.any() or not rating_counts.any():
        return ratings
    values = np.where(is_identifying[item_indices], np.float32("nan"), ratings.values)
    return replace(ratings, values=values)


def fit_codec(ratings: Ratings) -> RatingCodec:
    """Return the codec of deduplicated `ratings`. It excludes the items with too few users."""
    import pyarrow

    # Arrow's pool would otherwise keep the memory of the source table for the whole run.
    pyarrow.default_memory_pool().release_unused()
    user_counts = np.bincount(ratings.items.codes)
    is_modeled = user_counts >= _MIN_USERS_PER_ITEM
    item_count = int(is_modeled.sum())
    if item_count < 2:
        raise DataError(
            f"In {ratings.source}, fewer than 2 items have at least {_MIN_USERS_PER_ITEM} users, so no"
            " model can be trained. Give more ratings, or check `user` and `item`."
        )
    rare_item_count = len(user_counts) - item_count
    if rare_item_count:
        _log.info(
            f"Items with fewer than {_MIN_USERS_PER_ITEM} users, which share one mean and are not"
            f" recommended: {rare_item_count:,}"
        )

    means = np.zeros(item_count + 1)  # all the rare items share the last
    residual_std = 1.0
    value_range = None
    is_rated = ~np.isnan(ratings.values)
    values = ratings.values[is_rated]
    if len(values) and np.ptp(values):
        mean_indices = np.where(is_modeled, is_modeled.cumsum() - 1, item_count)
        means, residual_std = fit_item_means(
            user_indices=ratings.users.codes[is_rated].astype(np.intp),
            item_indices=mean_indices[ratings.items.codes[is_rated]],
            ratings=values,
            item_count=item_count + 1,
        )
        value_range = float(values.min()), float(values.max())
    divisors = np.full(item_count, residual_std)
    return RatingCodec(
        Scaling(means[:-1], divisors, divisors, value_range),
        (Block(Gaussian(), item_count),),
        dialect=ratings.dialect,
        column_names=ratings.column_names,
        items=tuple(ratings.items.ids[is_modeled]),
        popularity=tuple(user_counts[is_modeled].tolist()),
        unknown_item_mean=float(means[-1]),
    )
