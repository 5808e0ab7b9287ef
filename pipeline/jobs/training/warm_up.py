"""Runs each of the kernels that a fit needs on next to nothing, so that it gets compiled."""

import math

import numpy as np

from pipeline.jobs.training.history import aligned, samples_of, screened
from pipeline.method.judge.valve import Brief, Judge, Judged
from pipeline.method.models.predictor import Packing, Prediction, Predictions, Predictor
from pipeline.method.models.relation import Relation, Trend
from pipeline.method.relations.policy import Policy
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.routing import Readings
from pipeline.method.signals.screen import Screened
from pipeline.method.tests.base import COUNT
from pipeline.method.tests.bounds import Bounds
from pipeline.method.tests.settings import Setting

LAYOUT = Layout("", 1, (Tag("signal", "", None, hold=False, max_gap=1, interval=1),))
RELATION = Relation("signal", 0, Trend(0.0))
ZERO = np.zeros(1, np.int64)
SAMPLES = samples_of(ZERO, np.zeros((1, 1)))
PREDICTIONS = Predictions(ZERO, Prediction.zeros(1))


def _predict() -> None:
    Predictor([Packing.of(LAYOUT, [RELATION])]).predict(SAMPLES)


def _judge() -> None:
    setting = Setting(LAYOUT, RELATION, Bounds(), Policy(()), [math.inf] * COUNT)
    next(Judge([Brief.of([setting])]).run(Judged.of(SAMPLES, Screened.zeros(1), PREDICTIONS)))


def _screen() -> None:
    screened(LAYOUT, ZERO, np.zeros((1, 1)))


def _align() -> None:
    aligned(LAYOUT, Readings(np.zeros(1, np.int32), ZERO, np.zeros(1)))


STEPS = (_judge, _predict, _screen, _align)  # the slowest to compile first
