"""Chooses a valve's witnesses among all of a plant's tags, and fits a view to each set of them."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy

from pipeline.compiled import Array
from pipeline.method.ranks import median, quantiles
from pipeline.method.witnesses.view import View, covariance, delayed

VIEWS, MOST_INPUTS = 3, 5
DELAYS = (0, 1, 3)  # hours
SHORTLIST, ROUNDS = 25, 3  # tags, in each of so many
CHANCE = 0.01  # that any one of a plant's unrelated tags is shortlisted in a round
REACH, CLIPS = 3.0, 4  # times its usual step, to which a tag's are cut; and so often
FOLDS, GAP = 4, 6  # blocks of time, and the hours left out on each side of one
# The most of the error that may be left by one more input, and by the richer family; and of the
# valve's own spread by its best view.
INPUT_GAIN, FAMILY_GAIN, EXPLAINED = 0.98, 0.9, 0.8
GP_HOURS = 200
Folds = list[tuple[Array, Array]]


def steps_of(hours: Array) -> list[Array]:
    """Give each column's changes over an hour, over four and over a day, scaled to length 1.

    Any two tags that wander are alike for a while by chance, but their changes are not.
    """
    found = []
    for width in (1, 4, 24):
        blocks = hours[: len(hours) // width * width].reshape(-1, width, *hours.shape[1:])
        with warnings.catch_warnings(action="ignore"):  # of blocks that are empty
            steps = np.nan_to_num(np.diff(np.nanmean(blocks, axis=1), axis=0))
        # One shared upset is no relation, and nor must a trip drown a tag's other moves.
        for _ in range(CLIPS):
            moved = np.maximum(np.count_nonzero(steps, axis=0), 1)
            reach = REACH * np.abs(steps).sum(axis=0) / moved
            steps = np.clip(steps, -reach, reach)
        found.append(steps / np.maximum(np.linalg.norm(steps, axis=0), 1e-30))
    return found


def shortlist(target: Array, tags: Array, steps: list[Array], allowed: Array) -> list[int]:
    """Give the columns that move with the target more than the best of so many would by chance.

    A tag may show only once a stronger one is allowed for, so what each leaves is tried in turn.
    """
    tried = 12 * max(allowed.sum(), 1)  # two signs, two delays and three steps of each
    sure = scipy.stats.norm.isf(CHANCE / tried)
    listed: list[int] = []
    for _ in range(ROUNDS):
        sureness = np.zeros(len(allowed))
        for own, others in zip(steps_of(target), steps, strict=True):
            for delay in range(2):
                shared = own[delay:].astype(others.dtype) @ others[: len(others) - delay]
                sureness = np.maximum(sureness, np.abs(shared) * math.sqrt(np.count_nonzero(own)))
        best = np.argsort(-sureness * allowed)[:SHORTLIST]
        best = best[(sureness[best] > sure) & allowed[best]]
        if not len(best):
            break
        listed += best.tolist()
        changes = np.diff([target, tags[:, best[0]]])
        moved, leader = changes[:, np.isfinite(changes.sum(axis=0))]
        target = target - (moved @ leader) / (leader @ leader or 1.0) * tags[:, best[0]]
    return list(dict.fromkeys(listed))


def find_views(target: Array, tags: Array, shared: list[int]) -> Iterator[tuple[View, Array]]:
    """Yield views that have no column of `tags` in common, but for those that are `shared`. With
    each comes its prediction of each hour, as made without that hour's block of time."""
    columns = [(tag, delay) for delay in DELAYS for tag in range(tags.shape[1])]
    x = np.column_stack([delayed(tags, delay) for delay in DELAYS])
    rows = np.flatnonzero(np.isfinite(target))
    x, y = x[rows], target[rows]
    x = np.where(np.isfinite(x), x, np.nanmedian(x, axis=0))
    y = np.clip(y, *quantiles(y, [0.005, 0.995]))
    order = np.arange(len(rows))
    folds = [
        (order[(order < test[0] - GAP) | (order > test[-1] + GAP)], test)
        for test in np.array_split(order, FOLDS)
    ]
    free, spread = set(range(tags.shape[1])), float(np.mean(np.abs(y - median(y))))
    for number in range(VIEWS):
        open_to = [n for n, (tag, _) in enumerate(columns) if tag in free]
        if not (chosen := _forward(x, y, folds, open_to, tags.shape[1])):
            # The opening that it usually has is evidence too, if the weakest.
            level, none = float(np.mean(y)), np.empty(0)
            if number == 1:
                yield (
                    View("usual", (), (), none, none, none, none, level, none, spread),
                    0 * target + level,
                )
            return
        inputs, delays = zip(*(columns[n] for n in chosen), strict=True)
        view, unseen = _best_family(x[:, chosen], y, folds)
        if view.error > EXPLAINED * spread and not number:
            return
        predicted = np.full(len(target), np.nan)
        predicted[rows] = unseen
        yield replace(view, inputs=inputs, delays=delays), predicted
        free -= set(inputs) - set(shared) or set(inputs)


