"""Runs each of the kernels that a fit needs on next to nothing, so that it gets compiled."""

import math

import numpy as np

from pipeline.align.layout import Layout, Tag
from pipeline.align.routing import Readings
from pipeline.detection.bounds import Bounds
from pipeline.detection.detector import COUNT, VERDICT, Detector, Watched
from pipeline.diagnosis.anatomy import Anatomy
from pipeline.diagnosis.evidence import Evidence, Judged
from pipeline.diagnosis.norms import Norms
from pipeline.models.predictor import PREDICTION, Predictions, Predictor
from pipeline.models.relation import Relation, Trend
from pipeline.training.history import aligned, samples_of, screened

LAYOUT = Layout("", 1, (Tag("signal", "", None, hold=False, max_gap=1, interval=1),))
RELATION = Relation("signal", 0, Trend(0.0))
ZERO = np.zeros(1, np.int64)
SAMPLES = samples_of(ZERO, np.zeros((1, 1)))
PREDICTIONS = Predictions(ZERO, np.zeros(1, PREDICTION))


def _predict() -> None:
    Predictor([(LAYOUT, [RELATION])]).predict(SAMPLES)


def _judge() -> None:
    watched = Watched(RELATION, Bounds(), [math.inf] * COUNT, 1)
    Detector([[watched]]).judge(SAMPLES, ZERO, PREDICTIONS)


def _gather() -> None:
    judged = Judged(SAMPLES, np.zeros(1, np.int8), PREDICTIONS, np.zeros(1, VERDICT))
    list(Evidence([(Anatomy(LAYOUT, [RELATION]), Norms())]).gather(judged, 0, 1))


def _screen() -> None:
    screened(LAYOUT, ZERO, np.zeros((1, 1)))


def _align() -> None:
    aligned(LAYOUT, Readings(np.zeros(1, np.int32), ZERO, np.zeros(1)))


STEPS = (_predict, _judge, _gather, _screen, _align)  # the slowest to compile first
