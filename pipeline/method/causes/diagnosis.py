"""Gives a failure its cause, size and outlook, and says when a new look at it is news."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from pipeline.clock import DAY, HOUR, as_datetime
from pipeline.compiled import Array, Struct
from pipeline.method.causes import wording
from pipeline.method.causes.rules import (
    CAUSES,
    GROUPS,
    HIGH,
    LOW,
    Fault,
    find_fault,
    is_behind_the_stem,
    misread_flow,
)
from pipeline.method.causes.symptoms import Seen, Symptoms
from pipeline.method.condition.quantities import QUANTITIES
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, Breach
from pipeline.method.tests.base import JUMP, SWINGS, WEAR

CATEGORIES = ("maintenance-required", "out-of-specification", "failure")
FAILED = CATEGORIES.index("failure")
CONFIDENCES = ("", "low", "medium", "high")
GROSS = 3.0  # times its limit, at which a fault makes the valve a failure
QUIET = 6 * HOUR  # after an event, in which a new size or date alone is not news
SETTLED = DAY  # after which a cause that has held is not renamed as the fault grows
UNLIKE = 2.0  # times the record, or that share of it, at which the last hours show another fault
SIZED_BY = {
    **dict.fromkeys(("stuck", "stiction", "deadband"), "friction"),
    **dict.fromkeys(("actuator", "position-sensor"), "offset"),
    **dict.fromkeys(("clogging", "erosion", "leak"), "capacity"),
}
OF_THE_STEM = tuple(cause for cause, quantity in SIZED_BY.items() if quantity != "capacity")


class Told(Struct):
    """What an alarm's last event said. Causes are by their places in CAUSES, plus one."""

    causes: Annotated[Array, np.int8, 3]
    confidence: int
    category: int
    share: float  # of the limit
    dates: Annotated[Array, int, 3]
    time: int
    named: int  # when its first cause was
    rival: int  # the first cause at the last review


def causes_of(told: Told) -> tuple[str, ...]:
    return tuple(CAUSES[number - 1] for number in told.causes if number)


def diagnose(symptoms: Symptoms, told: Told, first: bool) -> dict[str, Any] | None:
    """Give the fields of an event, and note them as `told`; or None if they are no news."""
    fault = find_fault(symptoms)
    if not first:
        fault = _unrenamed(symptoms, fault, told)
    fault, dates, onset = _with_record(symptoms, fault)
    stuck = fault.causes[:1] == ("stuck",)
    category = FAILED if stuck or fault.share >= GROSS else int(not fault.share < 1)
    news = first or _is_news(fault, category, dates, told, symptoms.time)
    told.rival = CAUSES.index(fault.causes[0]) + 1 if fault.causes else 0
    if not news:
        return None
    told.named = symptoms.time if first or told.rival != told.causes[0] else told.named
    told.causes[:] = [*(CAUSES.index(cause) + 1 for cause in fault.causes), 0, 0, 0][:3]
    told.confidence, told.category, told.time = fault.confidence, category, symptoms.time
    told.share, told.dates[:] = 0.0 if math.isnan(fault.share) else fault.share, dates or 0

    earliest, at, latest = tuple(map(as_datetime, dates)) or (None, None, None)
    fields: dict[str, Any] = {"limit_earliest": earliest, "limit_at": at, "limit_latest": latest}
    fields |= _shown(fault) | {"since": onset or _crept_since(symptoms, fault)}
    fields |= {"category": CATEGORIES[category], "check": fault.check or wording.NO_CAUSE_CHECK}
    if not fault.causes:
        return fields
    unit = " of travel" * (fault.quantity in ("offset", "friction"))
    limit = f"{QUANTITIES[fault.quantity].limit if fault.quantity else fault.limit:g}%{unit}"
    share = math.nan if fault.limit == 1 else fault.share
    return fields | {
        "causes": fault.causes[:3],
        "confidence": CONFIDENCES[fault.confidence],
        "size": fault.words or wording.size_text(fault.causes[0], fault.size),
        "check": wording.CHECKS[fault.causes[0]],
        "outlook": wording.outlook_text(fault.causes[0], share, limit, dates),
        "quantity": fault.quantity or None,
        "value": rounded(fault.size) if fault.quantity else None,
    }


def compared(seen: Seen, breach: Breach | None = None) -> dict[str, Any]:
    """Give the fields that show what disagreed."""
    layout, relation, breach = seen.setting.layout, seen.setting.relation, breach or seen.breach()
    expected = float(seen.row.expected + seen.state.reference)
    return {
        "signal": relation.signal,
        "measured": rounded(expected + breach.residual),
        "expected": rounded(expected),
        "message": kind_of(relation).message(layout, relation, breach),
    }


def rounded(value: float) -> float | None:
    return float(f"{value:.6g}") if math.isfinite(value) else None


def _with_record(symptoms: Symptoms, fault: Fault) -> tuple[Fault, list[int], int]:
    """Size and date a fault by the record, unless it has changed since the last day there."""
    track = symptoms.track(fault.quantity)
    if track is None or not (track.worn or track.onset) or fault.causes[0] == "stuck":
        return fault, [], 0
    level, dates = float(track.level), track.dates[track.dates > 0].tolist()
    if level * fault.size <= 0 or not (track.worn or 1 / UNLIKE < level / fault.size < UNLIKE):
        return fault, [], 0
    if fault.shown and fault.shown.is_plain:
        goes_on = fault.share < 1 and fault.size / level < UNLIKE
        return fault, dates * goes_on, int(track.onset)
    words = {
        "capacity": wording.flow_text(level),
        "leak": f"passes {wording.percent(level)} of its usual flow while shut",
    }
    if fault.shown and is_behind_the_stem(fault.shown):
        words["friction"] = wording.play_text(level)
    fault = replace(fault, size=level, words=words.get(fault.quantity, ""))
    return fault, dates, int(track.onset)