def _forward(x: Array, y: Array, folds: Folds, free: list[int], tags: int) -> list[int]:
    """Add the column that most lowers a linear fit's cross-validated error, while one does."""
    z = np.column_stack([(x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-30), np.ones(len(y))])
    sums = [
        (z[train].T @ z[train] + np.eye(len(z.T)), z[train].T @ (y - y.mean())[train])
        for train, _ in folds
    ]
    chosen: list[int] = []
    least = sum(np.abs(y[test] - y[train].mean()).sum() for train, test in folds)
    while free and len(chosen) < MOST_INPUTS:
        sets = np.array([[-1, *chosen, column] for column in free])
        errors = np.zeros(len(sets))
        for (gram, pull), (_, test) in zip(sums, folds, strict=True):
            weights = np.zeros((len(sets), len(z.T)))
            fitted = np.linalg.solve(gram[sets[:, :, None], sets[:, None]], pull[sets][..., None])
            np.put_along_axis(weights, sets, fitted[..., 0], axis=1)
            errors += np.abs(z[test] @ weights.T - (y - y.mean())[test, None]).sum(axis=0)
        if errors.min() > INPUT_GAIN * least:
            break
        least, best = errors.min(), free[int(np.argmin(errors))]
        chosen, free = [*chosen, best], [one for one in free if one % tags != best % tags]
    return chosen


def _best_family(x: Array, y: Array, folds: Folds) -> tuple[View, Array]:
    mean, scale = x.mean(axis=0), np.maximum(x.std(axis=0), 1e-30)
    z = (x - mean) / scale
    low, high = np.quantile(z, [0.005, 0.995], axis=0)
    blank = View("", (), (), mean, scale, low, high, 0.0, np.zeros(len(mean)))
    best: tuple[View, Array] | None = None
    for name, family in FAMILIES.items():
        with warnings.catch_warnings(action="ignore"):  # of convergence; the error is the judge
            tried = [family(blank, z[train], y[train]).expected(z[test]) for train, test in folds]
            error = float(np.mean(np.abs(y - np.concatenate(tried))))
            if not best or error < (FAMILY_GAIN if name == "gp" else 1) * best[0].error:
                best = replace(family(blank, z, y), family=name, error=error), np.concatenate(tried)
    assert best
    return best


def _lasso(blank: View, z: Array, y: Array) -> View:
    from sklearn.linear_model import Lasso

    model = Lasso(0.005 * y.std()).fit(z, y)
    return replace(blank, level=float(model.intercept_), weights=model.coef_)


def _pls(blank: View, z: Array, y: Array) -> View:
    from sklearn.cross_decomposition import PLSRegression

    rank = max(min(2, int(np.linalg.matrix_rank(z - z.mean(axis=0)))), 1)
    weights = np.nan_to_num(PLSRegression(rank, scale=False).fit(z, y).coef_[0])
    return replace(blank, level=float(y.mean() - z.mean(axis=0) @ weights), weights=weights)


def _gp(blank: View, z: Array, y: Array) -> View:
    """An exact process about the linear trend, with the settings of greatest likelihood."""
    linear = _lasso(blank, z, y)
    rows = np.unique(np.linspace(0, len(y) - 1, GP_HOURS).astype(int))
    points, left = z[rows], (y - linear.expected(z))[rows]
    fits = []
    for length in (1.0, 2.0):
        length *= math.sqrt(z.shape[1])
        near = covariance(points, points, length)
        for noise in (0.1, 1.0):
            root = scipy.linalg.cho_factor(near + noise * np.eye(len(rows)), check_finite=False)
            pulls = scipy.linalg.cho_solve(root, left, check_finite=False)
            variance = max(float(left @ pulls) / len(rows), 1e-30)
            cost = len(rows) * math.log(variance) + 2 * np.log(root[0].diagonal()).sum()
            fits.append(
                (cost, {"pulls": pulls, "length": length, "variance": variance, "noise": noise})
            )
    return replace(linear, points=points, **min(fits, key=lambda fit: fit[0])[1])


FAMILIES: dict[str, Callable[[View, Array, Array], View]] = {
    "lasso": _lasso,
    "pls": _pls,
    "gp": _gp,
}
