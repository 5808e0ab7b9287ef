"""Learns how each symptom behaves on a healthy valve, by gathering evidence over its history."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.method.detection.detector import VERDICT
from pipeline.method.diagnosis.evidence import Evidence, Judged
from pipeline.method.diagnosis.record import (
    FALLING,
    FALLS,
    JUMPED,
    RISES,
    RISING,
    STEMS,
    SUMS,
    symptoms_of,
)
from pipeline.method.diagnosis.sources import SymptomSources
from pipeline.method.diagnosis.symptoms import (
    EXCESS,
    INLET,
    LAG,
    OFFSET,
    OUTLET,
    QUICK,
    SPREAD,
    HealthySymptoms,
    Line,
    Scatter,
)
from pipeline.method.models.predictor import Predictor
from pipeline.method.models.relation import Relation
from pipeline.method.models.trend import block_means
from pipeline.method.signals.grid import Samples
from pipeline.method.signals.layout import ABSENT, Layout
from pipeline.ranks import median, quantile

TREMOR = 4.0  # standard deviations of the stem's reading
UNSEEN = 1.5  # the future strays further than the history that the model was fitted to
HEAVY = 3.0  # quick excursions are heavy-tailed, and an alarm is raised at the top of one
FEWEST = 16
PRESSURES = ("inlet_pressure", "outlet_pressure")


def learn_symptoms(
    layout: Layout, relations: Sequence[Relation], samples: Samples, healthy: Array
) -> HealthySymptoms:
    """`samples` are one valve's, and `healthy` marks those to learn from."""
    sources = SymptomSources(layout, relations)
    if sources.stem == sources.flow == ABSENT:
        return HealthySymptoms()
    predictions = Predictor([(layout, relations)]).predict(samples)
    rows = predictions.rows
    good = np.repeat(healthy, len(relations)) & np.isfinite(rows["expected"]) & rows["settled"]
    good &= rows["speaks"]
    verdicts = np.zeros(len(rows), VERDICT)
    verdicts["score"][~good] = np.nan
    judged = Judged(samples, np.zeros(len(healthy), np.int64), predictions, verdicts)

    def trace(usual: HealthySymptoms) -> Array:
        sums = np.zeros((len(healthy), SUMS), np.float32)
        list(Evidence([(sources, usual)]).gather(judged, 0, len(healthy), sums))
        return sums

    values = samples.values.reshape(len(healthy), -1)[healthy]
    inlet, outlet = (_line(sources, values, layout.slot(role)) for role in PRESSURES)
    usual = HealthySymptoms(inlet=inlet, outlet=outlet)
    if sources.stem != ABSENT:
        offsets, weights = trace(replace(usual, tremor=1.0))[:, [OFFSET, STEMS]].T.astype(float)
        seen = weights > 0
        usual = replace(usual, tremor=_tremor(sources, offsets[seen] / weights[seen]))
    return replace(usual, scatters=_scatters(sources, usual, trace(usual).astype(float, "F")))


def _line(sources: SymptomSources, values: Array, slot: int) -> Line:
    """Fit the loss to changes over minutes, in which the supply has no time to wander."""
    if ABSENT in (sources.flow, slot):
        return Line()
    pairs = values[:, [sources.relations[sources.flow].target, slot]]
    flow, pressure = pairs[np.isfinite(pairs).all(axis=1)].T
    if len(flow) < FEWEST:
        return Line()
    load = (flow / sources.typical_flow) ** 2
    length = int(np.clip(len(load) // 100, 1, QUICK))
    x, y = (_clipped(np.diff(block_means(series, length))) for series in (load, pressure))
    # More flow can only lower the inlet pressure and raise the outlet's.
    sign = -1 if sources.layout.tags[slot].role == "inlet_pressure" else 1
    loss = sign * max(sign * float(x @ y / (x @ x or 1.0)), 0.0)
    return Line(float(median(pressure - loss * load)), loss)


def _tremor(sources: SymptomSources, offsets: Array) -> float:
    steps = np.abs(np.diff(offsets, prepend=offsets[:1]))
    noise = float(quantile(steps, 0.68)) / np.sqrt(2) if len(steps) else 0.0
    resolution = sources.tag(sources.stem).resolution * sources.percent_of_travel(sources.stem)
    return float(max(TREMOR * noise, 1.5 * abs(resolution), 0.1))


def _scatters(
    sources: SymptomSources, usual: HealthySymptoms, sums: Array
) -> tuple[Scatter | None, ...]:
    means, counts = symptoms_of(sums)
    series = [
        means[counts[:, symptom] > 0.5 * quantile(counts[:, symptom], 0.9), symptom]
        for symptom in range(LAG)
    ]
    hour = HOUR // sources.layout.period
    # The least slow scatter to allow for, however steady a short history was.
    floors = {OFFSET: 0.03, EXCESS: 0.5, SPREAD: 0.005}
    floors |= {INLET: 0.005 * abs(usual.inlet.level), OUTLET: 0.005 * abs(usual.outlet.level)}
    found = [
        _scatter(series[symptom], hour, floors[symptom])
        if len(series[symptom]) >= FEWEST and floors[symptom]
        else None
        for symptom in range(LAG)
    ]
    if found[OFFSET] is None:
        return (*found, None, None)
    weights = sums[:, RISES] + sums[:, FALLS]
    moves, weights = sums[weights > 0], weights[weights > 0]
    lags, jumps = moves[:, FALLING] - moves[:, RISING], moves[:, JUMPED]
    return (*found, *(_per_move(each / weights, weights, usual.tremor) for each in (lags, jumps)))


def _per_move(values: Array, weights: Array, tremor: float) -> Scatter:
    if weights.sum() < FEWEST:
        return Scatter(0.0, tremor**2, 0.0, tremor**2)
    values = np.clip(values, *quantile(values, [0.02, 0.98]))
    mean = float(np.average(values, weights=weights))
    variance = float(np.average((values - mean) ** 2, weights=weights)) + (0.1 * tremor) ** 2
    return Scatter(mean, variance, 0.0, 0.1 * variance)


def _scatter(series: Array, hour: int, floor: float) -> Scatter:
    series = _clipped(series)
    lengths = np.clip([1, QUICK // 4, max(hour, QUICK)], 1, len(series) // 8)
    whole, lasting, slow = (float(np.var(block_means(series, length))) for length in lengths)
    return Scatter(
        float(series.mean()),
        white=max(whole - lasting, floor**2),
        quick=HEAVY * max(lasting - slow, 0.0),
        slow=max(UNSEEN * slow, floor**2),
    )


def _clipped(series: Array) -> Array:
    clipped: Array = np.clip(series, *quantile(series, [0.002, 0.998]))
    return clipped
