"""The settings of a simulation."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sim.errors import ScenarioError
from sim.faults import Fault
from sim.instruments import ROLES
from sim.kinds import KINDS, USUAL_LOOPS
from sim.operations import OPERATIONS
from sim.upsets import UPSETS

NUISANCES = (
    *("setpoints", "rates", "daily", "wander", "shutdowns"),
    *("manual", "gaps", "spikes", "saturation", "compression"),
)
MOST_VALVES = 20_000


@dataclass(frozen=True)
class Scenario:
    """Equal scenarios give equal readings."""

    valves: int = 8
    start: datetime = datetime(2025, 1, 1, tzinfo=UTC)
    length: timedelta = timedelta(days=14)
    period: timedelta = timedelta(seconds=10)
    seed: int = 0
    faults: tuple[Fault, ...] = ()
    random_faults: float = 0.0  # share of the fleet
    random_growth: timedelta = timedelta(0)
    nuisances: frozenset[str] = frozenset(NUISANCES)
    rates: tuple[tuple[datetime, float], ...] = ()  # from when, and percent of normal
    all_tags: bool = False
    four_tags: bool = False
    dropped: frozenset[str] = frozenset()
    loops: tuple[str, ...] = USUAL_LOOPS  # kinds, taken in turn
    upsets: frozenset[str] = frozenset()
    operations: frozenset[str] = frozenset()
    plantwide: bool = False  # loops share more, and tags that belong to no loop show it

    def __post_init__(self) -> None:
        _check_names(self.nuisances, NUISANCES, "nuisance")
        _check_names(self.dropped, ROLES, "role")
        _check_names(self.upsets, UPSETS, "upset")
        _check_names(self.operations, OPERATIONS, "operation")
        _check_names(frozenset(self.loops or [""]), KINDS, "kind of loop")
        if self.all_tags and self.four_tags:
            raise ScenarioError("Give every valve all tags or four tags, not both")
        if not 1 <= self.valves <= MOST_VALVES:
            raise ScenarioError(f"A fleet has 1 to {MOST_VALVES} valves, not {self.valves}")
        if not 0.1 <= self.period.total_seconds() <= 3600:
            raise ScenarioError("The period must be between 0.1 s and 1 h")
        if self.length <= timedelta(0):
            raise ScenarioError("The run must last longer than zero")
        if self.seed < 0:
            raise ScenarioError("The seed must not be negative")
        if not 0 <= self.random_faults <= 1:
            raise ScenarioError("The share of valves with random faults must be from 0 to 1")
        if not all(10 <= rate <= 200 for _, rate in self.rates):
            raise ScenarioError("A production rate is 10 to 200 percent of normal")

    @property
    def end(self) -> datetime:
        return self.start + self.length

    @property
    def switches(self) -> dict[str, bool]:
        """Whether each thing that the schedule can bring is on."""
        chosen = self.nuisances | self.upsets | self.operations
        named = {name: name in chosen for name in NUISANCES + UPSETS + OPERATIONS}
        return named | {"plantwide": self.plantwide}


def parse_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """Read names from a list, or separated by commas."""
    text = names if isinstance(names, str) else ",".join(names)
    return tuple(text.lower().replace(",", " ").split())


def parse_choice(
    chosen: str | Iterable[str],
    known: Collection[str],
    kind: str,
    without: str | Iterable[str] = (),
) -> frozenset[str]:
    """Those of `known` that are `chosen` (names, `all` or `none`), less those in `without`."""
    names, left_out = frozenset(parse_names(chosen)), frozenset(parse_names(without))
    _check_names(names - {"all", "none"} | left_out, known, kind)
    return (frozenset(known) if "all" in names else names - {"none"}) - left_out


def _check_names(names: frozenset[str], known: Collection[str], kind: str) -> None:
    if unknown := names.difference(known):
        raise ScenarioError(f"No {kind} {min(unknown)!r}. Choose from {', '.join(known)}")
