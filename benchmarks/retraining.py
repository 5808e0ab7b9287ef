"""Retrains a simulated fleet weekly for 26 weeks, beside its first models and a sliding refit.

Each week is judged by the models of the week before, and the engine's state is carried over as a
running monitor carries it. One fleet wears out over 20 weeks and is repaired; another is healthy
and changes its production rate.
"""

import argparse
import logging
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from tabulate import tabulate
from trials import Trial, quietness, show, spells_of

import valvewatch
from pipeline import status
from pipeline.engine.checkpoint import Checkpoints
from pipeline.engine.engine import Engine
from pipeline.engine.summaries import Summaries
from pipeline.method.signals.reorder import Reorder
from pipeline.store import models
from pipeline.store.database import Store

START = datetime(2025, 1, 15, tzinfo=UTC)  # of the first week; the history is the two before
WEEK = timedelta(weeks=1)
FIRST, RETRAINED, SLIDING = POLICIES = "first model", "retrain", "sliding refit"
WEAR = ("erosion", "clogging", "leak", "actuator", "stiction", "deadband", "flow-sensor")


@dataclass
class Watch:
    """What a monitor would have seen under one policy."""

    store: Path
    state: dict | None = None
    alarms: dict = field(default_factory=lambda: defaultdict(list))  # by valve: [raised, cleared]
    judged: dict = field(default_factory=lambda: defaultdict(list))  # by valve: a share each week
    events: list = field(default_factory=list)  # of every kind
    decisions: list = field(default_factory=list)  # for each week

    def watch(self, week):
        with Store(self.store) as store, store.reading() as connection:
            in_use = models.models_in_use(connection)
        engine, everyone = Engine(in_use), np.arange(len(in_use))
        reorder, ones = Reorder([model.layout for model in in_use]), np.ones(len(in_use), int)
        checkpoints = Checkpoints(engine, reorder, Summaries(engine), ones, baselines=ones.tolist())
        if self.state:
            checkpoints.restore(self.state, everyone)
        counts = np.zeros((len(engine.models), len(status.NAMES)))
        for step in engine.feed(week):
            np.add.at(counts, (step.samples.valve, step.status), 1)
            self.events += step.events
            for event in (event for event in step.events if event.kind == "failure"):
                if event.event == "raised":
                    self.alarms[event.valve].append([event.time, None])
                elif event.event == "cleared":
                    self.alarms[event.valve][-1][1] = event.time
        self.state = checkpoints.save(everyone)
        judged = counts[:, status.HEALTHY] + counts[:, status.ALARM]
        shares = judged / (judged + counts[:, status.OUT_OF_RANGE])
        for model, share in zip(engine.models, shares, strict=True):
            self.judged[model.valve].append(share)

    def alarmed(self, valve, start, end):
        """Return when a valve first alarmed in a span, and its time out of alarm after that."""
        spans = [(a, min(b or end, end)) for a, b in self.alarms[valve] if start <= a < end]
        if not spans:
            return None, None
        return spans[0][0], end - spans[0][0] - sum((b - a for a, b in spans), timedelta())


def run(folder, weeks, policies=POLICIES, **scenario):
    """Simulate a fleet, and return a Watch for each policy."""
    readings = valvewatch.simulate(start=START - 2 * WEEK, days=7 * (weeks + 2), **scenario).table()
    files, tables = [], []
    for week in range(-2, weeks):
        begin, end = (pa.scalar(START + n * WEEK) for n in (week, week + 1))
        tables.append(readings.filter((pc.field("time") >= begin) & (pc.field("time") < end)))
        files.append(Path(folder, f"week{week + 2:02}.parquet"))
        pq.write_table(tables[-1], files[-1])

    watches = {policy: Watch(Path(folder, policy)) for policy in policies}
    for policy, watch in watches.items():
        valvewatch.fit(files[:2], watch.store)
        for week in range(2, weeks + 2):
            watch.watch(tables[week])
            if policy == RETRAINED:
                month = files[max(week - 3, 0) : week + 1]
                watch.decisions.append(valvewatch.retrain(month, watch.store))
            elif policy == SLIDING:
                watch.store = Path(folder, f"{policy} {week}")
                # Choosing among the families 26 times over would take most of the run.
                valvewatch.fit(files[week - 1 : week + 1], watch.store, model="trend")
    return watches


