"""What every kind of relation must say of itself."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pipeline.compiled import Array
from pipeline.method.models.design import Design
from pipeline.method.models.relation import Caution, Relation, Trend
from pipeline.method.relations.policy import Policy, Residuals
from pipeline.method.signals.layout import ABSENT, AT_STOP, Layout, Tag
from pipeline.method.tests.base import SWINGS

STEM, CAPACITY, SEAT, SUPPLY = "stem", "capacity", "seat", "supply"  # what a relation can show
FEWEST_ROWS = 100
SEATING = 2 * AT_STOP  # of the travel: so near a stop, nothing says just where a sound stem is
PLANT_CHECK = "Look at the trend around the onset, and ask operations what changed then"


@dataclass(frozen=True)
class Plan:
    target: int
    driver: int = ABSENT
    context: tuple[int, ...] = ()  # inputs that must earn their place


class Breach(NamedTuple):
    """A statistic past its bound."""

    statistic: int
    residual: float
    extent: float  # of a statistic of the command, in that statistic's own terms
    blamed: bool


class Cause(NamedTuple):
    name: str
    size: str = ""
    share: float = math.nan  # of that cause's limit, if the breach measures it
    rivals: tuple[str, ...] = ()  # other causes that would break it in the same way


class Yardstick(NamedTuple):
    """The plant's own measure of an offset."""

    percent: float  # in the target's units
    words: str  # with a place for a number of percent
    limit: float  # percent; a valve that could hide this much is weakly watched


class Kind(ABC):
    name: ClassVar[str]  # models store it
    shows: ClassVar[str | None] = None
    has_curve: ClassVar[bool] = False  # its target is worth drawing against the opening
    families: ClassVar[tuple[str, ...]] = ("ridge", "gp")
    extrapolates: ClassVar[bool] = False  # its inputs' slopes hold past the range that was seen
    against: ClassVar[str] = "its expected value"
    plant_check: ClassVar[str] = PLANT_CHECK  # for a process alarm

    @abstractmethod
    def plans(self, layout: Layout) -> list[Plan]:
        """Say when it applies: list the relations of this kind that these tags allow."""

    @abstractmethod
    def design(self, layout: Layout, values: Array, plan: Plan, rows: Array) -> Design | None:
        """Choose its form from these rows of the history, or return None if they show none."""

    @abstractmethod
    def policy(self, layout: Layout, relation: Relation, seen: Residuals) -> Policy:
        """Say how the detector is to treat it."""

    def trend(self, design: Design, rows: Array) -> Trend:
        """Fit the form's numbers to some rows."""
        return design.level(rows)

    def cautions(
        self, design: Design, trend: Trend, used: tuple[int, ...], rows: Array
    ) -> tuple[Caution, ...]:
        return design.cautions(trend, used, rows)

    def follow(self, layout: Layout, relation: Relation, residual: Array) -> float:
        """Return the samples over which to follow a target that has no level of its own, or 0."""
        return 0.0

    def is_complete(self, relation: Relation) -> bool:
        """Say whether a stored relation has learned all that this kind can use."""
        return True

    def yardstick(self, layout: Layout, relation: Relation) -> Yardstick | None:
        return None

    def notices(self, policy: Policy) -> str | None:
        """Say what it would notice, where no yardstick measures that."""
        return None

    def message(self, layout: Layout, relation: Relation, breach: Breach) -> str:
        tag = layout.tags[relation.target]
        if breach.statistic in SWINGS:
            return f"{title(tag)} swings about its expected value more than it did when healthy"
        side = "above" if breach.residual > 0 else "below"
        return f"{title(tag)} is {self.amount(tag, breach.residual)} {side} {self.against}"

    def amount(self, tag: Tag, residual: float) -> str:
        number = f"{abs(residual):.0f}" if abs(residual) >= 100 else f"{abs(residual):.3g}"
        return f"{number} {tag.unit or ''}".strip()

    def cause(self, layout: Layout, relation: Relation, breach: Breach) -> Cause | None:
        """Name the cause, where the breach itself says it and needs no diagnosis."""
        return None

    def evident_causes(self, layout: Layout) -> tuple[str, ...]:
        """List the faults of the valve that `cause` can tell with these tags."""
        return ()


def title(tag: Tag) -> str:
    if tag.label != tag.role:
        return tag.name
    return "PV" if tag.role == "pv" else tag.role.replace("_", " ").capitalize()


def driven_by(layout: Layout, slot: int) -> Trend:
    """Start the trend of something that a command or a position moves."""
    low, high = layout.tags[slot].stroke_ends
    return Trend(0.0, slot, travel=(low, high), stop=SEATING * (high - low))


def readable(tag: Tag, lowest: float = -1e300) -> tuple[float, float]:
    """Return what a tag's instrument can read."""
    highest = tag.high if tag.saturates is None else tag.saturates
    return lowest if tag.low is None else tag.low, 1e300 if highest is None else highest


def context_of(layout: Layout) -> tuple[int, ...]:
    pressures = layout.slots("inlet_pressure", "outlet_pressure")
    return tuple(layout.slots("context", "temperature") + pressures)
