"""Judges the hours that follow a repair: is the valve as it was, still faulty, or another?

Only a new trim may pass for a repair without agreeing with the baseline. It changes the flow at an
opening and nothing else, so the stem is judged as ever, and so is the flow on the fault's own side.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.clock import DAY, HOUR, spoken
from pipeline.jobs.maintenance.deviation import Deviation, Hours, finest_offset
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, STEM
from pipeline.method.tests.settings import Setting
from pipeline.store.lifecycle import Alarm
from pipeline.store.verdicts import FollowUp, Progress

# All are of judged readings.
CHECK = 6 * HOUR  # the slowest direct evidence of a fault takes half of it
INDIRECT_CHECK = DAY  # where the plant moves the evidence too, and must go through its whole day
LONGEST_CHECK = 2 * DAY
FIRST_BASELINE = 2 * DAY  # from which a new trim is first learned
SMALLEST_TRIM, LARGEST_TRIM = 0.5, 2.0  # times the flow; the next size passes about 0.6 or 1.6
BEND = 5.0  # an equal-percentage curve grows by about this many times itself, per unit of travel
EASED = 0.75  # of a fault: less than this may be only the header, on a bad day
NEW_TRIM = 'If its trim is new, close its alarm as repaired with "It has a new trim" or --new-trim'


def relearning(why: str, plan: FollowUp) -> Progress:
    outcome = f"{why}. A new baseline will be learned from {spoken(FIRST_BASELINE)} of readings"
    return Progress("relearning", outcome, plan)


@dataclass(frozen=True)
class Check:
    plan: FollowUp
    settings: dict[str, Setting]  # by signal
    hours: dict[str, Hours]  # since the repair

    def result(self, until: int) -> Progress | None:
        """Decide on the first stretch of `CHECK` that allows it, of those that end by `until`."""
        signal = max(self.hours, key=lambda name: self.hours[name].compared.sum())
        judged = np.cumsum(self.hours[signal].compared) * self.settings[signal].layout.period
        ends = np.diff(judged // CHECK, prepend=0) > 0
        start, result = 0, None
        for end, elapsed in zip(self.hours[signal].end[ends], judged[ends], strict=True):
            if end >= until:
                break
            result = self._on_stretch(self._between(start, end), elapsed) or result
            if result and result.check != "checking":
                break
            start = end
        return result

    def is_same_fault(self, alarm: Alarm) -> bool:
        return alarm.events[0].signal == self.plan.signal or self.plan.cause in alarm.latest.causes

    def failure(self, alarm: Alarm) -> Progress:
        event = alarm.events[0]
        found = "The fault is still there" if self.is_same_fault(alarm) else "It has another fault"
        setting = self.settings.get(event.signal or "")
        hint = f". {NEW_TRIM}" if setting and kind_of(setting.relation).shows == CAPACITY else ""
        return _failed(f"{found}: {event.message} (alarm {alarm.alarm}){hint}")

    def unsteady(self) -> Progress | None:
        """A trim stays as it is. Neither a growing fault nor an upset may be learned for one."""
        count = CHECK // HOUR
        for signal in self.plan.leeway:
            setting = self.settings[signal]
            if len(hours := self.hours[signal].telling(setting)) < 2 * count:
                continue
            if setting.policy.indirect:
                if not (self.plan.announced or _is_trim(hours, setting)):
                    return self._undecided(signal, hours.typical())
                continue
            first, last = (one.typical() for one in (hours[:count], hours[-count:]))
            # Two curves differ by another share at another opening.
            moved = abs(np.median(hours.opening[-count:]) - np.median(hours.opening[:count]))
            travel = setting.layout.tags[setting.relation.trend.driver].span
            allowed = 2 * finest_offset(setting) + BEND * abs(first.offset) * moved / travel
            if abs(last.share - first.share) * last.expected > allowed:
                told = " to ".join(one.offset_in_words(setting) for one in (first, last))
                return _failed(f"The {signal} goes on changing, from {told}, as no trim does")
        return None

    def _between(self, start: int, end: int) -> dict[str, Hours]:
        """A flow that the header moves too is judged over a longer time."""
        found = {}
        for signal, own in self.hours.items():
            setting = self.settings[signal]
            since = end - LONGEST_CHECK if setting.policy.indirect else start
            if len(hours := own[(own.start > since) & (own.start <= end)].telling(setting)):
                found[signal] = hours
        return found

    def _on_stretch(self, judged: dict[str, Hours], elapsed: int) -> Progress | None:
        plan, settings = self.plan, self.settings
        now = {name: hours.typical() for name, hours in judged.items()}
        shows = {name: kind_of(settings[name].relation).shows for name in now}
        off = [name for name in now if now[name].is_offset(settings[name])]
        flow = next((name for name in off if shows[name] == CAPACITY), None)
        indirect = bool(flow and settings[flow].policy.indirect)
        if indirect and elapsed < INDIRECT_CHECK:
            return None
        if flow and now[flow].offset * side_of(plan, flow, settings[flow]) > 0:
            eased = abs(now[flow].share) < EASED * abs(Deviation(*plan.before[flow]).share)
            if indirect and eased and elapsed < LONGEST_CHECK:
                return None
            told = self._compared(flow, now[flow])
            return _failed(f"The fault is still there: {told}. {NEW_TRIM}")
        # The plant's own upsets, of a supply or a loop, say nothing of the repair.
        for name in (one for one in now if one == plan.signal or shows[one] == STEM):
            amiss = name != flow and (name in off or self._remains(name, now[name]))
            if amiss or (name != flow and judged[name].score.max() > 1):
                same = amiss and name == plan.signal
                if elapsed < (CHECK if same and shows[name] == STEM else LONGEST_CHECK):
                    return None
                found = "The fault is still there" if same else "It is not as at its baseline"
                return _failed(f"{found}: {self._compared(name, now[name])}")
        if flow and flow in plan.leeway and _is_trim(judged[flow], settings[flow]):
            told = f"{flow} is now {now[flow].offset_in_words(settings[flow])}"
            return relearning(f"The fault has gone, and {told}, as with a new trim", plan)
        if flow:
            waits = indirect and elapsed < LONGEST_CHECK
            return None if waits else self._undecided(flow, now[flow])
        if plan.signal not in now:
            told = f"It agrees with its baseline so far, but {plan.signal} is yet to be judged"
            return Progress("checking", told, replace(plan, leeway={}))
        # It is followed a little further, in case the fault was only slow to show.
        told = self._compared(plan.signal, now[plan.signal])
        outcome = f"The valve agrees with its baseline: {told}"
        return Progress("confirmed", outcome, replace(plan, leeway={}))

    def _undecided(self, flow: str, now: Deviation) -> Progress:
        side = "above" if now.offset > 0 else "below"
        told = f"Its {flow} is {side} its baseline, but not as with a new trim, so it may alarm"
        return Progress("checking", f"{told}. {NEW_TRIM}", replace(self.plan, leeway={}))

    def _remains(self, signal: str, now: Deviation) -> bool:
        """Say whether over half of the fault is left, though that may be slow to raise an alarm."""
        if signal not in self.plan.before:
            return False
        before, setting = Deviation(*self.plan.before[signal]), self.settings[signal]
        if setting.relation.typical and (side := side_of(self.plan, signal, setting)):
            return side * now.share > abs(before.share) / 2
        usual = setting.bounds.width
        return before.spread > 2 * usual and now.spread > (before.spread + usual) / 2

    def _compared(self, signal: str, now: Deviation) -> str:
        setting = self.settings[signal]
        is_offset = side_of(self.plan, signal, setting) or now.is_offset(setting)
        words = Deviation.offset_in_words if is_offset else Deviation.swing_in_words
        before = self.plan.before.get(signal)
        was = f"was {words(Deviation(*before), setting)}, and " if before else ""
        return f"{signal} {was}is now {words(now, setting)}"


def side_of(plan: FollowUp, signal: str, setting: Setting) -> float:
    """Give the sign of a signal's offset during the fault, or 0 if it had none."""
    before = Deviation(*plan.before.get(signal, (0, 0, 0)))
    leaned = signal == plan.signal and abs(before.offset) > before.spread
    return float(np.sign(before.offset)) if leaned or before.is_offset(setting) else 0.0


def _is_trim(hours: Hours, setting: Setting) -> bool:
    """Say whether a flow is off as by a trim of the next size: by a steady share."""
    share, half = hours.typical().share, len(hours) // 2
    if not SMALLEST_TRIM <= 1 + share <= LARGEST_TRIM or not half:
        return False
    change = hours[half:].typical().share - hours[:half].typical().share
    return not setting.policy.indirect or abs(change) < abs(share) / 3


def _failed(outcome: str) -> Progress:
    return Progress("failed", outcome, None)
