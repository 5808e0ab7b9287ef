"""Finds the source of a cycle that several loops share."""

from pipeline.compiled import Array
from pipeline.method.judge.valve import Judge

SAME_CYCLE = 1.2  # the ratio between two estimates of one period
FEWEST_TURNS = 4  # two cycles


def source_of_cycle(judge: Judge, cohort: Array, valve: int) -> int | None:
    """Of the valves that cycle with this one, give the one that sticks, or else swings most."""
    cycles = judge.commands["cycle"]
    legs, own = cycles["usual_leg"][cohort], cycles["usual_leg"][valve]
    alike = (legs < SAME_CYCLE * own) & (own < SAME_CYCLE * legs)
    together: list[int] = cohort[alike & (cycles["turns"][cohort] >= FEWEST_TURNS)].tolist()
    if len(together) < 2:
        return None
    return max(together, key=lambda other: (cycles["sticks"][other], cycles["swing"][other]))
