"""Notices a position or a flow whose clock is off: it fits its model, but at another time.

Such a tag is not judged while that holds. Friction and a slow actuator make a valve late too, but
they also change the shape of its moves, so the fit must be as close as a healthy valve's.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from pipeline.clock import HOUR, MINUTE, SECOND
from pipeline.compiled import Array, Rows, Struct, inlined, kernel, offsets, unsigned
from pipeline.method.models.predictor import Predictions
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, STEM
from pipeline.method.relations.policy import resolution_of
from pipeline.method.signals import troubles
from pipeline.method.signals.grid import Samples
from pipeline.method.signals.screen import Screened
from pipeline.method.tests.settings import Setting
from pipeline.processor import fetch_ahead
from pipeline.status import HEALTHY

WIDTHS = (MINUTE, 5 * MINUTE, 15 * MINUTE)  # of the bins at each scale, after that of a period
SCALES = 1 + len(WIDTHS)
WINDOW, KEPT = 32, 96  # bins that are compared, and that are remembered
NEAREST_ZONE = 55 * MINUTE
FEWEST = 24  # of those compared, that must have had samples
EVERY = 4  # bins between two searches
SHORTEST, LONGEST = 5 * SECOND, 14 * HOUR  # less is a valve's own dead time; no zone is further
CONFIRMED = 30 * MINUTE  # for which a fit must hold before a failure is withdrawn
USUAL = 1.5  # healthy widths, within which a tag fits
CLOSER = 3.0  # times, that it must fit better at the other time
# A bin is kept in 16 bits, which is more than a transmitter has. They span this many times the
# tag's size, either way, and 0 stands for a bin that is not known.
CODES, REACH = 1 << 16, 4


class Pair(Struct):
    row: int
    slot: int
    shortest: int
    silenced: int
    widths: Annotated[Array, int, SCALES]
    bound: float
    codes: float  # in each of the tag's units, and
    usual: float  # in a healthy error


class Bins(Struct):
    bin: int  # that is open, counted on the shared clock
    sums: Annotated[Array, float, 3]  # over it: measured, expected and samples
    misfit: float  # the mean square error of about the last window, which spares most searches
    measured: Annotated[Array, np.uint16, KEPT]
    expected: Annotated[Array, np.uint16, KEPT]


class Skew(Struct):
    scales: Annotated[Rows[Bins], Bins, SCALES]
    lag: int  # by which the tag is late, in the bins of that scale; 0 if it is not
    scale: int
    found: int
    unproved: int  # bins since it was last seen to fit


class Skews:
    def __init__(self, pairs: Sequence[Rows[Pair]]) -> None:
        self.first_pair = offsets(map(len, pairs))
        self._pairs = Pair.join(pairs)
        self.state = Skew.zeros(len(self._pairs))

    def check(self, samples: Samples, screened: Rows[Screened], predictions: Predictions) -> None:
        """Add to the screen's records the trouble of any tag that is shifted."""
        _check(self.first_pair, self._pairs, self.state, samples, screened, predictions)


def pairs_of(settings: Sequence[Setting]) -> Rows[Pair]:
    return Pair.rows(_pair(settings, n) for n, one in enumerate(settings) if _is_timed(one))


def _is_timed(setting: Setting) -> bool:
    direct = kind_of(setting.relation).shows in (STEM, CAPACITY)
    return direct and not setting.layout.action.on_off


def _pair(settings: Sequence[Setting], row: int) -> dict[str, Any]:
    setting = settings[row]
    layout, slot, trend = setting.layout, setting.relation.target, setting.relation.trend
    # A header that no tag shows moves the flow first, and compression moves a tag's corners.
    vague = setting.policy.indirect or layout.tags[slot].compressed
    own = 2 * (trend.delay + trend.lag) * layout.period
    shortest = max(NEAREST_ZONE if vague else SHORTEST, own)
    # A scale is unused, and has the width 0, unless it could show a lag so long.
    widths = [layout.period, *(width * (width > layout.period) for width in WIDTHS)]
    relations = (one.relation for one in settings)
    uses = (slot in (r.target, r.trend.driver, r.gate and r.gate.slot) for r in relations)
    codes = CODES / (2 * REACH * (layout.tags[slot].size or 1.0))
    return {
        "row": row,
        "slot": slot,
        "shortest": shortest,
        "silenced": sum(1 << number for number, used in enumerate(uses) if used and number < 62),
        "widths": [width * (width * (KEPT - WINDOW) >= shortest) for width in widths],
        "codes": codes,
        "usual": codes * USUAL * max(setting.bounds.width, resolution_of(layout.tags[slot]) / 2),
        "bound": setting.least_offset,
    }


@kernel
def _check(
    first_pair: Array,
    pairs: Rows[Pair],
    states: Rows[Skew],
    samples: Samples,
    screened: Rows[Screened],
    predictions: Predictions,
) -> None:
    rows = predictions.rows
    for index in range(len(samples.time)):
        valve, first, found = samples.valve[index], predictions.first[index], screened[index]
        for number in range(first_pair[valve], first_pair[valve + 1]):
            pair, state = pairs[unsigned(number)], states[unsigned(number)]
            row = rows[unsigned(first + pair.row)]
            fetch_ahead(rows, first + pair.row)
            known = row.speaks and row.below + row.above < pair.bound
            expected = row.expected if known and found.status == HEALTHY else np.nan
            _take(pair, state, row.measured, expected, samples.time[index])
            if not state.lag:
                continue
            found.shifted |= pair.silenced
            if found.trouble == troubles.NONE:
                found.trouble, found.slot = troubles.SHIFTED, pair.slot
                width = pair.widths[state.scale]
                found.detail = state.lag * width // SECOND
                if samples.time[index] >= state.found + CONFIRMED:
                    found.since = state.found - 2 * (WINDOW + abs(state.lag)) * width


