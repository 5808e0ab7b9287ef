"""Proposes a tag, such as a pump's or a fan's, that says when a valve's unit is running."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.compiled import Array
from pipeline.jobs.inspection.naming import ProposedTags
from pipeline.jobs.training.plant import Plant
from pipeline.method.ranks import quantiles
from pipeline.method.signals.routing import Router
from pipeline.roles import TagUse

_RUNNING = re.compile(
    r"(?i)(?<![a-z])(?:run(?:ning)?|in.?service|(?:pump|fan|motor|unit)\W*_?\d*.?(?:run|on|status))"
    r"(?![a-z])"
)
APART = 0.8  # of the hours with the tag at zero, in which the valve is not where it works
SEEN = "the valve leaves its working range whenever it is zero; is the unit down then?"
NAMED = "it was never zero in the history; is the valve's unit down when it is?"


def with_running(proposal: ProposedTags, plant: Plant) -> ProposedTags:
    """A wrong one would blind its valve, so the history must bear it out or not contradict it."""
    states = {
        name: plant.means[:, column]
        for column, (valve, name) in enumerate(plant.columns)
        if valve is None and _RUNNING.search(name) and name in proposal.unassigned
        if _is_state(plant.means[:, column])
    }
    doubts = dict(_proposed(proposal.uses, plant, states)) if states else {}
    unassigned = [tag for tag in proposal.unassigned if all(use.tag != tag for use in doubts)]
    order = {use.valve: place for place, use in enumerate(proposal.uses)}
    uses = sorted([*proposal.uses, *doubts], key=lambda use: order[use.valve])
    return ProposedTags(uses, proposal.doubts | doubts, unassigned)


def _is_state(means: Array) -> bool:
    known = means[np.isfinite(means)]
    return bool(known.min() >= 0 and known.max() == 1 and np.isin(known, (0, 1)).mean() > 0.5)


def _proposed(
    uses: list[TagUse], plant: Plant, states: dict[str, Array]
) -> Iterator[tuple[TagUse, str]]:
    router, served = Router(uses), {use.valve for use in uses if use.role == "running"}
    commands = {
        uses[channel]: plant.means[:, column]
        for column, name in enumerate(plant.columns)
        for channel in router.channels(*name)
        if uses[channel].role == "command" and uses[channel].valve not in served
    }
    for use, command in commands.items():
        seen = [tag for tag, state in states.items() if _stops_with(command, state)]
        named = [
            tag
            for tag, state in states.items()
            if np.nanmin(state) == 1
            and (_begins(tag, use.group) if use.group else len(states) == 1)
        ]
        if seen or len(named) == 1:
            running = replace(use, role="running", tag=(seen or named)[0], unit=None)
            yield running, SEEN if seen else NAMED


def _stops_with(command: Array, state: Array) -> bool:
    on, off = (command[(state == value) & np.isfinite(command)] for value in (1, 0))
    if not (len(on) and len(off)):
        return False
    low, high = quantiles(on, [0.05, 0.95])
    return bool(np.mean((off < low) | (off > high)) >= APART)


def _begins(tag: str, group: str) -> bool:
    return bool(re.match(rf"(?i){re.escape(group)}(?!\d)", tag))
