"""Turns a relation's policy and its learned bounds into the plain numbers that the kernels take."""

import math
from typing import Any, NamedTuple

from pipeline.clock import DAY, MINUTE
from pipeline.compiled import attributes, fields
from pipeline.method.detection import rate
from pipeline.method.detection.bounds import Bounds, Tolerated
from pipeline.method.models.relation import Control, Relation
from pipeline.method.relations import kind_of
from pipeline.method.relations.policy import (
    JUMP,
    NEVER,
    OFFSETS,
    SLOW_MEAN,
    STATISTICS,
    SWINGS,
    Policy,
)
from pipeline.method.signals.layout import ABSENT, Layout

COUNT = len(STATISTICS)
DEFAULT_INTERVAL = rate.interval_of(rate.DEFAULT)
BLIND = 0.1  # doubt, as a share of the typical flow, in which a grown fault could hide
FULL_HISTORY = 14 * DAY
# The quiet time that ends an alarm: the least, and the most. A short history has seen no slow
# swings, and its alarms need not wait them out, so each is at most this share of the history.
SHORT_WAIT, SHORT_SHARE = 20 * MINUTE, 1 / 200
LONG_WAIT, LONG_SHARE = DAY, 1 / 28  # the share, of a history that has not seen two days' cycles
FEWEST_QUIET = 8  # samples
LASTING_WANDERS = 2.5  # times a flow's own wander
LEAST_LASTING = 0.08  # of the flow: 17% of the pressure drop, which a steady header keeps within

SETTING = fields(
    bounds=(float, COUNT),
    patience=(int, COUNT),
    tolerated=(float, 3),
    **dict.fromkeys(("stops", "working"), (float, 2)),
    **dict.fromkeys(("cap", "usual_spread", "usual_roughness", "usual_activity"), float),
    **dict.fromkeys(("usual_step", "follow", "sign", "blind", "gross", "finest"), float),
    **dict.fromkeys(("error", "answer", "swing", "percent"), float),
    **dict.fromkeys(("period", "short_wait", "long_wait", "settling"), int),
    **dict.fromkeys(("command", "works_through"), int),
    **dict.fromkeys(("must_move", "two_sided", "vital", "averages"), bool),
)


class Setting(NamedTuple):
    """All that the detector needs to know of a relation."""

    layout: Layout
    relation: Relation
    bounds: Bounds
    policy: Policy
    limits: list[float]  # of each statistic, at the chosen rate; infinite if it is not used
    interval: float = DEFAULT_INTERVAL  # between false alarms
    tolerated: Tolerated = Tolerated()

    @property
    def lasting(self) -> float:
        """The bound on a lasting offset that neighbours do not share, as a share of the flow."""
        if not self.policy.witnessed:
            return math.inf
        unseen = 1 + max(math.log10(FULL_HISTORY / max(self.bounds.span, 1)), 0.0) / 2
        least = LEAST_LASTING * _eagerness(self.interval)
        return max(LASTING_WANDERS * self.bounds.own_wander, least) * unseen

    @property
    def least_offset(self) -> float:
        """The smallest offset that raises an alarm if it lasts, in the target's units."""
        return min(*self.limits[: SLOW_MEAN + 1], self.lasting * abs(self.relation.typical or 1))

    @property
    def blames_offsets(self) -> bool:
        """Say whether an offset can be held against the valve."""
        rules = self.policy.rules
        direct = any(rules[one].patience < NEVER for one in OFFSETS if one in rules)
        return direct or self.policy.witnessed


def settings_of(
    layout: Layout, watches: list[tuple[Relation, Bounds, Tolerated]], interval: float
) -> list[Setting]:
    """Share a valve's false alarms equally among the statistics that could use them."""
    policies = [kind_of(one).policy(layout, one, bounds) for one, bounds, _ in watches]
    # A relation's means rise together, and so do its swings.
    # A group that stays far under its floors needs no share.
    shares = sum(
        any(
            _learned(bounds, one, interval) > 0.7 * _floor(policy, one, interval)
            for one in group
            if one in policy.rules and policy.rules[one].patience < NEVER
        )
        for (_, bounds, _), policy in zip(watches, policies, strict=True)
        for group in (OFFSETS, SWINGS)
    )
    settings = []
    for (relation, bounds, tolerated), policy in zip(watches, policies, strict=True):
        limits = [math.inf] * COUNT
        for one, rule in policy.rules.items():
            if STATISTICS[one] in bounds.tails or rule.alone or not rule.learned:
                learned = _learned(bounds, one, max(shares, 1) * interval) if rule.learned else 0.0
                limits[one] = max(learned, _floor(policy, one, interval))
        settings.append(Setting(layout, relation, bounds, policy, limits, interval, tolerated))
    return settings


def _learned(bounds: Bounds, statistic: int, interval: float) -> float:
    tail = bounds.tails.get(STATISTICS[statistic])
    return tail.bound(interval) if tail else 0.0


def _floor(policy: Policy, statistic: int, interval: float) -> float:
    rule = policy.rules[statistic]
    return max(rule.floor, rule.slight * _eagerness(interval))


def _eagerness(interval: float) -> float:
    """Whoever accepts more false alarms wants to hear of smaller faults."""
    return math.pow(interval / DEFAULT_INTERVAL, 1 / 3)


def row_of(setting: Setting, vital: bool) -> dict[str, Any]:
    policy, limits, period = setting.policy, setting.limits, setting.layout.period
    span, least = setting.bounds.span or FULL_HISTORY, FEWEST_QUIET * period
    longest = min(LONG_WAIT if span > 2 * DAY else LONG_SHARE * span, setting.interval / 20)
    travel = setting.layout.tags[policy.command].span if policy.command != ABSENT else 1.0
    return {
        **attributes(setting.bounds),
        **attributes(policy),
        **attributes(setting.relation.control or Control(0.0, 0.0, 0.0, 0)),
        "bounds": limits,
        "patience": [
            policy.rules[n].patience if n in policy.rules else NEVER for n in range(COUNT)
        ],
        "tolerated": tuple(attributes(setting.tolerated).values()),
        "period": period,
        "vital": vital,
        "percent": 100 / travel,
        "finest": min(limits[: SLOW_MEAN + 1]),
        "blind": max(2 * limits[JUMP], BLIND * setting.relation.typical),
        "averages": any(JUMP < one <= SWINGS[-1] for one in policy.rules),
        "short_wait": max(min(SHORT_WAIT, SHORT_SHARE * span), least),
        "long_wait": max(longest, 2 * least),
    }
