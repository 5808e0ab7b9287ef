"""An alarm as the pages show it, from a replay's events or from the store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from pipeline.engine.alarms.events import Event
from pipeline.store.actions import Action
from pipeline.store.alarms import latest_of
from pipeline.store.lifecycle import Alarm
from pipeline.store.verdicts import Verdict

MOST_NAMED = 12  # of the valves that share an alarm; a whole fleet may


@dataclass(frozen=True, slots=True)
class Episode:
    """One alarm, from when it was raised. Only a monitor's alarms have a `state`."""

    latest: Event  # that raised or updated it
    raised: datetime
    cleared: datetime | None = None
    state: str = ""
    until: datetime | None = None  # the end of its shelving
    actions: tuple[Action, ...] = ()
    verdict: Verdict | None = None
    sharers: int = 0  # valves; `latest` names the first of them

    @property
    def passed(self) -> bool:
        """Whether it is over, and never said anything against the valve."""
        return self.cleared is not None and self.latest.kind != "failure"


def episode_of(alarm: Alarm, valve: str | None = None) -> Episode:
    """Give a stored alarm, or one `valve`'s part in it."""
    handling = alarm.state, alarm.shelved_until, alarm.actions, alarm.verdict
    whole = _shared(Episode(alarm.latest, alarm.raised, alarm.cleared, *handling), alarm.sharers)
    return _part(whole, alarm.events, valve) if valve else whole


def episodes_by_valve(events: Iterable[Event]) -> dict[str, list[Episode]]:
    """Give each valve its own alarms, and its part in those that it shares."""
    by_alarm, by_valve = defaultdict(list), defaultdict(list)
    for event in events:
        by_alarm[event.alarm].append(event)
    for own in by_alarm.values():
        sharers = {valve for event in own for valve in event.valves}
        cleared = own[-1].time if own[-1].event == "cleared" else None
        whole = _shared(Episode(latest_of(own), own[0].time, cleared), sharers)
        for valve in [own[0].valve] if own[0].valve else sharers:
            by_valve[valve].append(_part(whole, own, valve))
    return dict(by_valve)


def _part(whole: Episode, events: Sequence[Event], valve: str) -> Episode:
    """A valve may join a shared alarm late, and leave it early."""
    if not (named := [at for at, event in enumerate(events) if valve in event.valves]):
        return whole
    left = next((event.time for event in events[named[-1] + 1 :]), whole.cleared)
    return replace(whole, raised=events[named[0]].time, cleared=left)


def _shared(episode: Episode, valves: Collection[str]) -> Episode:
    if not valves:
        return episode
    named = replace(episode.latest, valves=tuple(sorted(valves)[:MOST_NAMED]))
    return replace(episode, latest=named, sharers=len(valves))
