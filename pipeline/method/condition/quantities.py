"""What the record holds of a valve, and how one day's sums give each of those quantities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.method import blocks
from pipeline.method.blocks import Sums
from pipeline.method.models.trend import slope_at
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import CAPACITY, SEAT, STEM
from pipeline.method.relations.seat import open_flow
from pipeline.method.signals.layout import ABSENT
from pipeline.method.stem import STICKY
from pipeline.method.tests.base import ARRIVAL, STICK_SLIP
from pipeline.method.tests.settings import Setting

FEWEST_HOURS, FULL_HOURS = 2.0, 8.0  # that say anything of a day, and that say it all
FULL_HISTORY = 14  # days
FEWEST_REVERSALS = 3
RACING = 1.0  # percent of travel a sample: such a command crosses a stem's band unseen
APART = 3  # times the mean distance between two places in a band, is its width
DOUBT_SHARE = 0.3  # of the doubt, which is a bound, that is a usual error
LOW_FLOW = 0.25  # of the typical: a share of less means little
LEAST_LEFT = 0.05  # of a capacity; a meter cannot tell less from none
MOST_FLOW = 300.0  # percent more than expected; beyond that, the meter is at fault


class Quantity(NamedTuple):
    name: str
    unit: str
    limit: float  # at which the valve is out of specification
    worth_acting_on: float  # at the default rate of false alarms
    finest: float  # the least that a sound valve's figure wanders from day to day
    signed: bool = True  # it can be too low, as well as too high


QUANTITIES = {
    one.name: one
    for one in (
        Quantity("capacity", "% more flow", 15.0, 4.0, 0.5),
        Quantity("offset", "% of travel", 5.0, 1.5, 0.15),
        Quantity("friction", "% of travel", 3.0, 1.5, 0.1, signed=False),
        Quantity("leak", "% of the open valve's flow", 15.0, 5.0, 0.3, signed=False),
        Quantity("stroke-time", "s", math.inf, math.inf, 0.1, signed=False),  # as StrokeTime's
    )
}
MEAN_OF = {STEM: "offset", CAPACITY: "capacity", SEAT: "leak"}  # the residual that shows each part


@dataclass(frozen=True, slots=True)
class Measure:
    """How one valve's quantity is read, and what the history showed of it."""

    quantity: str
    relation: int  # its place among the valve's; for a capacity from witnesses alone, ABSENT
    wander: float = 0.0  # of a sound valve's daily figure
    healthy: float = 0.0  # what the baseline read
    worn: float = 0.0  # what a later fit has taken for normal, and the baseline would not


class Reading(NamedTuple):
    """One day's figure. A sound valve could read so much lower or higher, for want of history."""

    value: float = math.nan
    below: float = 0.0
    above: float = 0.0
    weight: float = 1.0  # of a whole day

    @property
    def beyond_doubt(self) -> float:
        return self.value - min(max(self.value, -self.below), self.above)


def measures_of(settings: Sequence[Setting]) -> list[Measure]:
    """List what a valve's own relations can show. The most direct one speaks for a quantity."""
    found: dict[str, int] = {}
    for place, setting in enumerate(settings):
        places = [test.place for test in setting.policy.tests]
        if name := MEAN_OF.get(kind_of(setting.relation).shows or ""):
            found.setdefault(name, place)
        if setting.policy.shows_stem or STICK_SLIP in places:
            found.setdefault("friction", place)
        if ARRIVAL in places:
            found.setdefault("stroke-time", place)
    return [Measure(name, found[name]) for name in QUANTITIES if name in found]


def per_unit(
    quantity: str, setting: Setting, sums: Sums | None = None, opening: float = 0.0
) -> float:
    """Give the quantity's change for one unit of its relation's residual, at the usual opening
    unless another is given."""
    layout, relation, trend = setting.layout, setting.relation, setting.relation.trend
    if quantity in ("capacity", "leak"):
        typical = abs(layout.tags[relation.target].typical) or 1.0
        typical = open_flow(layout.tags[relation.target]) if quantity == "leak" else typical
        size = sums.size / sums.samples if sums and quantity == "capacity" else typical
        return 100 / max(size, LOW_FLOW * typical)
    low, high = layout.tags[trend.driver].stroke_ends
    head = sum(trend.head_range) / 2 if trend.head.inlet != ABSENT else 1.0
    slope = slope_at(trend, opening or layout.tags[trend.driver].typical) * head
    return 100 / (high - low) / (abs(slope) or math.inf)


def read(
    quantity: str, setting: Setting, sums: Sums, fewest_hours: float = FEWEST_HOURS
) -> Reading:
    """Read any quantity that a block of its relation's residual holds."""
    if not sums.samples:
        return Reading()
    unit, hours = per_unit(quantity, setting, sums), sums.samples * setting.layout.period / HOUR
    if quantity == "friction":
        return _friction(setting, sums, unit, FEWEST_REVERSALS if fewest_hours else 1)
    if quantity == "capacity":  # time with little flow says little
        flow = max(sums.size, sums.size + sums.residual) / sums.samples
        hours *= min(flow / (2 * LOW_FLOW * abs(setting.relation.typical or 1)), 1.0)
    if hours < fewest_hours * (quantity != "leak"):
        return Reading()
    error = sums.residual
    if quantity == "offset":  # the cap on spikes has also cut off what a racing command left
        error += min(max(sums.measured - sums.expected - error, -sums.transient), sums.transient)
    value, below, above = (unit * one / sums.samples for one in (error, sums.below, sums.above))
    return Reading(min(max(value, -100.0), MOST_FLOW), below, above, min(hours / FULL_HOURS, 1.0))


def _friction(setting: Setting, sums: Sums, unit: float, fewest: int) -> Reading:
    """A stem that sticks and slips between samples is found anywhere in its band, and two such
    places lie a third of the band apart. The reversals that are then seen tell nothing."""
    rough = sums.rough / sums.samples
    band = APART * unit * math.sqrt(max(rough**2 - setting.bounds.usual_roughness**2, 0.0))
    lost = unit * sums.lost / sums.reversals if sums.reversals >= fewest else math.nan
    if (
        band < max(QUANTITIES["friction"].limit / 3, lost)
        and unit * sums.pace < RACING * sums.samples
    ):
        return Reading(lost, band / DOUBT_SHARE)  # it may have slipped by a band unseen
    sticks = sums.ignored > STICKY * sums.pace and kind_of(setting.relation).shows == STEM
    # Neighbouring samples are partly alike, and so show less of the band than the whole day does.
    spread = blocks.variance(np.array(sums), blocks.RESIDUAL, blocks.SQUARES)
    whole = min(max(unit * math.sqrt(12 * max(spread, 0.0)), band), 2 * band)
    return Reading(whole, whole, whole / 2) if sticks else Reading()


def limit_of(quantity: str, setting: Setting | None) -> float:
    if quantity == "stroke-time" and setting:
        return setting.policy.tests[-1].floor
    return QUANTITIES[quantity].limit


def as_log(percent: float) -> float:
    """Put a change of capacity on the scale on which halving is as large as doubling."""
    return 100 * math.log(max(1 + percent / 100, LEAST_LEFT)) if percent == percent else math.nan


def wander_of(days: Array) -> float:
    """Give the spread of some days' changes about zero, or NaN. A few show less than a year."""
    known = days[np.isfinite(days)]
    if len(known) < 2:
        return math.nan
    return (
        1.25 * float(np.mean(np.abs(known))) * (1 + max(math.log10(FULL_HISTORY / len(known)), 0.0))
    )