def _crept_since(symptoms: Symptoms, fault: Fault) -> int:
    """Date a fault that the last days showed already, though they are too few for a course."""
    track = symptoms.track(fault.quantity)
    if track is None or not track.values[-1] * fault.size > fault.size**2 / (2 * UNLIKE):
        return 0
    shown = (np.sign(fault.size) * track.values > track.noise)[::-1]
    return int(track.day + 1 - np.argmin(shown)) * DAY * bool(shown[0])


def _unrenamed(symptoms: Symptoms, fault: Fault, told: Told) -> Fault:
    """A growing fault mimics others of its part: wide stiction looks like play, a stem that has
    lost its air stands still, and a worn trim at a new rate is mostly the model's error.

    So a name that has held stays, while the fault can be sized in that name's quantity.
    """
    before = causes_of(told)
    if not (before and fault.causes):
        return fault
    old, new = before[0], fault.causes[0]
    if (old, new) == ("stuck", "actuator") and fault.share > 2:
        return Fault(fault.shown)  # one wild reading is no move, while it is still so far off
    size = _size_as(old, symptoms, fault) if symptoms.time >= told.named + SETTLED else None
    if size is not None and (told.confidence > LOW or old not in OF_THE_STEM):
        words = wording.flow_text(size) if SIZED_BY[old] == "capacity" else ""
        return Fault(fault.shown, before, int(told.confidence), SIZED_BY[old], size, words)
    if fault.quantity == "capacity" and any({old, new} <= group for group in GROUPS[1:]):
        if old == "flow-sensor":  # nothing new could have told them apart
            return misread_flow(fault.shown, fault.size)
        return replace(fault, causes=tuple(dict.fromkeys((old, *fault.causes))))
    return fault


def _size_as(cause: str, symptoms: Symptoms, fault: Fault) -> float | None:
    """Only friction that ends in a seized stem, or a flow that plainly jumps, is another fault."""
    quantity, seen, new = SIZED_BY.get(cause), fault.shown, fault.causes[0]
    if quantity == "capacity" and (track := symptoms.track(quantity)) is not None:
        level = float(track.level) * (-1 if cause == "clogging" else 1)
        lasts = (track.worn or track.onset) and level > QUANTITIES[quantity].worth_acting_on
        vague = seen and seen is symptoms.showing(CAPACITY) and not seen.is_plain
        return float(track.level) if lasts and vague else None
    if new == cause or new not in OF_THE_STEM or not seen:
        return None
    if quantity == "offset":
        return seen.travel * seen.residual
    return fault.size if quantity == fault.quantity == "friction" and new != "stuck" else None


def _shown(fault: Fault) -> dict[str, Any]:
    if not (seen := fault.shown):
        side = "less" if fault.size > 0 else "further"
        return {"message": f"It opens {side} than the rest of the plant calls for"}
    breach = seen.breach()
    if fault.quantity == "capacity" and not seen.row.expected:  # of which no share is any flow
        breach = breach._replace(statistic=JUMP)
    elif fault.quantity == "capacity" and seen.setting.policy.indirect and not seen.is_plain:
        expected = float(seen.row.expected)
        breach = Breach(WEAR, expected * fault.size / 100, fault.size / 100, True)
    elif fault.quantity in ("capacity", "offset") and not seen.is_plain:
        unit = float(seen.row.expected) / 100 if fault.quantity == "capacity" else 1 / seen.travel
        breach = breach._replace(statistic=JUMP, residual=fault.size * unit)
    elif fault.quantity in ("capacity", "offset"):
        breach = breach._replace(statistic=JUMP)
    elif (
        fault.quantity == "friction"
        and fault.causes[0] != "stuck"
        and not seen.setting.relation.control
        and not seen.jumps
    ):
        breach = breach._replace(statistic=SWINGS.start)
    return compared(seen, breach)


def _is_news(fault: Fault, category: int, dates: list[int], told: Told, time: int) -> bool:
    """Say whether a review has changed what maintenance should do, or when."""
    if not fault.causes:
        return False  # the symptoms have faded, and the alarm is about to clear
    cause, surer = CAUSES.index(fault.causes[0]) + 1, fault.confidence == HIGH > told.confidence
    if cause != told.causes[0]:
        holds = cause == told.rival and (
            fault.confidence >= told.confidence or cause not in told.causes
        )
        return bool(holds or surer or not told.causes[0] or category == FAILED > told.category)
    if category > told.category:
        return True
    if time < told.time + QUIET:
        return False
    change = fault.share - told.share  # friction shows only as far as the last moves have tried it
    if surer or (change if fault.quantity == "friction" else abs(change)) > max(
        0.3, 0.4 * told.share
    ):
        return True
    if dates and told.dates[1]:
        return not told.dates[0] - DAY <= dates[1] <= told.dates[2] + DAY
    return bool(dates) != bool(told.dates[1])  # a trend has come or gone
