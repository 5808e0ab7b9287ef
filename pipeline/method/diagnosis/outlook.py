"""How large a fault is, and when it will reach its limit if it goes on growing as it has."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pipeline.clock import HOUR, YEAR
from pipeline.method.diagnosis import play
from pipeline.method.diagnosis.case import Case, Suspect
from pipeline.method.diagnosis.ramps import posterior, quantiles
from pipeline.method.diagnosis.symptoms import EXCESS, INLET, LAG, OFFSET, OUTLET, PLAY

LIMITS = {  # percent: of travel for the stem, else of the flow or the pressure
    **dict.fromkeys(("stuck", "stiction", "deadband"), 3.0),
    **dict.fromkeys(("actuator", "position-sensor"), 5.0),
    **dict.fromkeys(("leak", "erosion", "clogging", "supply"), 15.0),
    **dict.fromkeys(("flow-sensor", "pressure-sensor"), 10.0),
}
OF_TRAVEL = (OFFSET, LAG, PLAY)  # the symptoms that are sized in travel
OF_THE_STEM = ("stuck", "stiction", "deadband", "actuator", "position-sensor")
# The share by which a measured size may be wrong, however long it has been measured.
BIAS = {OFFSET: 0.04, EXCESS: 0.08, INLET: 0.07, OUTLET: 0.07, LAG: 0.3}
SHORTEST_TREND = 6.0  # hours
SURE = 0.8  # the probability that a fault is still growing, past which it is projected
INTERVAL = (0.05, 0.5, 0.95)
HORIZON = 2 * YEAR / HOUR
_DEVIATES = np.array([NormalDist().inv_cdf((n + 0.5) / 41) for n in range(41)])


class Outlook(NamedTuple):
    size: float = math.nan  # signed, in the limit's units
    limit: float = math.nan
    dates: tuple[int, ...] = ()  # earliest, likeliest and latest; none without a trend
    of_travel: bool = False

    @property
    def share(self) -> float:
        return abs(self.size) / self.limit


def outlook_for(case: Case, suspect: Suspect) -> Outlook:
    of_travel = suspect.symptom in OF_TRAVEL
    # An offset of the stem that only the flow shows is sized as what it does to the flow.
    limit = LIMITS["clogging" if suspect.cause in OF_THE_STEM and not of_travel else suspect.cause]
    unsized = Outlook(limit=limit, of_travel=of_travel)
    if suspect.symptom == PLAY:
        return unsized._replace(size=play.likeliest(case.state["play"]).width)
    if not case.shows(suspect.symptom):
        return unsized
    series, line = case.series(suspect.symptom), case.timeline
    scale = _scale(case, suspect)
    healthy = scale * series.scatter.mean if suspect.symptom == LAG else 0.0
    weights, changes = posterior(line, series), scale * series.fits.values
    change = quantiles(changes, weights, (0.5,))[0]
    # A steep ramp may run on past the last bin that measured anything.
    change = float(
        np.clip(change, *np.array([-1.2, 1.2]) * abs(scale) * np.abs(series.change).max())
    )
    now = unsized._replace(size=max(healthy + change, -100.0))

    # Friction cannot fall below the healthy, so only its rise is a trend.
    way = 1.0 if suspect.symptom == LAG else math.copysign(1.0, change)
    errors = np.hypot(scale * series.fits.errors, BIAS[suspect.symptom] * changes)
    rising = line.growing & (line.length >= SHORTEST_TREND) & (way * changes > 2 * errors)
    # A ramp that seems to have ended only just now is more likely to have paused.
    lately = (line.length >= SHORTEST_TREND) & (line.length > -0.75 * line.onset)
    if now.share >= 1 or weights[lately].sum() < SURE or weights[rising].sum() < 0.1:
        return now
    reached = np.maximum(way * changes[rising, None] + errors[rising, None] * _DEVIATES, 1e-9)
    hours = line.length[rising, None] * ((limit - healthy) / reached - 1)
    chances = np.repeat(weights[rising], len(_DEVIATES))
    bounds = quantiles(np.clip(hours.ravel(), 0, HORIZON), chances, INTERVAL)
    dates = tuple(line.time(hours) // HOUR * HOUR + HOUR for hours in bounds)
    return now if bounds[1] >= HORIZON else now._replace(dates=dates)


def _scale(case: Case, suspect: Suspect) -> float:
    """What one unit of the symptom is in the units of the limit."""
    if suspect.symptom in (INLET, OUTLET):
        line = case.usual.inlet if suspect.symptom == INLET else case.usual.outlet
        return 100 / (abs(line.level + line.loss) or 1.0)
    if suspect.symptom == OFFSET:
        # In the direction in which the position reads, which may be against the command's.
        return math.copysign(1.0, case.sources.percent_of_travel(case.sources.stem))
    return 2.0 if suspect.cause == "deadband" else 1.0  # a deadband is the lag both ways
