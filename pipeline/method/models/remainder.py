"""Fits one family to what the trend leaves, and prunes the inputs that explain nothing.

scikit-learn is imported on use, since it would double the start-up of commands that fit nothing.
"""

import warnings
from contextlib import AbstractContextManager

import numpy as np

from pipeline.compiled import Array
from pipeline.method.models.relation import MOST_INPUTS, Remainder
from pipeline.method.models.trend import seen_range


def fit_remainder(
    family: str, inputs: tuple[int, ...], x: Array, left: Array, extrapolates: bool = False
) -> Remainder:
    """Fit the columns of `x`, which hold `inputs`, to what the trend has `left`."""
    if family == "trend" or not inputs:
        return Remainder()
    from pipeline.method.models.families import FAMILIES

    low, high = seen_range(x)
    x, y = np.clip(x, low, high), np.clip(left, *seen_range(left))
    varies = high > low
    if not varies.any() or np.ptp(y) == 0:
        return Remainder()
    x, low, high = x[:, varies], low[varies], high[varies]
    mean, scale, width = x.mean(axis=0), x.std(axis=0), float(y.std())
    x = (x - mean) / scale
    with _unconverged():
        _, exported = FAMILIES[family](x, (y - y.mean()) / width)
    slopes = np.linalg.solve(x.T @ x + 0.01 * len(x) * np.eye(len(mean)), x.T @ y) / scale
    kept = tuple(slot for slot, keep in zip(inputs, varies, strict=True) if keep)
    # The trend has its own doubts about the inputs that it derives.
    slopes = np.where(np.array(kept) >= 0, slopes, 0.0)
    return Remainder(
        family,
        kept,
        low,
        high,
        mean,
        scale,
        # A slope that is carried on may prove to be half as steep, or half again.
        sensitivity=np.abs(slopes) / (3 if extrapolates else 1),
        carried=slopes if extrapolates else np.empty(0),
        form=exported["form"],
        basis=exported["basis"],
        bias=exported["bias"],
        weights=exported["weights"] * width,
        intercept=float(exported["intercept"] * width + y.mean()),
        variance=float(exported.get("variance", 0.0) * width**2),
        covariance=exported.get("covariance", np.empty(0)) * width**2,
    )


def useful_inputs(x: Array, left: Array, folds: list[tuple[Array, Array]]) -> Array:
    """Mark the columns that Lasso keeps, at the strongest penalty that costs no accuracy."""
    from sklearn.linear_model import lasso_path

    x, y = np.clip(x, *seen_range(x)), np.clip(left, *seen_range(left))
    x = (x - x.mean(axis=0)) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    y = (y - y.mean()) / (y.std() or 1)
    penalties = np.geomspace(1, 0.01, 15)

    def path(rows: Array | slice) -> Array:
        centred = x[rows] - x[rows].mean(axis=0), y[rows] - y[rows].mean()
        weights: Array = lasso_path(*centred, alphas=penalties, tol=1e-3)[1]
        return weights

    def error(train: Array, test: Array) -> Array:
        predicted = (x[test] - x[train].mean(axis=0)) @ path(train) + y[train].mean()
        errors: Array = np.abs(y[test, None] - predicted).mean(axis=0)
        return errors

    with _unconverged():
        errors = np.mean([error(*fold) for fold in folds], axis=0)
        weights = np.abs(path(slice(None))[:, np.argmax(errors <= 1.05 * errors.min())])
    useful: Array = (weights > 0) & (np.argsort(np.argsort(-weights)) < MOST_INPUTS)
    return useful


def _unconverged() -> AbstractContextManager[object]:
    """Let a fit stop early in silence: cross-validation is the judge."""
    from sklearn.exceptions import ConvergenceWarning

    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
