"""Recommends items, predicts ratings and computes metrics, for users whose history is given."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import UnsupportedOperationError
from ...model.network import Network
from .codec import RatingCodec
from .inference import RatingModel, predict_residuals, rank_by_model, rank_by_popularity
from .metrics import RANK_CUTOFF, compute_ranking_metrics
from .ranking import Ranking
from .splitting import reject_leaked_pairs
from .table import Ratings

_log = logging.getLogger(__name__)


class RatingPredictor:
    """A model of ratings, conditioned on the deduplicated `history` of some users.

    A user who is not in `history` has the index -1, which selects an empty history.
    """

    def __init__(self, codec: RatingCodec, network: Network[Any], history: Ratings) -> None:
        self.codec = codec
        self.network = network
        self.history = history
        self._interactions, self._user_biases = codec.encode_ratings(history)
        self._popularity = np.array(codec.popularity)
        self._ranks_by_rating = codec.has_explicit_ratings and bool(history.column_names.rating)

    def recommend_items(self, count: int) -> dict[str, Any]:
        """Return the columns user, item, rank and score of each user's `count` best unseen items.

        The users are in the order of their first rows in the history's table.
        """
        ranking = self._rank_items(count)
        self._log_limitations(count)
        user_starts = np.flatnonzero(np.diff(self.history.users.codes, prepend=-1))
        first_rows = np.minimum.reduceat(self.history.row_indices, user_starts)
        user_order = np.argsort(first_rows)
        positions, ranks = np.nonzero(ranking.scores[user_order] > -np.inf)
        user_indices = user_order[positions]
        return {
            "user": self.history.users.ids[user_indices],
            "item": np.array(self.codec.items, object)[ranking.item_indices[user_indices, ranks]],
            "rank": ranks + 1,
            "score": ranking.scores[user_indices, ranks],
        }

    def predict_ratings(self, pairs: Ratings) -> NDArray[Any]:
        """Return the expected rating of each row. An unknown user or item gets the baseline's."""
        value_range = self.codec.scaling.value_range
        if not value_range:
            raise UnsupportedOperationError(
                "This model was trained on implicit feedback with no ratings, so it cannot predict"
                " any. Use `rbmcli.recommend`."
            )
        user_indices, item_indices = self._index_pairs(pairs)
        predictions, _ = self._predict_with_baseline(user_indices, item_indices, value_range)
        unknown_user_rows = np.count_nonzero(user_indices < 0)
        unknown_item_rows = np.count_nonzero(item_indices < 0)
        if unknown_user_rows or unknown_item_rows:
            _log.warning(
                f"Pairs whose user is not in the history: {unknown_user_rows:,}; whose item is not in"
                f" the model: {unknown_item_rows:,}. They are predicted from the item's mean and the"
                " user's bias, where those are known"
            )
        return predictions

    def compute_metrics(self, test: Ratings) -> dict[str, Any]:
        """Return the metrics of the model and its baselines on deduplicated `test` ratings.

        In the ranking metrics, an item is relevant unless the user rated it below their mean in the
        history. One that is not in the model counts as a miss.
        """
        user_indices, item_indices = self._index_pairs(test)
        self.codec.reject_training_data(self.history, test)
        return {
            "rows": len(test),
            "users": test.user_count,
            "unknown_user_rows": int((user_indices < 0).sum()),
            "unknown_item_rows": int((item_indices < 0).sum()),
            **self._evaluate_ratings(test, user_indices, item_indices),
            **self._evaluate_rankings(self._select_relevant_rows(test, user_indices)),
        }

    def _evaluate_ratings(
        self, test: Ratings, user_indices: NDArray[Any], item_indices: NDArray[Any]
    ) -> dict[str, float]:
        """Return the root mean squared errors, if both the model and `test` have ratings."""
        value_range = self.codec.scaling.value_range
        is_rated = ~np.isnan(test.values)
        if not (value_range and is_rated.any()):
            return {}
        self.codec.check_rating_range(test)
        predictions, baseline = self._predict_with_baseline(user_indices, item_indices, value_range)

        def compute_rmse(estimates: NDArray[Any]) -> float:
            return float(np.square(estimates - test.values)[is_rated].mean(dtype=float) ** 0.5)

        return {"rmse": compute_rmse(predictions), "rmse_of_biases": compute_rmse(baseline)}

    def _select_relevant_rows(self, test: Ratings, user_indices: NDArray[Any]) -> Ratings:
        """Return the rows of `test` except those rated below their user's mean in the history."""
        if not self._ranks_by_rating:
            return test
        # The last mean is that of the users who are not in the history.
        user_means = np.append(self.history.compute_user_means(), np.float32("nan"))
        return test.select_rows(~(test.values < user_means[user_indices]))

    def _evaluate_rankings(self, test: Ratings) -> dict[str, float]:
        """Return the ranking metrics of the model and of popularity. All of `test` is relevant."""
        user_indices = test.users.find_indices(self.history.users.ids)
        item_indices = test.items.find_indices(self.codec.items)
        item_count = self._interactions.item_count
        relevant_counts = np.bincount(test.users.codes)
        user_starts = relevant_counts.cumsum() - relevant_counts
        history_users = user_indices[user_starts]  # each test user's index in the history
        # A pair's key is the user's index in `test` times `item_count`, plus the item's index.
        test_keys = test.users.codes.astype(np.int64) * item_count + item_indices
        relevant_keys = test_keys[item_indices >= 0]
        user_offsets = np.arange(len(history_users))[:, None] * item_count

        rankings_by_suffix = {
            "": self._rank_items(RANK_CUTOFF),
            "_of_popularity": rank_by_popularity(
                self.network.backend, self._interactions, self._popularity, RANK_CUTOFF
            ),
        }
        metrics = {}
        for suffix, ranking in rankings_by_suffix.items():
            is_hit = np.isin(user_offsets + ranking.item_indices[history_users], relevant_keys)
            is_hit &= ranking.scores[history_users] > -np.inf
            for name, value in compute_ranking_metrics(is_hit, relevant_counts).items():
                metrics[name + suffix] = value
        return metrics

    def _predict_with_baseline(
        self,
        user_indices: NDArray[Any],
        item_indices: NDArray[Any],
        value_range: tuple[float, float],
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the model's ratings and those of the biases alone, clipped to `value_range`."""
        baseline = self.codec.get_item_means(item_indices) + self._user_biases[user_indices]
        is_known = (item_indices >= 0) & (user_indices >= 0)
        residuals = predict_residuals(
            self.network.layers[1],
            self._interactions,
            user_indices[is_known],
            item_indices[is_known],
        )
        predictions = baseline.copy()
        predictions[is_known] += self.codec.scaling.divisor[0] * residuals
        return predictions.clip(*value_range), baseline.clip(*value_range)

    def _rank_items(self, count: int) -> Ranking:
        rating_model = None
        if self._ranks_by_rating:
            rating_model = RatingModel(self.network.layers[1], self.codec.standardized_item_means)
        return rank_by_model(
            self.network.layers[0],
            self._interactions,
            self.codec.item_scales,
            self._popularity,
            count,
            rating_model,
        )

    def _index_pairs(self, pairs: Ratings) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each row's user index in the history and item index in the model, or -1.

        Raises `DataError` if a pair is in the history.
        """
        reject_leaked_pairs(self.history, pairs)
        user_indices = pairs.users.find_indices(self.history.users.ids)
        item_indices = pairs.items.find_indices(self.codec.items)
        return user_indices, item_indices

    def _log_limitations(self, count: int) -> None:
        """Log the rows that are ignored, and the users without `count` personalized items."""
        known_item_counts = self._interactions.row_lengths[:-1]
        unknown_item_rows = len(self.history) - known_item_counts.sum()
        if unknown_item_rows:
            _log.info(f"Rows whose item is not in the model: {unknown_item_rows:,}")
        cold_start_count = np.count_nonzero(known_item_counts == 0)
        if cold_start_count:
            _log.warning(
                f"Users with no item in the model, who get popular items: {cold_start_count:,}"
            )
        unseen_item_counts = self._interactions.item_count - known_item_counts
        short_list_count = np.count_nonzero(unseen_item_counts < count)
        if short_list_count:
            _log.warning(
                f"Users with fewer than {count} unseen items in the model: {short_list_count:,}"
            )
