"""Judges what follows a repair: is the valve as it was, or has it another trim?

It finds no fault itself. That is for the engine, whose next failure alarm fails the repair.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.clock import DAY, HOUR, spoken
from pipeline.jobs.maintenance.deviation import Signal
from pipeline.jobs.retraining.wear import Wear
from pipeline.method.relations.kind import CAPACITY, SUPPLY
from pipeline.store.verdicts import FollowUp, Progress

CHECK = 6 * HOUR  # of judged readings; the slowest direct evidence of a fault takes half of it
FIRST_BASELINE = 2 * DAY  # from which a new trim is first learned
SMALLEST_TRIM, LARGEST_TRIM = 0.5, 2.0  # times the flow; the next size passes about 0.6 or 1.6
BEND = 5.0  # an equal-percentage curve grows by about this many times itself, per unit of travel
NEW_TRIM = 'If its trim is new, close its alarm as repaired with "It has a new trim" or --new-trim'


def relearning(why: str, plan: FollowUp) -> Progress:
    outcome = f"{why}. A new baseline will be learned from {spoken(FIRST_BASELINE)} of readings"
    return Progress("relearning", outcome, plan)


@dataclass(frozen=True)
class Check:
    plan: FollowUp
    signals: dict[str, Signal]  # with their hours since the repair
    capacity: float | None  # in the record, as a share, once that has a day since the repair
    wear: Wear  # by the same days

    def result(self, progress: Progress) -> Progress:
        plan, watched = self.plan, replace(self.plan, leeway={})
        for name, flow in self.signals.items():
            if flow.shows != CAPACITY or not (last := flow.last(CHECK)):
                continue
            if name in plan.leeway and _changes(flow):
                told = f"Its {name} goes on changing, as no trim does, so it may alarm"
                return Progress("checking", told, watched)
            if (plan.announced and plan.leeway) or (share := self._own_share(last)) == 0:
                continue
            if share is None or self._is_starved():
                return progress
            allowed = name in plan.leeway and plan.leeway[name][share > 0]
            if allowed and SMALLEST_TRIM <= 1 + share <= LARGEST_TRIM:
                told = f"The fault has gone, but its {name} is off as with a new trim"
                return relearning(told, plan)
            told = f"Its {name} is off its baseline, but not as with a new trim, so it may alarm"
            return Progress("checking", f"{told}. {NEW_TRIM}", watched)
        if plan.announced and progress.check == "relearning":
            return progress
        last = self.signals[plan.signal].last(CHECK) if plan.signal in self.signals else None
        if not last or last.hours.score.max() > 1 or self._awaits_the_record():
            # A leeway lasts until the flow has been seen, and no longer.
            seen = all(self.signals[name].last(CHECK) for name in plan.leeway)
            waiting = f"It is yet to be seen sound for {spoken(CHECK)}"
            return Progress("checking", waiting, watched) if seen and plan.leeway else progress
        return Progress(
            "confirmed", f"The valve agrees with its baseline: {self._gain(last)}", watched
        )

    def _own_share(self, flow: Signal) -> float | None:
        """Give a flow's change, or 0 if that would raise no alarm. A header's needs the record."""
        share = flow.share(*flow.typical()[:2])
        if flow.is_offset() and flow.setting.policy.indirect:
            return None if self.capacity is None else self.capacity * bool(self.wear.finding)
        return share * flow.is_offset()

    def _is_starved(self) -> bool:
        """A low supply takes a valve far from its history, where its curve is only a guess."""
        supplies = (one.last(CHECK) for one in self.signals.values() if one.shows == SUPPLY)
        return any(one and one.typical()[0] < -one.finest / 2 for one in supplies)

    def _awaits_the_record(self) -> bool:
        return self.plan.by_record and (self.capacity is None or not self.wear.sound)

    def _gain(self, now: Signal) -> str:
        name, (offset, expected, spread) = self.plan.signal, now.typical()
        was, then, swing = self.plan.before.get(name, (0.0, 0.0, 0.0))
        if self.plan.by_record:
            return f"its capacity is within {abs(self.capacity or 0):.1%} of it"
        if abs(was) > swing:
            sizes = now.in_words(was, then), now.in_words(offset, expected)
            return "{} was {}, and is now {}".format(name, *sizes)
        return (
            f"{name} swung by {now.amount(swing, then)}, and now by {now.amount(spread, expected)}"
        )


def _changes(flow: Signal) -> bool:
    """A trim stays as it is, though two curves differ by another share at another opening."""
    first, last = flow.of(slice(CHECK // HOUR)), flow.of(slice(-CHECK // HOUR, None))
    if flow.setting.policy.indirect or len(flow.hours) < 2 * CHECK // HOUR:
        return False
    (was, then, _), (offset, expected, _) = first.typical(), last.typical()
    moved = abs(np.median(last.hours.opening) - np.median(first.hours.opening))
    travel = flow.setting.layout.tags[flow.setting.relation.trend.driver].span
    change = abs(flow.share(offset, expected) - flow.share(was, then)) * expected
    return bool(change > 2 * flow.finest + BEND * abs(was) * moved / travel)
