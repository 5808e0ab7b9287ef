"""Raises and clears: says when a relation is broken, and whether the valve is to blame.

Every moment near or past a bound adds to a debt of quiet time, and the relation is sound again once
that is paid. So a fault that crept up for a day must be quiet for a day, while a gross one, whose
end is as plain as its start, owes little.
"""

from pipeline.compiled import Struct, inlined

RELEASE = 0.6  # the share of its bound under which a statistic counts as quiet
LOUD = 2.0  # the multiple of its bound that makes a fault gross
GROSS_DEBT = 1 / 24  # an hour for each day of it
RELAPSE = 2  # a fault that keeps coming back must next stay away for this many times as long


class Latch(Struct):
    broken: bool
    gross: bool
    blamed: bool
    statistic: int  # that blamed the valve
    debt: float
    calm: int  # the last time at which every statistic was quiet
    mended: int  # when it last became sound
    returns: int  # in a row, after being sound only briefly; one may be another fault
    relapse: int  # the debt of each bout, once there have been more
    accused: int  # for how long a statistic that can blame the valve has been past its bound


@inlined
def advance(
    latch: Latch, score: float, proof: float, shortest: int, longest: int, time: int, step: int
) -> None:
    """`score` is the worst statistic as a share of its bound, and `proof`, from 0 to 1, is what a
    quiet sample is worth here. The debt of an alarm is between `shortest` and `longest`."""
    if score >= RELEASE:
        latch.debt = min(latch.debt + step * (GROSS_DEBT if latch.gross else 1.0), longest)
    else:
        latch.debt = max(latch.debt - step * proof, 0.0)
    if not latch.broken:
        if score < RELEASE:
            latch.calm = time
        if score <= 1:
            return
        away = time - latch.mended
        latch.returns = latch.returns + 1 if away < longest else 0
        latch.relapse = RELAPSE * away if latch.returns > 1 else 0
        latch.broken, latch.debt = True, max(latch.debt, shortest)
    if score > 1:
        latch.debt = min(max(latch.debt, latch.relapse), longest)
    if latch.debt == 0 and score < RELEASE:
        withdraw(latch)
        latch.calm = latch.mended = time


@inlined
def withdraw(latch: Latch) -> None:
    latch.broken = latch.gross = latch.blamed = False
    latch.debt, latch.accused = 0.0, 0


@inlined
def accuse(latch: Latch, statistic: int, patience: int, step: int) -> None:
    """`statistic` is past its bound and blames the valve after `patience`; -1 if none does."""
    latch.accused = max(latch.accused + (step if statistic >= 0 else -step), 0)
    if statistic >= 0 and latch.accused >= patience and not latch.blamed:
        latch.blamed, latch.statistic = True, statistic
