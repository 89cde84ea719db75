"""Estimators for scikit-learn."""

from ..errors import missing_extra

with missing_extra("sklearn"):
    from .dbn import DBNClassifier, DBNRegressor
    from .imputer import RBMImputer
    from .outlier_detector import RBMOutlierDetector
    from .rbm import RBM
    from .transformer import RBMTransformer

__all__ = [
    "RBM",
    "DBNClassifier",
    "DBNRegressor",
    "RBMImputer",
    "RBMOutlierDetector",
    "RBMTransformer",
]
