"""Hears a valve's neighbours before its retraining blames it for a flow that is off."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.engine.cohorts import cohorts
from pipeline.engine.cohorts import groups as grouped
from pipeline.jobs.retraining.valve import Proposal
from pipeline.method.signals.layout import Layout


class _Witness(NamedTuple):
    layout: Layout
    offset: float


def heard(proposals: Iterable[Proposal]) -> Iterator[Proposal]:
    """Pass proposals on as they come, but last of all those that neighbours could change."""
    fleet: list[_Witness] = []
    suspects: dict[int, Proposal] = {}
    for proposal in proposals:
        if proposal.bound and not math.isnan(proposal.offset):
            suspects[len(fleet)] = proposal
        else:
            yield proposal
        if proposal.layout:
            fleet.append(_Witness(proposal.layout, proposal.offset))
    if not suspects:
        return
    offsets, in_group = np.array([one.offset for one in fleet]), grouped(fleet)
    neighbours = witness.neighbours(cohorts(fleet), np.isfinite(offsets))
    for number, proposal in suspects.items():
        others = offsets[neighbours[number]]
        own = witness.unshared(proposal.offset, others, len(others), in_group[number])
        shared = abs(own) < min(witness.NEUTRAL * proposal.bound, abs(proposal.offset) / 2)
        yield _excused(proposal) if shared else proposal


def _excused(proposal: Proposal) -> Proposal:
    reason = (
        f"its flow is {abs(proposal.offset):.0%} {'above' if proposal.offset > 0 else 'below'} its "
        "curve, and its neighbours share that: the plant has moved. If that is for good, use "
        "--rebaseline"
    )
    # Its hours were judged without witnesses, and would show a failure.
    return replace(proposal, reason=reason, finding=None, hours=None)
