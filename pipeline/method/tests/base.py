"""What every test has, and the place of each one's statistic among a relation's."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from pipeline.clock import FOREVER, HOUR, spoken
from pipeline.method.blocks import DURATIONS, LEVELS

AT_ONCE, NEVER = 0, FOREVER
RINGING = 3 * HOUR  # an upset sets a loop swinging, but has died away by then; friction has not

# A test on blocks has a place for each duration.
JUMP, OFFSET = 0, 1
SWING, ROUGHNESS = OFFSET + LEVELS, OFFSET + 2 * LEVELS
STALL, NO_ANSWER, CYCLE, STICK_SLIP, STROKE, ARRIVAL, COUNT = range(
    ROUGHNESS + LEVELS, ROUGHNESS + LEVELS + 7
)
WEAR = COUNT  # is tested on the day's record
OFFSETS, SWINGS = range(SWING), range(SWING, STALL)
NAMES = (  # models store them
    "jump",
    *(
        f"{name} over {spoken(one)}"
        for name in ("offset", "swing", "roughness")
        for one in DURATIONS
    ),
    *("stall", "no answer", "cycle", "stick-slip", "stroke", "arrival"),
)


@dataclass(frozen=True)
class Test:
    """Its statistic raises an alarm above a bound: the highest of its floors and the history's."""

    __test__ = False  # and pytest is not to collect it
    first: ClassVar[int]
    learned: ClassVar[bool] = True

    floor: float  # nothing smaller means anything, at any rate of false alarms
    _: KW_ONLY
    worth_acting_on: float = 0.0  # a further floor at the default rate, which moves with the rate
    patience: int = AT_ONCE  # for which it must stay past its bound before the valve is blamed
    needs_history: bool = True  # it is not used unless the history could give it a bound

    @property
    def place(self) -> int:
        return self.first


@dataclass(frozen=True, kw_only=True)
class BlockTest(Test):
    fewest: ClassVar[int]  # samples in a block, for it to mean anything

    duration: int

    @property
    def place(self) -> int:
        return self.first + DURATIONS.index(self.duration)
