"""An RBM as a scikit-learn outlier detector."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from ..api.outliers import start_trained_job
from ..errors import OptionError, UnsupportedOperationError
from ..modalities.rows.job import Job, start_job
from ..modalities.rows.outlier_fitting import MIN_ROW_COUNT
from ..modalities.rows.outlier_scoring import OutlierScorer
from ..modalities.rows.outliers import calibrate_scores
from ..options.arguments import DETECT_OUTLIERS
from .inputs import select_inference_backend
from .table_estimator import TableEstimator


class RBMOutlierDetector(OutlierMixin, TableEstimator):  # type: ignore[misc]
    """Detects the outliers among its training rows or among new ones, as `rbmcli.detect_outliers` does.

    `contamination` is the fraction of the training rows to flag. With "auto", the threshold comes from
    the quartiles of their scores. `training` holds further fields of `rbmcli.Settings` and
    `rbmcli.Reading`. The trained model is `model_`, and `offset_` is the negated threshold.
    """

    def __init__(
        self,
        hidden: int | None = None,
        *,
        contamination: float | str = "auto",
        epochs: int | None = None,
        training: dict[str, Any] | None = None,
        random_state: Any = None,
        device: str = "auto",
        threads: int | None = None,
    ) -> None:
        super().__init__(
            hidden,
            epochs=epochs,
            training=training,
            random_state=random_state,
            device=device,
            threads=threads,
        )
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train `model_` on the rows of `X` that are not the most anomalous. `y` is ignored."""
        contamination = self._parse_contamination()
        x, options = self._start_fit(X, MIN_ROW_COUNT)
        del options["ratings"]  # outlier detection reads every table as rows
        job = start_trained_job(x, contamination, **options)
        self.model_ = job.model
        self._calibrate_scores(job)
        return self

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Return each row's log-density relative to the median training row. Lower is more anomalous."""
        raw_scores = self._compute_raw_scores(self._start_scoring_job(X))
        return self._median_score - raw_scores

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return `score_samples(X) - offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Return -1 for each outlier, and 1 for each other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def _derive_fitted_attributes(self, x: Any) -> None:
        if x is None:
            raise OptionError(
                "A model holds no threshold, so `X` must give typical rows to set it."
            )
        if len(self.model_.layers) > 1:
            raise UnsupportedOperationError("RBMOutlierDetector needs a model of one layer.")
        self._calibrate_scores(self._start_scoring_job(x))

    def _parse_contamination(self) -> float | None:
        spec = DETECT_OUTLIERS["contamination"]._replace(choices=("auto",))
        contamination = spec.validate_value("contamination", self.contamination)
        return None if contamination == "auto" else contamination

    def _calibrate_scores(self, job: Job) -> None:
        calibration = calibrate_scores(self._compute_raw_scores(job), self._parse_contamination())
        self._median_score = calibration.median
        self.offset_ = -calibration.threshold

    def _start_scoring_job(self, x: Any) -> Job:
        x, options = self._start_inference(x)
        return start_job(self.model_, x, options, purpose="score")

    def _compute_raw_scores(self, job: Job) -> NDArray[np.float64]:
        network = job.model.network
        backend = select_inference_backend(self, 2.0 * len(job.dataset) * network.weight_count)
        [rbm] = network.shared_with(backend).layers
        return OutlierScorer(job.codec, rbm, job.dataset).compute_scores()
