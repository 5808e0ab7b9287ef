"""A valve's tags and sample period, as learned from its history."""

from dataclasses import dataclass

import numpy as np

from pipeline.clock import FOREVER
from pipeline.compiled import Array
from pipeline.roles import REPEATABLE, SWITCHES, WITNESS, TagUse

ABSENT = -(2**20)  # the slot of a role that a valve lacks; as an index, it raises
STEPPED = ("mode", "running", "setpoint", WITNESS, *SWITCHES)  # they hold until changed
OPENINGS = ("command", "position")
# Of travel. A stem is on its stop, or a loop is near one: output limits are commonly 5 and 95%.
AT_STOP, NEAR_STOP = 0.01, 0.055
ASIDE = 0.2  # no stem that follows is so far from a stop at which its command rests


@dataclass(frozen=True, slots=True)
class Tag:
    role: str
    name: str
    unit: str | None
    hold: bool  # keep the last reading until the next, rather than interpolate
    max_gap: int  # readings further apart than this leave a gap
    interval: int  # the shortest usual time between readings
    compressed: bool = False
    low: float | None = None  # the instrument's range
    high: float | None = None
    saturates: float | None = None  # a top value at which the history piled up
    least: float = 0.0  # the range seen while running, spikes aside
    most: float = 0.0
    typical: float = 0.0
    resolution: float = 0.0
    noise: float = 0.0  # a usual step between two samples
    longest_flat: int = 0  # samples for which it may stand still; 0 if it may do so for ever
    longest_line: int = 0  # steps that it may take along one straight line; 0 if any number
    travel: tuple[float, float] = (0.0, 100.0)  # the two ends of a command's or position's scale
    scaled: bool = True  # False if those are not known, and only lie beyond all that was seen
    polled: bool = False  # it is repeated between readings that are `interval` apart
    stroke: tuple[float, float] | None = None  # the part of a shared command that moves this valve
    aliases: tuple[str, ...] = ()  # of a witness whose own valve was renamed

    @property
    def label(self) -> str:
        """The role, or the tag's name where the role says too little."""
        return self.name if self.role in REPEATABLE else self.role

    @property
    def stroke_ends(self) -> tuple[float, float]:
        """The part of that scale over which this valve moves."""
        return self.stroke or self.travel

    @property
    def span(self) -> float:
        """The travel of a command or position."""
        return self.travel[1] - self.travel[0]

    @property
    def size(self) -> float:
        """What a change in this tag is small or large against."""
        return self.span if self.role in OPENINGS else max(abs(self.least), abs(self.most))


@dataclass(frozen=True, slots=True)
class Working:
    """Which way the valve works, and how its history stopped."""

    opens: int = 0  # +1 if a higher command, or else position, passes more; 0 if nothing shows it
    follows: int = 1  # -1 if the position falls as the command rises
    on_off: bool = False  # it rests only at the two ends of its travel
    rests_shut: bool = False  # the history has spells on the seat
    longest_stop: int = 0  # for which the history had it wide open with no flow


@dataclass(frozen=True, slots=True)
class Layout:
    valve: str
    period: int
    tags: tuple[Tag, ...]
    auto: tuple[float, ...] = ()  # the mode values that mean automatic
    manual: tuple[float, ...] = ()  # those that do not; if none is given, all others
    in_rows: bool = False  # its compared tags are read together, once a period
    action: Working = Working()
    group: str | None = None  # of the valves that share its supply or unit
    phase: str | None = None  # liquid, gas or steam, if the user has said
    outer: bool = False  # its command is another loop's setpoint, and moves no valve of its own
    lull: int = FOREVER  # the longest that compression can keep all of its tags quiet at once
    former_names: tuple[str, ...] = ()  # of the valve

    def uses(self) -> list[TagUse]:
        """Say by which names its readings come."""
        return [
            TagUse(self.valve, t.role, t.name, former_names=self.former_names, aliases=t.aliases)
            for t in self.tags
        ]

    @property
    def own_tags(self) -> int:
        """How many tags are the valve's own. Its witnesses follow them."""
        return sum(tag.role != WITNESS for tag in self.tags)

    def slot(self, *roles: str) -> int:
        """Return the place among the tags of the first of these roles that the valve has."""
        for role in roles:
            for slot, tag in enumerate(self.tags):
                if tag.role == role:
                    return slot
        return ABSENT

    def slots(self, *roles: str) -> list[int]:
        return [slot for slot, tag in enumerate(self.tags) if tag.role in roles]

    def is_automatic(self, modes: Array) -> Array:
        """Mark the mode values in which a controller drives the valve. A missing one does."""
        manual = np.isin(modes, self.manual) if self.manual else ~np.isin(modes, self.auto)
        automatic: Array = ~manual | ~np.isfinite(modes)
        return automatic

    def ends(self, slot: int) -> tuple[float, float]:
        """Return the values of a command or position at which the valve is shut and wide open."""
        tag, way = self.tags[slot], self.action.opens or 1
        if tag.role == "position" and self.slot("command") != ABSENT:
            way *= self.action.follows
        low, high = tag.stroke_ends
        return (low, high) if way > 0 else (high, low)

    @property
    def max_gap(self) -> int:
        """The longest that a sample may wait for one tag's next reading."""
        gaps = (tag.max_gap for tag in self.tags if tag.role not in STEPPED)
        return max([2 * self.period, *gaps])

    @property
    def silence(self) -> int:
        """The time without any reading that is an outage, and is not filled in."""
        return min(self.max_gap, self.lull)
