"""Runs each of the kernels that a fit needs on next to nothing, so that it gets compiled."""

import math

import numpy as np

from pipeline.jobs.training.history import aligned, samples_of, screened
from pipeline.method.detection.bounds import Bounds
from pipeline.method.detection.detector import VERDICT, Detector
from pipeline.method.detection.settings import COUNT, Setting
from pipeline.method.diagnosis.evidence import Evidence, Judged
from pipeline.method.diagnosis.sources import SymptomSources
from pipeline.method.diagnosis.symptoms import HealthySymptoms
from pipeline.method.models.predictor import PREDICTION, Predictions, Predictor
from pipeline.method.models.relation import Relation, Trend
from pipeline.method.relations.policy import Policy
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.routing import Readings
from pipeline.method.signals.screen import SCREENED

LAYOUT = Layout("", 1, (Tag("signal", "", None, hold=False, max_gap=1, interval=1),))
RELATION = Relation("signal", 0, Trend(0.0))
ZERO = np.zeros(1, np.int64)
SAMPLES = samples_of(ZERO, np.zeros((1, 1)))
PREDICTIONS = Predictions(ZERO, np.zeros(1, PREDICTION))


def _predict() -> None:
    Predictor([(LAYOUT, [RELATION])]).predict(SAMPLES)


def _judge() -> None:
    setting = Setting(LAYOUT, RELATION, Bounds(), Policy({}), [math.inf] * COUNT)
    Detector([[setting]]).judge(SAMPLES, np.zeros(1, SCREENED), PREDICTIONS)


def _gather() -> None:
    judged = Judged(SAMPLES, ZERO, PREDICTIONS, np.zeros(1, VERDICT))
    list(Evidence([(SymptomSources(LAYOUT, [RELATION]), HealthySymptoms())]).gather(judged, 0, 1))


def _screen() -> None:
    screened(LAYOUT, ZERO, np.zeros((1, 1)))


def _align() -> None:
    aligned(LAYOUT, Readings(np.zeros(1, np.int32), ZERO, np.zeros(1)))


STEPS = (_predict, _judge, _gather, _screen, _align)  # the slowest to compile first
