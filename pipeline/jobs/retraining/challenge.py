"""Builds a challenger from the champion, one new range at a time, and puts each to the test."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.ranges import NewRange, fit_extension, left_by, new_ranges
from pipeline.jobs.retraining.rerun import Rerun
from pipeline.jobs.retraining.views import with_new_ranges
from pipeline.method.models.relation import Extension
from pipeline.status import HEALTHY
from pipeline.store.trial import Performance, Trial

MOST_EXTENSIONS = 32  # of a relation; each costs time at every sample outside the baseline's range
AGREES = 0.25  # of the bound on a lasting offset: how far, on average, past the baseline's doubt
STEADY = 0.5  # of that bound: how far past its margin the held-out data may sit
MISS = 20.0  # the cost of a reading outside the band, against that of the band's width


@dataclass
class Challenge:
    model: ValveModel
    learned: list[str] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)  # of the relations' ranges
    samples: Array = field(default_factory=lambda: np.empty(0, np.int64))  # learned from
    refusals: list[str] = field(default_factory=list)


def challenge(
    champion: Rerun, usable: Array, run: Callable[[ValveModel], Rerun | None]
) -> Challenge:
    """`run` replays the champion's readings through another model."""
    result, plain, bare = Challenge(champion.model), None, champion.model
    for index in range(len(bare.watches)):
        bare = _with(bare, index, ())
    for found in new_ranges(champion, usable):
        older = result.model.watches[found.relation].relation.extensions
        signal = champion.model.watches[found.relation].relation.signal
        # The champion's band lies inside the baseline's, so this holds it to both.
        if abs(_excess(champion, found, np.r_[found.learn, found.test])) > AGREES:
            result.refusals.append(f"in a new range its {signal} is off the baseline's trend")
            continue
        plain = plain or run(bare)
        assert plain
        challenger = run(_with(result.model, found.relation, (*older, fit_extension(plain, found))))
        assert challenger
        if refusal := _refusal(champion, challenger, found):
            result.refusals.append(f"the challenger for {signal} {refusal}")
            continue
        low, high = np.quantile(plain.rows[found.learn, found.relation]["measured"], [0.01, 0.99])
        scores = _scored(champion, found), _scored(challenger, found)
        result.model, result.samples = challenger.model, np.union1d(result.samples, found.learn)
        result.trials.append(Trial(signal, float(low), float(high), *scores))
        result.learned.append(f"{signal} {low:.4g} to {high:.4g}")
    result.model, slots = with_new_ranges(result.model, champion, usable)
    if names := ", ".join(champion.model.layout.tags[slot].name for slot in slots):
        result.learned.append(f"new values of {names}")
    return result


def _refusal(champion: Rerun, challenger: Rerun, found: NewRange) -> str | None:
    if len(challenger.model.watches[found.relation].relation.extensions) > MOST_EXTENSIONS:
        return f"would pass the limit of {MOST_EXTENSIONS} ranges, and needs a new baseline"
    if challenger.failing[np.r_[found.learn, found.test]].any():
        return "raised an alarm on the data that it learned from or was tested on"
    if abs(_excess(challenger, found, found.test)) > STEADY:
        return "missed the held-out data, which is still moving"
    if _scored(challenger, found).interval_score > 0.9 * _scored(champion, found).interval_score:
        return "was no better on held-out data"
    return None


def _excess(run: Rerun, found: NewRange, samples: Array) -> float:
    """Return how far the residual lies past the doubt on average, in bounds on a lasting offset."""
    rows, left = run.rows[samples, found.relation], left_by(run, found.relation, samples)
    mean, below, above = (np.mean(x / rows["scale"]) for x in (left, rows["below"], rows["above"]))
    return float(mean - np.clip(mean, -below, above)) / found.lasting


def _scored(run: Rerun, found: NewRange) -> Performance:
    """On held-out data. A band's interval score is least if it is narrow and still holds."""
    rows, verdicts = run.rows[found.test, found.relation], run.verdicts[found.test, found.relation]
    left = left_by(run, found.relation, found.test)
    measured = verdicts["expected"] + left
    missed = np.abs(measured - np.clip(measured, verdicts["low"], verdicts["high"]))
    cost = (verdicts["high"] - verdicts["low"] + MISS * missed) / rows["scale"]
    return Performance(*(float(x.mean()) for x in (abs(left), cost, verdicts["status"] == HEALTHY)))


def _with(model: ValveModel, index: int, extensions: tuple[Extension, ...]) -> ValveModel:
    watches = list(model.watches)
    relation = replace(watches[index].relation, extensions=extensions)
    watches[index] = replace(watches[index], relation=relation)
    return replace(model, watches=tuple(watches))
