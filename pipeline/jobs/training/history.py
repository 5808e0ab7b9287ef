"""One valve's history on its grid, aligned and screened by the engine's own steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.compiled import Array, Rows
from pipeline.method.models.predictor import Packing, Prediction, Predictor
from pipeline.method.models.relation import Relation
from pipeline.method.signals.grid import Grid, Samples
from pipeline.method.signals.layout import Layout
from pipeline.method.signals.routing import Readings
from pipeline.method.signals.screen import Screen


@dataclass(frozen=True)
class History:
    layout: Layout
    time: Array
    values: Array  # [sample, slot]; not finite where missing
    status: Array
    frozen: tuple[int, ...] = ()  # samples of each tag that the screen took out for standing still
    working: Array | bool = True  # in use, with the valve between its stops

    def samples(self, rows: slice = slice(None)) -> Samples:
        return samples_of(self.time[rows], self.values[rows])

    def predict(self, relation: Relation, rows: slice = slice(None)) -> Rows[Prediction]:
        return Predictor([Packing.of(self.layout, [relation])]).predict(self.samples(rows)).rows


def samples_of(time: Array, values: Array) -> Samples:
    cell = np.arange(len(time)) * values.shape[1]
    valve, sparse = np.zeros(len(time), np.int64), np.zeros(len(time), bool)
    return Samples(valve, time, time, cell, values.ravel(), sparse)


def aligned(layout: Layout, readings: Readings) -> tuple[Array, Array]:
    batches: Sequence[Samples] = list(Grid([layout]).align(readings))
    time = np.concatenate([np.empty(0, np.int64), *(batch.time for batch in batches)])
    values = np.concatenate([np.empty(0), *(batch.values for batch in batches)])
    return time, values.reshape(len(time), len(layout.tags))


def screened(layout: Layout, time: Array, values: Array) -> History:
    samples, found = Screen([layout]).screen(samples_of(time, values))
    kept = samples.values.reshape(values.shape)
    frozen = np.isnan(kept[1:]) & np.isfinite(values[1:]) & (values[1:] == values[:-1])
    counts = tuple(frozen.sum(axis=0).tolist())
    return History(layout, time, kept, found["status"], counts, found["working"])