def wear(folder, policies, **plant):
    onset, repair = START + WEEK, START + 24 * WEEK
    causes = {
        valve: WEAR[number % len(WEAR)]
        for number, valve in enumerate(valvewatch.simulate(**plant).valves)
    }
    faults = [
        f"{valve},{cause},{onset:%F},grow=20w,end={repair:%F}" for valve, cause in causes.items()
    ]
    watches = run(folder, 26, policies, faults=faults, **plant)
    rows = []
    for valve, cause in causes.items():
        row = {"valve": valve, "wear": cause}
        for policy, watch in watches.items():
            first, lapse = watch.alarmed(valve, onset, repair)
            row[policy] = f"{_days(first - onset)} ({_days(lapse)})" if first else "never"
        advised = (
            7 * week
            for week, decisions in enumerate(watches[RETRAINED].decisions)
            if any(one.valve == valve and one.inspect for one in decisions)
        )
        rows.append(row | {"inspection advised": next(advised, "never")})
    print("\nDays from the onset of wear to the alarm (and days out of alarm before the repair)\n")
    print(tabulate(rows, "keys", "github", disable_numparse=True))
    _print_decisions(watches[RETRAINED])


def new_rates(folder, policies, **plant):
    moves = {3: 125, 9: 70, 15: 100, 21: 125}  # week: percent of the normal rate
    rates = [f"{START + week * WEEK:%F},{percent}" for week, percent in moves.items()]
    watches = run(folder, 26, policies, rates=rates, **plant)
    rows, burdens, end = [], [], START + 26 * WEEK
    for policy, watch in watches.items():
        judged = np.array(list(watch.judged.values()))
        row = {"policy": policy}
        for week, percent in moves.items():
            # After one retraining at a new rate; at once on the return to a known one.
            known = week > 9
            shares = judged[:, week + (not known)]
            name = f"{'back at ' * known}{percent}%"
            row[name] = f"{shares.mean():.0%} ({shares.min():.0%})"
        rows.append(row)
        means = dict(zip(watch.judged, judged.mean(axis=1), strict=True))
        trial = Trial(START, end, [], spells_of(watch.events, end), means)
        burdens.append({"policy": policy, **quietness([(trial, valve) for valve in means])})
    print("\nHealthy valves: share of a week that is judged, mean (and worst valve)\n")
    print(tabulate(rows, "keys", "github", disable_numparse=True))
    show("\nTheir alarms", burdens)
    _print_decisions(watches[RETRAINED])


def _days(span):
    return f"{span / timedelta(days=1):.1f}"


def _print_decisions(watch):
    decisions = [one for week in watch.decisions for one in week]
    counts = Counter("inspection advised" if one.inspect else one.decision for one in decisions)
    print("\nDecisions:", ", ".join(f"{count} {name}" for name, count in counts.most_common()))


if __name__ == "__main__":
    experiments = {"wear": wear, "rates": new_rates}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", nargs="?", choices=experiments, help="By default, both.")
    parser.add_argument("--valves", type=int, default=8)
    parser.add_argument("--period", default="60s")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-sliding", action="store_true", help="Leave out the slowest policy.")
    plant = vars(parser.parse_args())
    policies = POLICIES[:2] if plant.pop("no_sliding") else POLICIES
    chosen = plant.pop("experiment")
    logging.disable(logging.WARNING)
    for name in [chosen] if chosen else experiments:
        with tempfile.TemporaryDirectory() as folder:
            experiments[name](folder, policies, **plant)
