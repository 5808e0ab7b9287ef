"""The report on a replay. Each valve's part stands alone, so parts can be made apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np
import sqlalchemy as sql

from pipeline.clock import as_datetime, as_time
from pipeline.compiled import Array
from pipeline.engine.alarms.events import Event
from pipeline.engine.model import Sensitivity, ValveModel
from pipeline.jobs.evaluation.coverage import Coverage
from pipeline.method.condition.record import ConditionRow
from pipeline.pages.condition import as_recorded, condition_of, forecasts
from pipeline.pages.episodes import Episode, episodes_by_valve
from pipeline.pages.evidence import View, evidence
from pipeline.pages.page import compressed, page
from pipeline.pages.ranking import Entry, peak_scores, ranked
from pipeline.pages.thinning import Rows, Thinned
from pipeline.store.overview import headings
from pipeline.store.register import Details, load_details
from pipeline.store.surveys import load_findings
from pipeline.store.verdicts import Verdict

NEVER_FITTED = "It is in these files, but was not in the history that was fitted"


@dataclass(frozen=True)
class Part:
    valve: str
    episodes: list[Episode]  # those to be listed
    sensitivity: Sensitivity
    evidence: str  # compressed
    times: Array
    scores: Array
    forecasts: list[str]


def parts_of(
    thinned: Iterable[Thinned],
    baselines: Iterable[ValveModel],
    events: Iterable[Event],
    condition: Iterable[ConditionRow],
    repairs: Mapping[str, Sequence[Verdict]],
) -> Iterator[Part]:
    own, days = episodes_by_valve(events), defaultdict(list)
    for row in condition:
        days[row.valve].append(row)
    first = {model.valve: model for model in baselines}
    for kept in thinned:
        model = kept.model
        last = {row.quantity: row for row in days[model.valve]}.values()
        episodes = [as_recorded(one, last) for one in own.get(model.valve, [])]
        shown = evidence(model, first[model.valve], kept.whole, _views(kept, episodes), episodes)
        end = max((row.time + timedelta(days=1) for row in days[model.valve]), default=None)
        mended = [one.at for one in repairs.get(model.valve, ()) if end and one.at <= end]
        shown["condition"] = condition_of(days[model.valve], mended)
        # A feed that failed and came back needs nobody's attention.
        listed = [one for one in episodes if not one.cleared or one.latest.kind != "data"]
        scores = np.fmax.reduce([rows["score"] for rows in kept.whole])
        times = kept.whole[0]["start"].copy()
        ahead = list(forecasts(last, episodes))
        yield Part(
            model.valve, listed, model.sensitivity(), compressed(shown), times, scores, ahead
        )


def recorded(connection: sql.Connection) -> dict[str, Entry]:
    """Give what the store says of each valve, such as why it is unmonitored."""
    details, findings = load_details(connection), load_findings(connection)
    return {
        one.valve: Entry(
            one.valve,
            "",
            notes=[note] if (note := one.note or one.finding) else [],
            details=details.get(one.valve, Details()),
            findings=findings.get(one.valve, ()),
        )
        for one in headings(connection)
    }


def report(parts: Iterable[Part], coverage: Sequence[Coverage], known: Mapping[str, Entry]) -> str:
    """Write the page. `known` is what the store has `recorded`."""
    start = min(as_time(valve.first) for valve in coverage if valve.first)
    end = max(as_time(valve.last) for valve in coverage if valve.last)
    found = {part.valve: part for part in parts}

    def entry(valve: Coverage) -> Entry:
        stored = known.get(valve.valve) or Entry(valve.valve, "", notes=[NEVER_FITTED])
        if not (part := found.get(valve.valve)):
            return replace(stored, status=valve.status)
        return replace(
            stored,
            status=valve.status,
            episodes=part.episodes,
            notes=[*stored.notes, *part.forecasts],
            sensitivity=part.sensitivity,
            judged=valve.judged,
            seen=valve.last,
            silent=valve.stopped,
            scores=peak_scores(part.times, part.scores, start, end),
        )

    fleet = {
        "start": as_datetime(start),
        "end": as_datetime(end),
        "entries": ranked(map(entry, coverage)),
    }
    return page(fleet, {valve: found[valve].evidence for valve in sorted(found)})


def _views(kept: Thinned, episodes: Sequence[Episode]) -> list[View]:
    if not len(kept.whole[0]["start"]):
        return []
    views = [replace(_view("Whole period", kept.whole), rows=None)]
    times = [as_time(episode.raised) for episode in episodes if episode.latest.kind != "data"]
    for sample, rows in kept.close_ups.items():
        # An alarm bears the time of the reading that decided its sample, which may be later.
        raised = min((time for time in times if time >= sample), default=sample)
        views.append(replace(_view("Alarm of", rows), time=as_datetime(raised)))
    return [*views, _view("Last samples", kept.latest)]


def _view(label: str, rows: Sequence[Rows]) -> View:
    return View(label, int(rows[0]["start"][0]), int(rows[0]["end"][-1]), rows)
