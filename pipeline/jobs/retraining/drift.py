"""Tells from the hourly summaries whether the process has moved, or the valve."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.clock import DAY
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.scales import UNFAMILIAR, limits_of
from pipeline.method.relations import kind_of
from pipeline.method.tests.base import JUMP

PROCESS_MOVED = "the process has moved: retraining advised"
VALVE_MOVED = "the valve has moved: inspect it"
LOOK_BACK = 14 * DAY
TOLERANCE = 0.7  # of a bound: a healthy valve strays this far, though not for long
EVIDENCE = 12.0  # hours at a whole bound past the tolerance, or twice as many at half that
PLAIN = 1.5  # bounds: the most that one hour counts for
RECENT = 24  # hours; a drift that these do not show is over


class Drift(NamedTuple):
    process: bool
    signals: tuple[str, ...]  # that have moved against the model
    sound: bool  # every signal was lately seen to be where it should; no drift is not enough

    @property
    def advice(self) -> str | None:
        return VALVE_MOVED if self.signals else PROCESS_MOVED if self.process else None


class _Hours(NamedTuple):
    """One signal, hour by hour. Offsets and spreads are in bounds."""

    signal: str
    unfamiliar: Array  # since the model was made
    accusing: Array  # offsets that can show a drift
    clearing: Array  # offsets that can also show that there is none
    spread: Array
    needed: bool  # the valve is not known to be sound until this has been seen


def drift_of(model: ValveModel, hours: pa.Table) -> Drift:
    """Judge a valve's summaries, which must be from after its baseline."""
    process, moved, sound = False, [], True
    for own in _hours(model, _latest(hours)):
        process |= _drifted(own.unfamiliar)
        if _drifted(own.accusing) or _drifted(own.spread):
            moved.append(own.signal)
        sound &= not any(map(_displaced, (own.accusing, own.clearing, own.spread)))
        sound &= not own.needed or min(len(own.clearing), len(own.spread)) >= RECENT / 2
    return Drift(process, tuple(moved), sound)


def _latest(hours: pa.Table) -> dict[str, Array]:
    """Give the columns of the hours that were judged lately, in order of time."""
    names = "signal", "start", "compared", "measured", "expected", "low", "high", "spread"
    columns = {name: hours[name].to_numpy() for name in names}
    start = columns["start"] = columns["start"].astype(np.int64)
    kept = np.flatnonzero((start >= start.max(initial=0) - LOOK_BACK) & (columns["compared"] > 0))
    kept = kept[np.argsort(start[kept], kind="stable")]
    return {name: column[kept] for name, column in columns.items()}


def _hours(model: ValveModel, columns: dict[str, Array]) -> Iterator[_Hours]:
    for watch, watched, limits in zip(
        model.watches, model.watched(), limits_of(model), strict=True
    ):
        signal = watch.relation.signal
        own = columns["signal"] == signal
        if not watched.blames_offsets:  # a supply or a load is the plant's
            continue
        measured, expected, low, high, spread = (
            columns[name][own] for name in ("measured", "expected", "low", "high", "spread")
        )
        scale = np.maximum(expected / (watch.relation.typical or np.inf), 1)
        sides = np.array([expected - low, high - expected]) / scale
        below, above = np.maximum(sides - watched.limits[JUMP], 0)
        residual = (measured - expected) / scale
        offset = (residual - np.clip(residual, -below, above)) / limits.lasting
        offset[offset * watched.policy.sign < 0] = 0
        # Far from the known range, an hour can speak against the valve, but never for it.
        known = np.maximum(below, above) <= limits.lasting
        unfamiliar = below + above > UNFAMILIAR * limits.jump
        # The history's width includes its slow swings, so an hour's spread is usually less.
        usual = max(watch.bounds.width, limits.spread)
        rough = np.maximum(spread / scale / usual - 1, 0)[~unfamiliar]
        new = columns["start"][own] > model.end
        # An offset that may be the header's is for the valve's witnesses to judge.
        accusing = offset[(known | (offset != 0)) & (not watched.policy.indirect)]
        # A seat, say, has nothing to show while the valve stays open.
        needed = kind_of(watch.relation).has_curve or not watch.relation.gate
        yield _Hours(signal, PLAIN * unfamiliar[new], accusing, offset[known], rough, needed)


def _drifted(series: Array) -> bool:
    if not _displaced(series):
        return False
    from river.drift import PageHinkley  # slow to import, and seldom needed

    detector = PageHinkley(delta=TOLERANCE, threshold=EVIDENCE)
    # It compares with the mean so far, which must be the baseline's and not the drift's own.
    for value in (*np.zeros(10 * len(series)), *np.clip(series, -PLAIN, PLAIN)):
        detector.update(value)
        if detector.drift_detected:
            return True
    return False


def _displaced(series: Array) -> bool:
    return len(series) > 0 and bool(abs(np.median(series[-RECENT:])) > TOLERANCE)
