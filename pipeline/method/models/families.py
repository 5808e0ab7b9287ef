"""The scikit-learn models that fit what the trend leaves, and their export as plain arrays.

Each takes scaled inputs and a scaled target, and returns the fitted estimator with the fields of
a `Remainder` that predict the same.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.cluster import kmeans_plusplus
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import BayesianRidge, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from pipeline.compiled import Array
from pipeline.method.models.relation import INDUCING_POINTS, POWERS, RADIAL, RECTIFIED

Fitted = tuple[Any, dict[str, Any]]
LENGTH_SCALES = (1.0, 2.0, 4.0)  # standard deviations of an input
HIDDEN_UNITS = 16


def ridge(x: Array, y: Array) -> Fitted:
    model = Ridge(alpha=1e-3 * len(y)).fit(x, y)
    return model, _powers(np.eye(x.shape[1]), model.coef_, model.intercept_)


def pls(x: Array, y: Array) -> Fitted:
    model = PLSRegression(min(2, np.linalg.matrix_rank(x)), scale=False).fit(x, y)
    weights = model.coef_[0]
    return model, _powers(np.eye(x.shape[1]), weights, y.mean() - x.mean(axis=0) @ weights)


def pca(x: Array, y: Array) -> Fitted:
    """Rebuild the target from the components of all the tags, as the others place them.

    The residual is then the target's part in Q, and the variance grows with T².
    """
    model = PCA(0.9, svd_solver="full").fit(np.column_stack([x, y]))
    covariance = model.get_covariance()
    precision = np.linalg.pinv(covariance[:-1, :-1], hermitian=True)
    weights = precision @ covariance[:-1, -1]
    exported = _powers(np.eye(x.shape[1]), weights, y.mean() - x.mean(axis=0) @ weights)
    return model, exported | {"covariance": precision * np.var(y - x @ weights) / len(y)}


def polynomial(x: Array, y: Array) -> Fitted:
    terms = PolynomialFeatures(3 if x.shape[1] <= 2 else 2, include_bias=False)
    model = make_pipeline(terms, Ridge(alpha=1e-3 * len(y))).fit(x, y)
    return model, _powers(terms.powers_, model[-1].coef_, model[-1].intercept_)


class SparseGaussianProcess(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An RBF kernel on a few inducing points, plus white noise.

    The kernel's amplitude and length and the noise are those of greatest marginal likelihood.
    """

    def fit(self, x: Array, y: Array) -> "SparseGaussianProcess":
        distinct = np.unique(x, axis=0)
        points, _ = kmeans_plusplus(distinct, min(INDUCING_POINTS, len(distinct)), random_state=0)
        fits = []
        for length in LENGTH_SCALES:
            gamma = 0.5 / (length**2 * x.shape[1])
            kernel = Nystroem(gamma=gamma, n_components=len(points), random_state=0).fit(points)
            regression = BayesianRidge(fit_intercept=False, compute_score=True, max_iter=30)
            fits.append((kernel, regression.fit(kernel.transform(x), y)))
        self.kernel_, self.regression_ = max(fits, key=lambda fit: fit[1].scores_[-1])
        return self

    def predict(self, x: Array) -> Array:
        mean: Array = self.regression_.predict(self.kernel_.transform(x))
        return mean


def gp(x: Array, y: Array) -> Fitted:
    model = SparseGaussianProcess().fit(x, y)
    kernel, regression = model.kernel_, model.regression_
    whiten, prior = kernel.normalization_, 1 / regression.lambda_
    return model, {
        "form": RADIAL,
        "basis": kernel.components_,
        "bias": np.full(len(whiten), kernel.gamma),
        "weights": whiten.T @ regression.coef_,
        "intercept": 0.0,
        "variance": prior,
        "covariance": whiten.T @ (regression.sigma_ - prior * np.eye(len(whiten))) @ whiten,
    }


def mlp(x: Array, y: Array) -> Fitted:
    model = MLPRegressor(
        hidden_layer_sizes=(HIDDEN_UNITS,),
        batch_size=min(256, len(y) // 4),
        learning_rate_init=0.02,
        max_iter=40,
        early_stopping=True,
        n_iter_no_change=4,
        random_state=0,
    ).fit(x, y)
    return model, {
        "form": RECTIFIED,
        "basis": model.coefs_[0].T,
        "bias": model.intercepts_[0],
        "weights": model.coefs_[1][:, 0],
        "intercept": model.intercepts_[1][0],
    }


def _powers(powers: Array, weights: Array, intercept: float) -> dict[str, Any]:
    return {
        "form": POWERS,
        "basis": powers.astype(float),
        "bias": np.ones(len(weights)),
        "weights": weights,
        "intercept": intercept,
    }


FAMILIES: dict[str, Callable[[Array, Array], Fitted]] = {
    family.__name__: family for family in (ridge, pls, pca, polynomial, gp, mlp)
}
