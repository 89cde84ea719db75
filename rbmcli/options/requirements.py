"""The conditions under which an option has an effect."""

import enum
from collections.abc import Mapping


class Requirement(enum.Enum):
    """A condition that an option needs. The value completes "`option` applies only to ..."."""

    ROWS = "data other than ratings"
    RATINGS = "ratings"
    GRADIENT_DESCENT = "a model that is trained by gradient descent, which needs explicit ratings"
    ALIGNMENT = "aligned sequences"
    NUMERIC_COLUMNS = "arrays, images and tables"
    TABLE = "a table whose columns are typed one by one"
    IMAGES = "images (for flat rows of pixels, pass `shape`)"
    TEXT_FILE = "text files"
    DELIMITED_TEXT = "delimited text files, such as CSV"
    TEXT_CELLS = "delimited text files and workbooks"
    PATCHES = "a model with `patches`"
    WHOLE_ROWS = "a model without `patches`"
    UNWHITENED = "a model of the data's own columns (for photographs, pass `whiten=0`)"
    GIBBS_IMPUTATION = "imputation by Gibbs sampling, which a model of patches does not use"
    DECAY = "a run with `weight_decay` or `l1_decay`"
    TEMPERING = "`algorithm='pt'`"
    VISIBLE_MEANS = "`algorithm='cd'` and `algorithm='pcd'`"
    CENTERING = "a run without `center=False`"
    SPARSITY = "a run with `sparsity`"
    ENERGY = "hidden units that have an energy"
    CLASSIFICATION = "`task='classify'`"
    VALIDATION = "a run with `valid`"
    LIKELIHOOD = "a model that is evaluated by its likelihood"
    AIS = "`method='ais'`"
    GENERATED_SAMPLES = "a comparison that generates its own `samples`"
    UNCONDITIONAL_SAMPLING = "sampling without `given` columns"


Satisfied = Mapping[Requirement, bool]
"""Whether each requirement holds. One that is absent is not known yet, and rejects nothing."""
