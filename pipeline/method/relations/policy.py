"""What a relation asks of the judge: which tests count, from what size, against whom."""

from dataclasses import dataclass

from pipeline.method.blocks import DURATIONS
from pipeline.method.signals.in_use import IN_USE
from pipeline.method.signals.layout import ABSENT, Layout, Tag
from pipeline.method.tests.base import AT_ONCE, Test
from pipeline.method.tests.residual import Jump, Offset, Roughness, Swing


@dataclass(frozen=True, slots=True)
class Residuals:
    """How a relation's residual behaved in the history."""

    centre: float = 0.0
    width: float = 0.0
    usual_swing: float = 0.0
    usual_roughness: float = 0.0
    wander: float = 0.0  # of a flow's daily mean, as a share of the expected flow


@dataclass(frozen=True, slots=True)
class Policy:
    tests: tuple[Test, ...]
    sign: float = 0.0  # if only a residual of this sign counts
    gross: float = float("inf")  # a jump up that is past this blames the valve, whatever the test
    indirect: bool = False  # the header moves it too, so only the day's record blames the valve
    works_through: int = IN_USE  # the strongest reason to be `off` that does not silence it
    essential: bool = True  # the valve is not judged while this is not
    ridden_out: float = 0.0  # an upset up to this is no news while the loop holds its setpoint
    shows_stem: bool = False  # its target moves when the stem does
    working: tuple[float, float] = (-1e300, 1e300)  # the openings at which it can prove sound
    settling: int = 0  # the longest that it takes to recover from a stop
    command: int = ABSENT  # the slot that the tests of the command watch
    stops: tuple[float, float] = (-1e300, 1e300)  # in percent: past these, it has lost control


def resolution_of(tag: Tag) -> float:
    return max(tag.resolution, 1e-3 * (tag.most - tag.least), 1e-9)


def offset_tests(
    layout: Layout, tag: Tag, least: float = 0.0, patience: int = AT_ONCE, alone: bool = False
) -> tuple[Test, ...]:
    """A jump rests on four samples, so it needs more than a mean does."""
    step, history = resolution_of(tag), not alone
    # A reading that is held until it has changed by a step can be that far off for hours.
    mean_floor = step * (1.0 if tag.hold else 0.5)
    means = (
        Offset(
            mean_floor,
            worth_acting_on=least,
            patience=patience,
            needs_history=history,
            duration=one,
        )
        for one in DURATIONS
        if one >= Offset.fewest * layout.period
    )
    return Jump(
        1.5 * step, worth_acting_on=1.5 * least, patience=patience, needs_history=history
    ), *means


def swing_tests(
    layout: Layout, tag: Tag, seen: Residuals, least: float = 0.0, patience: int = AT_ONCE
) -> tuple[Test, ...]:
    """Noise changes with the load. With no `least` swing, all of it is taken to be the plant's."""
    smoothed = any(one.compressed for one in layout.tags)
    floor, usual = max(0.5 * resolution_of(tag), least), seen.usual_swing
    swing = max(floor, usual * (0.5 if least and not smoothed else 1.1))
    rough = max(floor, seen.usual_roughness * (1.4 if least else 3.0), 1.2 * usual)
    durations = [one for one in DURATIONS if one >= Swing.fewest * layout.period]
    tests: list[Test] = [Swing(swing, patience=patience, duration=one) for one in durations]
    if not smoothed:  # or the history has lost the roughness that a live feed will show
        tests += (Roughness(rough, patience=patience, duration=one) for one in durations)
    return tuple(tests)
