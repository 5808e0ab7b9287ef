"""Looks for the flat sides of the plot of pv against command: the command ramps, the pv stays put.

After Yamashita (2006). It needs no cycle, so it can judge a record that holds a stroke or two.
"""

import numpy as np

from pipeline.compiled import Array
from pipeline.method.strokes import PARTS, Strokes, block_means, noise_of, step_of

STILL = 0.2  # of the move that could be expected
FEWEST_SAMPLES = 5  # in a stroke whose shape can be told


def stalled(pv: Array, error: Array, strokes: Strokes, still: Array) -> Array:
    """Say in which strokes of the command the pv stays put, away from its setpoint.

    `still` is how far it may wander in each, as a share of the move that could be expected.
    """
    ramps = PARTS * np.median(np.diff(strokes.edges), axis=1) >= FEWEST_SAMPLES
    shape, timed = strokes.shape(pv), strokes.evenly_timed()
    wander = np.median(abs(shape - np.median(shape, axis=1, keepdims=True)), axis=1)
    offset = np.median(strokes.shape(error), axis=1)
    # An offset that outlasts a reversal is not what drives the command.
    padded = np.pad(offset, 1)
    lasting = np.maximum(padded[:-2] * offset, padded[2:] * offset) > offset**2 / 2
    # A loop also hunts between two steps of a coarse instrument.
    visible = ~lasting & (abs(offset) > max(noise_of(pv), step_of(pv)))
    # Had the pv gone through its whole range as the command did, it would have wandered this far.
    following = np.ptp(shape) / 4 * abs(strokes.travel) / abs(strokes.travel).max()
    # A sound loop that is slow wanders as little, but meanwhile works its offset off.
    errors = timed.shape(error)
    persists = np.mean(errors * offset[:, None] > offset[:, None] ** 2 / 3, axis=1) >= 0.75
    stays = wander < still * np.maximum(abs(offset), following * persists)
    return np.asarray(ramps & visible & stays & ~_is_crest(errors, timed.shape(pv)))


def _is_crest(errors: Array, values: Array) -> Array:
    """Say in which strokes half a sine wave in the error fits far better than standing still."""
    phase = np.pi * (np.arange(PARTS) + 0.5) / PARTS
    waves = np.column_stack([np.sin(phase), np.cos(phase)])
    swinging = errors - errors @ waves @ np.linalg.pinv(waves)
    standing = values - np.median(values, axis=1, keepdims=True)
    # The two worst parts are left out, since a slip may fall in either end of a stroke.
    misfits = [np.sort(left**2)[:, :-2].sum(axis=1) for left in (swinging, standing)]
    return np.asarray(2 * misfits[0] < misfits[1])


def implied_error(command: Array, pv: Array, strokes: Strokes) -> Array:
    """Recover pv - setpoint from what a PI controller did, for a record with no setpoint.

    The command's rate is `gain` times the error's rate plus `reset` times the error. A setpoint
    that seldom moves drops out of the differences of that, which leaves the two to be fitted.
    """
    width = max(int(min(np.median(strokes.length) / 6, len(pv) / 30)), 1)
    summed = np.nancumsum(pv - np.nanmean(pv))
    bends, *columns = (np.diff(block_means(one, width), 2) for one in (command, pv, summed))
    terms = np.column_stack(columns)
    known = np.isfinite(terms.sum(axis=1) + bends)
    terms, bends, weights = terms[known], bends[known], np.ones(known.sum())
    if not bends.any():
        return np.zeros(len(pv))
    for _ in range(8):  # the setpoint's steps are outliers
        fitted = np.linalg.lstsq(terms * weights[:, None], bends * weights)[0]
        left = abs(bends - terms @ fitted)
        weights = 1 / np.hypot(1, left / (2 * np.median(left) or np.inf))
    gain, reset = fitted
    if not reset or np.sum((left * weights) ** 2) > np.sum((bends * weights) ** 2) * 0.75:
        return np.zeros(len(pv))  # no PI controller of this pv made these commands
    return np.asarray(np.diff(command - gain * pv, prepend=np.nan) / reset)
