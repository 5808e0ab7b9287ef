"""Fits a sticking stem in front of a linear process: a Hammerstein model.

A sound loop is linear, however badly it is tuned or disturbed, so past commands and pvs predict
the pv as well as anything can. If a sticking stem, driven by the same commands, predicts it much
better, the valve sticks. After Srinivasan and others (2005) and Jelali (2008), with the
two-parameter stem of Choudhury and others (2005).
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.compiled import Array, compiled
from pipeline.method.strokes import Strokes, block_means

STEPS_A_STROKE = 10  # the process is modelled this finely
LAGS = 8  # steps, so that the dead time may be most of a stroke
FEWEST_STEPS, MOST_STEPS = 60, 1500
BANDS = (0.3, 0.5, 0.65, 0.8, 0.9, 1.0)  # of the usual stroke, which must cross the band
JUMPS = (0.0, 0.5, 1.0)  # of the band: from pure backlash to a stem that catches right up


class Fit(NamedTuple):
    gain: float  # the share of the linear model's squared error that the stem explains
    band: float  # in the command's unit


def fit_stem(command: Array, pv: Array, strokes: Strokes) -> Fit:
    width = max(int(np.median(strokes.length) / STEPS_A_STROKE), 1)
    if len(command) // width < FEWEST_STEPS:
        return Fit(0.0, 0.0)

    def lagged(values: Array) -> Array:
        # Differences, since the load drifts.
        return sliding_window_view(np.diff(block_means(values, width)), LAGS + 1)

    pvs, commands = lagged(pv), lagged(command)
    rows = np.flatnonzero(np.isfinite(pvs.sum(axis=1) + commands.sum(axis=1)))
    if len(rows) < FEWEST_STEPS:
        return Fit(0.0, 0.0)
    rows = rows[:: -(-len(rows) // MOST_STEPS)]
    linear = np.column_stack([pvs[rows, :-1], commands[rows, :-1], np.ones(len(rows))])
    # A few spikes or setpoint steps must not decide the fit.
    weights = _tamed(_unexplained(np.linalg.qr(linear)[0], pvs[rows, -1]))
    basis = np.linalg.qr(linear * weights[:, None])[0]
    left = _unexplained(basis, pvs[rows, -1] * weights)

    def fit(band: float, jump: float) -> Fit:
        moves = lagged(stem(command, band, jump))[rows, :-1] * weights[:, None]
        moves = _unexplained(basis, moves)
        pull = moves.T @ left
        explained = pull @ np.linalg.solve(moves.T @ moves + 1e-9 * band**2 * np.eye(LAGS), pull)
        by_chance = 2 * LAGS / (len(rows) - 2 * LAGS)
        return Fit(float(explained / (left @ left or np.inf) - by_chance), band)

    usual = float(np.median(abs(strokes.travel)))
    return max(fit(usual * band, jump) for band in BANDS for jump in JUMPS)


def _unexplained(basis: Array, values: Array) -> Array:
    return np.asarray(values - basis @ (basis.T @ values))


def _tamed(errors: Array) -> Array:
    largest = np.quantile(abs(errors), 0.97) or 1.0
    return np.asarray(largest / np.maximum(abs(errors), largest))


@compiled
def stem(command: Array, band: float, jump: float) -> Array:
    """Return a stem that moves once the command has turned back by `band`.

    It then jumps by the share `jump` of the band, and slides for as long as the command goes on.
    """
    positions = np.empty(len(command))
    position, direction, trail = np.nan, 0.0, band * (1 - jump) / 2
    for row in range(len(command)):
        ahead = command[row] - position
        if np.isnan(ahead):
            position, direction = command[row], 0.0
        elif direction * ahead > trail or abs(ahead) > band - trail:
            direction = np.sign(ahead)
            position = command[row] - direction * trail
        else:
            direction = 0.0
        positions[row] = position
    return positions