@inlined
def _take(pair: Pair, state: Skew, measured: float, expected: float, time: int) -> None:
    """A sample with no expected value spoils its bins, whose means would be of other times."""
    for number in range(SCALES):
        scale, width = state.scales[number], pair.widths[number]
        if not width:
            continue
        closed, sums = scale.bin, scale.sums
        if time >= (closed + 1) * width:
            _close(scale, pair.codes / sums[2])
            scale.bin = closed + 1
            if time >= (closed + 2) * width:
                _skip(scale, time // width)
            suspect = state.lag or scale.misfit > pair.usual**2
            if suspect and closed // EVERY != scale.bin // EVERY and np.isfinite(expected):
                _review(pair, state, number, time)
            sums[0], sums[1], sums[2] = measured, expected, 1.0
        else:
            sums[0], sums[1], sums[2] = sums[0] + measured, sums[1] + expected, sums[2] + 1


@inlined
def _close(scale: Bins, factor: float) -> None:
    measured, expected = factor * scale.sums[0], factor * scale.sums[1]
    known, at = abs(measured) < CODES // 2 - 1 and abs(expected) < CODES // 2 - 1, scale.bin % KEPT
    scale.measured[at] = int(measured + (CODES + 1) / 2) if known else 0
    scale.expected[at] = int(expected + (CODES + 1) / 2) if known else 0
    if known:
        scale.misfit += ((measured - expected) ** 2 - scale.misfit) * (1 / FEWEST)


@inlined
def _skip(scale: Bins, to: int) -> None:
    for empty in range(max(scale.bin, to - KEPT), to):
        scale.measured[empty % KEPT] = scale.expected[empty % KEPT] = 0
    scale.bin = to


@inlined
def _review(pair: Pair, state: Skew, number: int, time: int) -> None:
    scale, width = state.scales[number], pair.widths[number]
    if state.lag and number != state.scale:
        return
    if state.lag and _has_ended(pair, state, scale):
        state.lag = 0
    lag, fits = _search(scale, pair.usual, min(KEPT - WINDOW, LONGEST // width))
    # A cycle fits at many times, and what looks like a delay in it is only its phase.
    if fits > 2 and time < state.found + KEPT * width:
        state.lag = 0
    if fits == 1 and not state.lag and abs(lag) * width >= pair.shortest:
        state.lag, state.scale, state.found, state.unproved = lag, number, time, 0


@inlined
def _search(scale: Bins, usual: float, reach: int) -> tuple[int, int]:
    """Return the lag that plainly fits, or 0, and the number of distinct lags that roughly do."""
    misfit = _variance(scale, 0, 0, 1.0)
    if not misfit > usual**2:
        return 0, 0
    best, best_lag, fits, fitted = min(usual**2, misfit / CLOSER**2), 0, 0, False
    for lag in range(-reach, reach + 1):
        square, early = _mean_square(scale, lag, np.inf, misfit / CLOSER), max(-lag, 0)
        # Any two quiet spells fit. So the tag must have moved, and misfit in both of them.
        moved = _variance(scale, early, -lag, 0.0) if np.isfinite(square) else 0.0
        fits, fitted = fits + (moved > CLOSER * square and not fitted), moved > CLOSER * square
        least = CLOSER**2 * square
        if square < best and moved > least:
            own, other = _variance(scale, early, -lag, 1.0), _variance(scale, early + lag, lag, 1.0)
            if own > least and other > least:
                best, best_lag = square, lag
    return best_lag, fits


@inlined
def _has_ended(pair: Pair, state: Skew, scale: Bins) -> bool:
    """Say whether the clock is right again, a fault has come, or the fit can no longer be seen."""
    bound = pair.codes * pair.bound
    shifted = _mean_square(scale, state.lag, bound, np.inf)
    plain = _mean_square(scale, 0, bound, np.inf)
    state.unproved = state.unproved + EVERY if np.isnan(shifted) else 0
    return bool(shifted > min(2 * plain, bound**2 / 2) or state.unproved > KEPT)


@inlined
def _mean_square(scale: Bins, lag: int, cap: float, most: float) -> float:
    """Of the last errors, were the tag `lag` bins late. NaN if few are known, or past `most`."""
    count, squares, last = 0, 0.0, (scale.bin - 1) % KEPT + KEPT
    for age in range(WINDOW):
        measured = scale.measured[(last - age - max(-lag, 0)) % KEPT]
        expected = scale.expected[(last - age - max(lag, 0)) % KEPT]
        if measured and expected:
            error = float(measured) - float(expected)
            count, squares = count + 1, squares + min(abs(error), cap) ** 2
            if squares > WINDOW * most:
                return np.nan
    return squares / count if count >= FEWEST else np.nan


@inlined
def _variance(scale: Bins, age: int, partner: int, share: float) -> float:
    """Of the tag less a `share` of its expected value, in the window that ended `age` bins ago.

    So a steady offset does not count, which on a ramp is the same as a delay. Nor does a bin
    unless the one that comes `partner` bins after it is known.
    """
    count, total, squares, last = 0, 0.0, 0.0, (scale.bin - 1) % KEPT + KEPT - age
    at, other = (last - WINDOW) % KEPT, (last - WINDOW + partner) % KEPT
    for _ in range(WINDOW):
        at, other = at + 1 if at + 1 < KEPT else 0, other + 1 if other + 1 < KEPT else 0
        if scale.measured[at] and scale.expected[other]:
            value = scale.measured[at] - share * scale.expected[at]
            count, total, squares = count + 1, total + value, squares + value**2
    return squares / count - (total / count) ** 2 if count >= FEWEST else np.nan
