"""The estimators read a data frame as a table, even if it has the columns of ratings."""

import numpy as np
import pytest

from ...conftest import needs


@pytest.mark.slow
def test_imputer_fills_a_frame_of_customers_products_and_ratings(rng):
    pandas = needs("pandas", "test")
    estimators = needs("rbmcli.sklearn", "sklearn")
    frame = pandas.DataFrame(
        {
            "customer": rng.choice(["ann", "bo", "cy"], 120),
            "product": rng.choice(["tea", "jam"], 120),
            "rating": rng.integers(1, 6, 120).astype(float),
        }
    )
    frame.loc[::10, "rating"] = np.nan
    imputer = estimators.RBMImputer(hidden=2, epochs=1, training={"balance": False})
    imputed = imputer.fit_transform(frame)
    assert imputed["rating"].between(1, 5).all()
    assert imputed.mask(frame.isna()).equals(frame)
