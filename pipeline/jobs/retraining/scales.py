"""The sizes, in time and in a signal's units, by which retraining measures a valve."""

from dataclasses import replace
from typing import NamedTuple

from pipeline.clock import HOUR
from pipeline.engine.model import ValveModel
from pipeline.method.tests import rate
from pipeline.method.tests.base import JUMP, ROUGHNESS

UNFAMILIAR = 3.0  # jump bounds of doubt, on both sides together, that make a range worth learning


class Limits(NamedTuple):
    """A relation's bounds on a jump, on an offset that lasts, and on a spread that does."""

    jump: float
    lasting: float
    spread: float


def limits_of(model: ValveModel) -> list[Limits]:
    """Give the bounds at the default rate: the user's rate must not decide what is learned."""
    return [
        Limits(watched.limits[JUMP], watched.least_offset, watched.limits[ROUGHNESS - 1])
        for watched in replace(model, false_alarms=rate.DEFAULT).watched()
    ]


def block_of(model: ValveModel) -> int:
    """The time that counts as one observation: an hour, or less after a short history."""
    return max(min(model.span // 200, HOUR), 5 * model.layout.period)
