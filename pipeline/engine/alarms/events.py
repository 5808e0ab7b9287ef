"""Alarm events, as users and their programs see them."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from pipeline.clock import SECOND, spoken
from pipeline.method.relations.kind import title
from pipeline.method.signals import troubles, units
from pipeline.method.signals.layout import Tag

DATA_CATEGORY = "failure"  # NE 107 gives it to any signal that is invalid
DATA_CHECK = troubles.TROUBLES[troubles.OUTAGE].check
PROCESS_CATEGORY = "out-of-specification"  # the device is sound, and its conditions are not
CLEARED = {
    "failure": "The valve agrees with its model again",
    "process": "The plant is back to what the model expects",
    "data": "Readings are good again",
}
WITHDRAWN = "The valve was sound: the clock of one of its tags is off"
SETTLED = "The plant has settled in its new state, where the valve is judged as far as it can be"
OUTPACED = "The loop cycles faster than the valve can follow"
OUTPACED_CHECK = "Ask whether the loop was retuned. If it was not, time the valve's stroke"
NOW_A_FAILURE = "The valve itself is now found at fault"


@dataclass(frozen=True)
class Event:
    time: datetime  # when the data allowed the decision
    valve: str | None  # None for an alarm about a whole feed, or one that valves share
    alarm: str
    seq: int
    event: str  # raised, updated or cleared
    kind: str  # failure, process or data
    since: datetime  # the estimated onset
    signal: str | None = None
    measured: float | None = None
    expected: float | None = None
    causes: tuple[str, ...] = ()
    message: str = ""
    confidence: str = ""  # high, medium or low: that the first cause, or its group, is right
    size: str = ""  # in plant terms
    check: str = ""  # the next one to make
    category: str = ""  # of NAMUR NE 107: failure, out-of-specification or maintenance-required
    outlook: str = ""  # when a stated limit will be reached, or that there is no trend
    limit_at: datetime | None = None
    limit_earliest: datetime | None = None
    limit_latest: datetime | None = None
    valves: tuple[str, ...] = ()  # that a shared alarm covers
    quantity: str | None = None  # of the condition record, that measures the first cause
    value: float | None = None  # its size, in that quantity's unit


def alarm_id(valve: str | None, kind: str, raised: int) -> str:
    """Name an alarm by what raised it, so that a rerun gives it the same name."""
    return hashlib.blake2b(repr((valve, kind, int(raised))).encode(), digest_size=8).hexdigest()


def data_message(trouble: int, tag: Tag | None, detail: int) -> str:
    change = units.change_text(detail) if trouble == troubles.RESCALED else ""
    if trouble == troubles.SHIFTED:
        rounding = 900 if abs(detail) > 3000 else 60 if abs(detail) > 100 else 1
        lag = round(abs(detail) / rounding) * rounding * SECOND
        change = f"{spoken(lag)} {'behind' if detail > 0 else 'ahead of'}"
    return troubles.TROUBLES[trouble].message.format(tag=tag and title(tag), change=change)
