"""Follows a stem from rest to rest: the travel that it loses at a reversal, and how much of that
it makes up at once. Lost thrust or a wrong reading shifts it one way, and loses nothing there."""

from pipeline.compiled import Array, Struct, inlined
from pipeline.method.blocks import LOST, REVERSALS

MOVED = 3  # samples in a row that tell a move from a spike
ALIKE = 1.5  # times, by which noise makes one reversal differ from the next
STICKY = 0.2  # of the command's travel: by chance, a sound stem stands still for far less
REMEMBERED = 4  # reversals
TREMOR = 3.5  # mean steps of the noise, which is four of its standard deviations
SHAKEN = 16  # samples, and no time, since it is samples that spike
SPIKES = 0.15  # of those, at most; a stem that is off its place more often cycles between samples
# In percent of travel.
FRICTION = 0.5  # a sound stem follows any larger move
SEIZED = 8.0  # one that ignores this much is past sticking


class Stem(Struct):
    rest: float  # where it has stood since it last moved
    least: float  # what the command has called for since
    most: float
    expected: float  # when it was last seen there, and the step that led to that
    pace: float
    error: float
    away: int  # samples in a row above that place, or below it if negative
    shaken: float  # the share of its last samples that were off that place
    first_error: float  # at the first of those
    first_expected: float
    way: int  # of its last move
    led: float  # how far that took it away from its command
    reversals: int  # since all was last quiet
    last_lost: float
    lost: float  # at the last few of them
    jumped: float


def tremor_of(noise_step: float, resolution: float) -> float:
    """Give the largest change that may be noise, or one flicker of a coarse transmitter."""
    return max(TREMOR * noise_step, 1.5 * resolution)


@inlined
def follow(stem: Stem, block: Array, measured: float, expected: float, tremor: float) -> None:
    """A change of up to `tremor` is noise.

    >>> stem, block = Stem.zeros(1)[0], [0.0] * (LOST + 1)
    >>> commands = [*range(10), *range(9, -1, -1)]
    >>> for position, command in zip([*range(10), *[9] * 6, 8, 7, 6, 5], commands):
    ...     follow(stem, block, position, command, 0.5)
    >>> float(stem.last_lost), float(stem.jumped)
    (4.3, 0.0)
    """
    move, error = measured - stem.rest, measured - expected
    way = 1 if move > tremor else -1 if move < -tremor else 0
    stem.away = stem.away + way if way * stem.away > 0 else way
    stem.shaken += (abs(way) - stem.shaken) / SHAKEN
    if abs(stem.away) == 1:
        stem.first_error, stem.first_expected = error, expected
    if abs(stem.away) == MOVED:
        caught_up = max(way * (stem.first_error - stem.error), 0.0)
        stem.led = max(min(way * error, caught_up), 0.0)
        if way == -stem.way:
            ignored = stem.expected - stem.least if way > 0 else stem.most - stem.expected
            # One step may only be late, and noise hides the start of a gentle move.
            late = stem.pace**2 / max(ignored, 1e-300)
            _reverse(stem, block, max(ignored - late - max(tremor - caught_up, 0), 0.0), caught_up)
        stem.least = min(expected, stem.first_expected)
        stem.most = max(expected, stem.first_expected)
        stem.rest, stem.way, stem.away, stem.shaken = measured, way, 0, 0.0
    if not stem.away:
        stem.error, stem.pace, stem.expected = error, abs(expected - stem.expected), expected
        stem.least, stem.most = min(stem.least, expected), max(stem.most, expected)


@inlined
def is_seized(stem: Stem, percent: float) -> bool:
    """Say whether it has ignored far more than its friction, with so many `percent` in a unit."""
    ignored = percent * (stem.most - stem.least)
    least = max(SEIZED, 3 * percent * stem.lost, 2 * percent * stem.led)
    return bool(ignored > least and stem.shaken < SPIKES)


@inlined
def _reverse(stem: Stem, block: Array, lost: float, jumped: float) -> None:
    """Only what is lost both ways is friction: a drift loses travel one way."""
    both = min((lost + stem.last_lost) / 2, ALIKE * lost, ALIKE * stem.last_lost)
    stem.last_lost = lost
    block[REVERSALS] += 1
    block[LOST] += both
    gain = 1 / min(max(stem.reversals, 1), REMEMBERED)
    stem.lost += gain * (both - stem.lost)
    stem.jumped += gain * (jumped - stem.jumped)
    stem.reversals += 1
