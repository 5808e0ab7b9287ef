"""The order in which alarms deserve someone's time."""

from collections.abc import Mapping

from pipeline.store.alarms import KINDS
from pipeline.store.assessment import gravity
from pipeline.store.lifecycle import Alarm
from pipeline.store.register import Details


def criticality(alarm: Alarm, details: Mapping[str, Details]) -> int:
    """The rank of its most critical valve. A feed serves them all."""
    valves = [alarm.valve] if alarm.valve else alarm.valves
    return min((details.get(valve, Details()).rank for valve in valves), default=0)


def urgency(alarm: Alarm, details: Mapping[str, Details]) -> tuple[int, ...]:
    """A key that sorts the most urgent first."""
    graveness = -gravity(alarm.latest.category)
    return bool(alarm.cleared), KINDS.index(alarm.kind), graveness, criticality(alarm, details)
