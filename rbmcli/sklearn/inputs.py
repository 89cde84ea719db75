"""What the estimators do with their arguments."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backends import Backend, NumpyBackend, select_backend
from ..data import sparse
from ..formats.dialect import LABEL_NAMES
from ..rows import Rows

FLOATS = np.float64, np.float32
_SMALL = 2**20  # values


def checked(estimator: Any, x: Any, reset: bool = False) -> Any:
    """As a float array or a CSR matrix. Without `reset`, it must suit the fitted estimator."""
    if not reset:
        if _is_plain(estimator, x):  # scikit-learn's checks outlast a small product
            return x if x.dtype.kind == "f" else x.astype(float)
        check_is_fitted(estimator)
    return validate_data(estimator, x, accept_sparse="csr", dtype=FLOATS, reset=reset)


def has_text(x: Any) -> bool:
    """Whether it is a data frame with a column that is not plain numbers."""
    return hasattr(x, "columns") and np.asarray(x).dtype.kind not in "biuf"


def as_features(x: Any) -> dict[str, str] | None:
    """`columns` for a data frame, in which none is the label, whatever its name."""
    names = [str(name).strip() for name in getattr(x, "columns", ())]
    return {name: "auto" for name in names if name.lower() in LABEL_NAMES} or None


def as_rows(x: Any) -> Rows:
    return x if isinstance(x, np.ndarray) else sparse.read(x).values


def _is_plain(estimator: Any, x: Any) -> bool:
    return (
        type(x) is np.ndarray
        and x.shape[1:] == (getattr(estimator, "n_features_in_", None),)
        and x.dtype in (np.float32, np.float64, bool)
        and not hasattr(estimator, "feature_names_in_")
        and 0 < x.size < _SMALL
        and bool(np.isfinite(x).all())
    )


def next_seed(generator: Any) -> int:
    return int(generator.randint(2**31 - 1))


def select_inference_backend(estimator: Any, flop_count: float) -> Backend:
    """Return the backend for a job. NumPy uses float64, so that a row's result is the same in any batch."""
    backend = select_backend(estimator.device, flop_count, estimator.threads)
    return NumpyBackend(np.float64) if isinstance(backend, NumpyBackend) else backend
