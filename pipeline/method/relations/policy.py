"""What a relation asks of the detector: which statistics count, from what size, against whom."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.clock import HOUR
from pipeline.method.signals.in_use import IN_USE
from pipeline.method.signals.layout import ABSENT, Layout, Tag

STATISTICS = (
    *("jump", "fast mean", "medium mean", "slow mean"),  # of an offset
    *("roughness", "fast spread", "slow spread"),  # of a swing
    *("stall", "sweep", "cycle", "stick-slip", "stroke"),  # of the command, and what comes of it
)
JUMP, FAST_MEAN, MEDIUM_MEAN, SLOW_MEAN, ROUGHNESS, FAST_SPREAD, SLOW_SPREAD = range(7)
STALL, SWEEP, CYCLE, STICK_SLIP, STROKE = range(7, len(STATISTICS))
LASTING = len(STATISTICS)  # the offset that is left once the valve's neighbours have been heard
OFFSETS, SWINGS = range(ROUGHNESS), range(ROUGHNESS, STALL)

AT_ONCE, NEVER = 0, 2**62
RINGING = 3 * HOUR  # an upset sets a loop swinging, but has died away by then; friction has not


class Rule(NamedTuple):
    """How one statistic is used."""

    floor: float  # nothing smaller means anything, at any rate of false alarms
    slight: float = 0.0  # nobody would act on less, at the default rate
    patience: int = AT_ONCE  # for which it must stay past its bound before the valve is blamed
    learned: bool = True  # it is used only with a bound from the history, if that is higher
    alone: bool = False  # the floor will do where the history is too short for that


@dataclass(frozen=True, slots=True)
class Residuals:
    """How a relation's residual behaved in the history."""

    centre: float = 0.0
    width: float = 0.0
    usual_spread: float = 0.0
    usual_roughness: float = 0.0
    wander: float = 0.0  # of its mean over half a day, as a share of the expected value


@dataclass(frozen=True, slots=True)
class Policy:
    rules: dict[int, Rule]  # by statistic
    sign: float = 0.0  # if only a residual of this sign counts
    gross: float = float("inf")  # a jump up that is past this blames the valve, whatever the rules
    witnessed: bool = False  # a lasting offset blames it, unless its neighbours share that
    works_through: int = IN_USE  # the strongest reason to be `off` that does not silence it
    vital: bool = True  # the valve is not judged while this is not
    must_move: bool = False  # only a target that has moved since the fault can be well again
    working: tuple[float, float] = (-1e300, 1e300)  # the openings at which it can prove so
    two_sided: bool = True  # a swing must go both ways
    settling: int = 0  # the longest that it takes to recover from a stop
    command: int = ABSENT  # the slot that the statistics of the command watch
    stops: tuple[float, float] = (-1e300, 1e300)  # past these, that command has lost control


def resolution_of(tag: Tag) -> float:
    return max(tag.resolution, 1e-3 * (tag.most - tag.least), 1e-9)


def offset_rules(tag: Tag, slight: float = 0.0, patience: int = AT_ONCE) -> dict[int, Rule]:
    """A jump rests on four samples, so it needs more than a mean does."""
    resolution = resolution_of(tag)
    rules = dict.fromkeys(OFFSETS, Rule(0.5 * resolution, slight, patience))
    return rules | {JUMP: Rule(1.5 * resolution, 1.5 * slight, patience)}


def swing_rules(
    layout: Layout, tag: Tag, seen: Residuals, least: float = 0.0, patience: int = AT_ONCE
) -> dict[int, Rule]:
    """Noise changes with the load. With no `least` swing, all of it is taken to be the plant's."""
    smoothed = any(one.compressed for one in layout.tags)
    floor = max(0.5 * resolution_of(tag), least)
    spread = max(floor, seen.usual_spread * (0.5 if least and not smoothed else 1.1))
    rules = dict.fromkeys((FAST_SPREAD, SLOW_SPREAD), Rule(spread, patience=patience))
    if smoothed:
        return rules  # the history has lost the roughness that a live feed will show
    rough = max(floor, seen.usual_roughness * (1.4 if least else 3.0), 1.5 * seen.usual_spread)
    return rules | {ROUGHNESS: Rule(rough, patience=patience)}
