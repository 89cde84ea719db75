"""Other imputers and synthesisers. Each takes a data frame and gives one."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

from .data import as_matrix, categories, numbers, rounded


def forest(gappy, seed):
    """Three rounds of 50 extra trees for each column, as in missForest."""
    usual = {name: gappy[name].mode()[0] for name in categories(gappy)}
    filled = gappy.fillna(usual | gappy[numbers(gappy)].mean().to_dict())
    for name in [name for name in gappy if gappy[name].isna().any()] * 3:
        gaps, others = gappy[name].isna().to_numpy(), filled.drop(columns=name)
        x = as_matrix(others, others)
        kind = ExtraTreesClassifier if name in usual else ExtraTreesRegressor
        trees = kind(50, min_samples_leaf=3, max_features=0.5, random_state=seed, n_jobs=-1)
        filled.loc[gaps, name] = trees.fit(x[~gaps], filled[name][~gaps]).predict(x[gaps])
    return filled


def mice_forest(gappy, seed):
    """With the trees' own predictions, which are nearer than its default of matched donors."""
    import miceforest

    plain = gappy.set_axis([f"c{n}" for n in range(gappy.shape[1])], axis=1)
    plain = plain.apply(lambda x: x.cat.remove_unused_categories() if x.dtype == "category" else x)
    kernel = miceforest.ImputationKernel(plain, mean_match_candidates=0, random_state=seed)
    kernel.mice(3)
    return kernel.complete_data().set_axis(gappy.columns, axis=1)


def _through_matrix(imputer, gappy):
    columns, filled = iter(imputer.fit_transform(as_matrix(gappy, gappy)).T), {}
    for name in numbers(gappy):
        filled[name] = next(columns) * gappy[name].std() + gappy[name].mean()
    for name in categories(gappy):
        values = gappy[name].cat.categories
        filled[name] = values[np.argmax([next(columns) for _ in values], 0)]
    return pd.DataFrame(filled)


def iterative(gappy, seed):
    return _through_matrix(IterativeImputer(random_state=seed), gappy)


def neighbours(gappy, seed):
    return _through_matrix(KNNImputer(n_neighbors=10, weights="distance"), gappy)


def copula(real, count, seed):
    """Gaussian, with each column's own values as its marginal."""
    generator = np.random.default_rng(seed)
    codes = real.apply(lambda x: x.cat.codes if x.dtype == "category" else x)
    scores = stats.norm.ppf(codes.rank() / (len(real) + 1))
    drawn = generator.multivariate_normal(np.zeros(real.shape[1]), np.corrcoef(scores.T), count)
    places = (stats.norm.cdf(drawn) * len(real)).astype(int)
    columns = (real[name].sort_values().iloc[at] for name, at in zip(real, places.T, strict=True))
    return pd.concat([column.reset_index(drop=True) for column in columns], axis=1)


def adversarial_forest(real, count, seed):
    """Its numbers are rounded as the real ones are, or that alone would give them away."""
    np.in1d = np.isin  # arfpy needs a name that NumPy has dropped
    from arfpy import arf

    np.random.seed(seed)
    used = real.apply(lambda x: x.cat.remove_unused_categories() if x.dtype == "category" else x)
    used = used.astype(dict.fromkeys(numbers(real), float))
    # It takes a column by its name and by its position alike.
    model = arf.arf(used.set_axis(range(real.shape[1]), axis=1), verbose=False)
    model.forde()
    return rounded(model.forge(count).set_axis(real.columns, axis=1), real)


IMPUTERS = {
    "forest": forest,
    "miceforest": mice_forest,
    "IterativeImputer": iterative,
    "KNNImputer": neighbours,
}
SYNTHESISERS = {"arfpy": adversarial_forest, "copula": copula}
