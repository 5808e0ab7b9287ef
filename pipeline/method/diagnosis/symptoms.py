"""The symptoms that diagnosis follows, and how each behaves on a healthy valve."""

from dataclasses import dataclass

# Each is a mean over some samples. The stem's are in percent of travel, towards a higher command.
OFFSET = 0  # of the stem from where the command should put it
EXCESS = 1  # of the flow over what the opening should pass, in percent
INLET, OUTLET = 2, 3  # each pressure, less what the pipework gives at the measured flow
SPREAD = 4  # of the offset about its recent mean
LAG = 5  # how far the stem is behind its command when it starts to move, up or down
JUMP = 6  # how much of that it makes up at once
SYMPTOMS = 7
PLAY = SYMPTOMS  # between the stem and the plug; it is measured apart, and has no series

QUICK = 24  # samples for which the quick part of a healthy scatter lasts


@dataclass(frozen=True, slots=True)
class Scatter:
    """A symptom's healthy mean, and the variances of its three parts."""

    mean: float = 0.0
    white: float = 1.0  # new in each sample
    quick: float = 0.0
    slow: float = 1.0  # lasting for hours


@dataclass(frozen=True, slots=True)
class Line:
    """A pressure against the flow: level + loss × (flow / typical flow)²."""

    level: float = 0.0
    loss: float = 0.0


@dataclass(frozen=True, slots=True)
class HealthySymptoms:
    scatters: tuple[Scatter | None, ...] = (None,) * SYMPTOMS  # None where the tags do not show it
    inlet: Line = Line()
    outlet: Line = Line()
    tremor: float = 0.0  # a change in the stem's reading up to this size is not a move
