"""Builds a challenger from the champion, one new range at a time, and puts each to the test."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.ranges import NewRange, fit_extension, left_by, new_ranges
from pipeline.jobs.retraining.rerun import Rerun
from pipeline.jobs.retraining.scales import limits_of
from pipeline.jobs.training.valve import Period, within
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
    trials: list[Trial] = field(default_factory=list)  # of the ranges learned
    samples: Array = field(default_factory=lambda: np.empty(0, np.int64))  # learned from
    refusals: list[str] = field(default_factory=list)
    finding: str | None = None  # why nothing may be learned before an inspection
    needs_witnesses: bool = False  # the finding may be the header's doing


def challenge(
    champion: Rerun, usable: Array, suspect: list[Period], run: Callable[[ValveModel], Rerun]
) -> Challenge:
    """`run` replays the champion's readings through another model."""
    result, ranges, watched = Challenge(champion.model), [], champion.model.watched()
    for found in new_ranges(champion, usable):
        # The champion's band lies inside the baseline's, so this holds it to both.
        excess = _excess(champion, found.relation, np.r_[found.learn, found.test])
        if abs(excess) <= AGREES:
            ranges.append(found)
            continue
        fault = (
            f"in a new range its {_signal(champion, found)} is too "
            f"{'high' if excess > 0 else 'low'} for the baseline's trend"
        )
        if (setting := watched[found.relation]).blames_offsets:
            return replace(result, finding=fault, needs_witnesses=setting.policy.indirect)
        result.refusals.append(fault)  # a supply, say, is no fault of the valve
    if not ranges:
        return result

    bare = champion.model
    for index in range(len(bare.watches)):
        bare = _with(bare, index, ())
    plain = run(bare)
    for found in ranges:
        older = result.model.watches[found.relation].relation.extensions
        challenger = run(_with(result.model, found.relation, (*older, fit_extension(plain, found))))
        if refusal := _refusal(champion, challenger, found, suspect):
            result.refusals.append(f"the challenger for {_signal(champion, found)} {refusal}")
        else:
            result.model = challenger.model
            result.samples = np.union1d(result.samples, found.learn)
            result.trials.append(_trial(champion, challenger, found))
    return result


def _refusal(
    champion: Rerun, challenger: Rerun, found: NewRange, suspect: list[Period]
) -> str | None:
    if len(challenger.model.watches[found.relation].relation.extensions) > MOST_EXTENSIONS:
        return f"would pass the limit of {MOST_EXTENSIONS} ranges, and needs a new baseline"
    raised = np.array([alarm.raised for alarm in challenger.alarms])
    if not within(raised, suspect).all():
        return "raised an alarm on the data that it learned from or was tested on"
    if abs(_excess(challenger, found.relation, found.test)) > STEADY:
        return "missed the held-out data, which is still moving"
    if _cost(challenger, found) > 0.9 * _cost(champion, found):
        return "was no better on held-out data"
    return None


def _excess(run: Rerun, relation: int, samples: Array) -> float:
    """Return how far the residual lies past the doubt on average, in bounds on a lasting offset."""
    rows, left = run.rows[samples, relation], left_by(run, relation, samples)
    mean, below, above = (np.mean(x / rows["scale"]) for x in (left, rows["below"], rows["above"]))
    return float(mean - np.clip(mean, -below, above)) / limits_of(run.model)[relation].lasting


def _cost(run: Rerun, found: NewRange) -> float:
    """The interval score of the band on held-out data: least if it is narrow and still holds."""
    rows, verdicts = run.rows[found.test, found.relation], run.verdicts[found.test, found.relation]
    measured = verdicts["expected"] + left_by(run, found.relation, found.test)
    missed = np.abs(measured - np.clip(measured, verdicts["low"], verdicts["high"]))
    return float(np.mean((verdicts["high"] - verdicts["low"] + MISS * missed) / rows["scale"]))


def _trial(champion: Rerun, challenger: Rerun, found: NewRange) -> Trial:
    def scored(run: Rerun) -> Performance:
        error = np.abs(left_by(run, found.relation, found.test)).mean()
        judged = np.mean(run.verdicts[found.test, found.relation]["status"] == HEALTHY)
        return Performance(float(error), _cost(run, found), float(judged))

    low, high = np.quantile(champion.rows[found.learn, found.relation]["measured"], [0.01, 0.99])
    return Trial(
        _signal(champion, found), float(low), float(high), scored(champion), scored(challenger)
    )


def _signal(run: Rerun, found: NewRange) -> str:
    return run.model.watches[found.relation].relation.signal


def _with(model: ValveModel, index: int, extensions: tuple[Extension, ...]) -> ValveModel:
    watches = list(model.watches)
    relation = replace(watches[index].relation, extensions=extensions)
    watches[index] = replace(watches[index], relation=relation)
    return replace(model, watches=tuple(watches))
