"""A regressor's predictions, and how good they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..model.network import Regressor
from ..sampling.forward import ForwardPass, Inputs


def predictions(regressor: Regressor, inputs: Inputs) -> NDArray[np.float64]:
    """A column for each target, in its own units."""
    outputs = ForwardPass(regressor.backend, inputs, regressor.layers).activations()
    values = outputs * np.array(regressor.deviations) + regressor.means
    return np.asarray(np.maximum(values, regressor.lower_bounds))


def evaluate(
    regressor: Regressor, inputs: Inputs, truth: NDArray[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Figures for the set, and for each row. With several targets, the first three are their means."""
    guesses, targets, rows = predictions(regressor, inputs), [], dict[str, Any]()
    for name, mean, own, real in zip(
        regressor.targets, regressor.means, guesses.T, truth.T, strict=True
    ):
        rows |= {f"true_{name}": real, f"predicted_{name}": own}
        if (known := ~np.isnan(real)).any():
            of_mean = {f"{key}_of_mean": x for key, x in _errors(mean, real[known]).items()}
            ours = _errors(own[known], real[known])
            targets.append({"target": name, "rows": int(known.sum()), **ours, **of_mean})
    overall = ([one[key] for one in targets] for key in ("rmse", "mae", "r2"))
    means = (None if None in own else float(np.mean(own)) for own in overall)
    return dict(zip(("rmse", "mae", "r2"), means, strict=True)) | {"targets": targets}, rows


def _errors(guesses: Any, truth: NDArray[Any]) -> dict[str, Any]:
    square = float(np.square(guesses - truth).mean())
    r2 = 1 - square / float(truth.var()) if np.ptp(truth) else None
    return {"rmse": square**0.5, "mae": float(np.abs(guesses - truth).mean()), "r2": r2}
