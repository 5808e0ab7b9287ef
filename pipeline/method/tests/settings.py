"""Gives each of a relation's tests its bound, at the chosen rate of false alarms."""

import math
from typing import NamedTuple

from pipeline.method.models.relation import Relation
from pipeline.method.relations import kind_of
from pipeline.method.relations.policy import Policy
from pipeline.method.signals.layout import Layout
from pipeline.method.tests import rate
from pipeline.method.tests.base import COUNT, NAMES, NEVER, OFFSETS, SWINGS, Test
from pipeline.method.tests.bounds import Bounds, Tolerated

IN_PLAY = 0.7  # of its floor: a learned bound under this will raise no false alarm


class Setting(NamedTuple):
    """All that the judge needs to know of a relation."""

    layout: Layout
    relation: Relation
    bounds: Bounds
    policy: Policy
    limits: list[float]  # of each statistic, at the chosen rate; infinite if it is not used
    interval: float = rate.DEFAULT_INTERVAL  # between false alarms
    tolerated: Tolerated = Tolerated()

    @property
    def least_offset(self) -> float:
        """The smallest offset that breaks it within an hour, in the target's units."""
        return min(self.limits[place] for place in OFFSETS)

    @property
    def blames_offsets(self) -> bool:
        """Say whether an offset can be held against the valve."""
        direct = any(one.place in OFFSETS and one.patience < NEVER for one in self.policy.tests)
        return direct or self.policy.indirect


def settings_of(
    layout: Layout, watches: list[tuple[Relation, Bounds, Tolerated]], interval: float
) -> list[Setting]:
    """Share a valve's false alarms equally among the tests that could use them."""
    policies = [kind_of(one).policy(layout, one, bounds) for one, bounds, _ in watches]
    # A relation's offsets rise together, and so do its swings.
    shares = sum(
        any(
            _learned(bounds, test, interval) > IN_PLAY * _floor(test, interval)
            for test in policy.tests
            if test.place in group and test.patience < NEVER
        )
        for (_, bounds, _), policy in zip(watches, policies, strict=True)
        for group in (OFFSETS, SWINGS)
    )
    settings = []
    for (relation, bounds, tolerated), policy in zip(watches, policies, strict=True):
        limits = [math.inf] * COUNT
        for test in policy.tests:
            if NAMES[test.place] in bounds.tails or not (test.learned and test.needs_history):
                learned = _learned(bounds, test, max(shares, 1) * interval)
                limits[test.place] = max(learned, _floor(test, interval))
        settings.append(Setting(layout, relation, bounds, policy, limits, interval, tolerated))
    return settings


def _learned(bounds: Bounds, test: Test, interval: float) -> float:
    tail = bounds.tails.get(NAMES[test.place])
    return tail.bound(interval) if tail else 0.0


def _floor(test: Test, interval: float) -> float:
    return max(test.floor, test.worth_acting_on * rate.eagerness(interval))
