"""Follows a stem from rest to rest: how late it starts, and how much of that it makes up at once.

Friction and play make it late both ways, where lost thrust or a wrong reading shifts it one way.
"""

from pipeline.compiled import Array, Struct, inlined
from pipeline.method.blocks import CAUGHT_UP, FALLING, FALLS, RISES, RISING, Sums

MOVED = 3  # samples in a row that tell a move from a spike


class Stem(Struct):
    rest: float  # where it has stood since it last moved
    least: float  # what the command has called for since
    most: float
    error: float  # its residual when it was last seen there
    away: int  # samples in a row above that place, or below it if negative
    first_error: float  # at the first of those
    led: float  # how far its last move took it away from its command


@inlined
def follow(
    stem: Stem, block: Array, measured: float, expected: float, tremor: float, steady: bool
) -> None:
    """A change of up to `tremor` is noise. Only a `steady` command shows friction, and not the
    actuator's speed."""
    move, error = measured - stem.rest, measured - expected
    way = 1 if move > tremor else -1 if move < -tremor else 0
    stem.away = stem.away + way if way * stem.away > 0 else way
    if abs(stem.away) == 1:
        stem.first_error = error
    if abs(stem.away) == MOVED:
        caught_up = way * (stem.first_error - stem.error)
        stem.led = max(min(way * error, caught_up), 0.0) if steady else 0.0
        if steady:
            block[RISES if way > 0 else FALLS] += 1
            block[RISING if way > 0 else FALLING] += stem.error
            block[CAUGHT_UP] += caught_up
        stem.rest, stem.least, stem.most, stem.away = measured, expected, expected, 0
    if not stem.away:
        stem.error = error
        stem.least, stem.most = min(stem.least, expected), max(stem.most, expected)


def friction(sums: Sums) -> tuple[float, float]:
    """Give the travel that is lost at a reversal, and the part of it that ends in a jump."""
    jump = sums.caught_up / (sums.rises + sums.falls)
    late = sums.falling / sums.falls - sums.rising / sums.rises
    return max(late - jump, late / 2, 0.0), jump
