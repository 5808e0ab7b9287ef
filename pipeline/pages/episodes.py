"""An alarm as the pages show it, from a replay's events or from the store."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime

from pipeline.engine.alarms.events import Event
from pipeline.store.actions import Action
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


def episode_of(alarm: Alarm) -> Episode:
    handling = alarm.state, alarm.shelved_until, alarm.actions, alarm.verdict
    return _shared(Episode(alarm.latest, alarm.raised, alarm.cleared, *handling), alarm.valves)


def episodes_by_valve(events: Iterable[Event]) -> dict[str, list[Episode]]:
    """Give each valve its own alarms, and those that it shares."""
    found: dict[str, Episode] = {}
    sharers: dict[str, set[str]] = {}
    for event in events:
        episode = found.get(event.alarm) or Episode(event, event.time)
        sharers.setdefault(event.alarm, set()).update(event.valves)
        if event.event == "cleared":
            found[event.alarm] = replace(episode, cleared=event.time)
        else:
            found[event.alarm] = replace(episode, latest=event)
    by_valve: dict[str, list[Episode]] = {}
    for alarm, episode in found.items():
        shown = _shared(episode, sharers[alarm])
        for valve in [episode.latest.valve] if episode.latest.valve else sharers[alarm]:
            by_valve.setdefault(valve, []).append(shown)
    return by_valve


def _shared(episode: Episode, valves: Collection[str]) -> Episode:
    if not valves:
        return episode
    named = replace(episode.latest, valves=tuple(sorted(valves)[:MOST_NAMED]))
    return replace(episode, latest=named, sharers=len(valves))
