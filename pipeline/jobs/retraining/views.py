"""Teaches a valve's witnesses the states of the plant that its history did not cover."""

from dataclasses import replace

import numpy as np

from pipeline.clock import HOUR
from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.jobs.retraining.rerun import Rerun
from pipeline.method.condition.record import LEAST_WITNESSED
from pipeline.method.witnesses.view import NewRange, View

FEWEST_HOURS = 48  # so that it has been through the plant's day, and is tested on a part of another
UNFAMILIAR = 2.0  # times its error: the doubt that is worth learning
STEADY = 0.5  # of the least change that alarms: how far off the held-out hours may be


def with_new_ranges(model: ValveModel, run: Rerun, usable: Array) -> tuple[ValveModel, Array]:
    """Also give the witnesses' slots whose views have learned something."""
    if not (panel := model.panel) or panel.of_flow or not run.witnessed:
        return model, np.empty(0, int)
    hour = np.concatenate([day.hour[-24:] for day in run.witnessed])
    target = np.concatenate([panel.target(day)[-24:] for day in run.witnessed])
    target[np.isin(hour, run.time[~usable] // HOUR) | ~np.isin(hour, run.time // HOUR)] = np.nan
    views, learned = [], set[int]()
    for view in panel.views:
        z = np.concatenate([view.inputs_of(day.witnesses)[-24:] for day in run.witnessed])
        known = np.isfinite(z.sum(axis=1) + target)
        added = _new_range(view, z[known], target[known]) if known.any() else None
        views.append(replace(view, new_ranges=(*view.new_ranges, added)) if added else view)
        learned.update(view.inputs if added else ())
    slots = model.layout.own_tags + np.array(sorted(learned), int)
    return replace(model, panel=replace(panel, views=tuple(views))), slots


def _new_range(view: View, z: Array, target: Array) -> NewRange | None:
    """Find the share of its doubt that came true. Past the whole of it, the valve has changed."""
    value, doubt = view.predict(z)
    new = doubt > UNFAMILIAR * view.error
    for added in view.new_ranges:
        new &= ~added.holds(z)
    if new.sum() < FEWEST_HOURS:
        return None
    left, room = (target - value)[new], doubt[new] - view.error
    split = len(left) * 3 // 4
    share = float(np.median(left[:split] / room[:split]))
    missed = float(abs(np.median((left - share * room)[split:])))
    steady = abs(share) <= 1 and missed < STEADY * LEAST_WITNESSED / 100 * np.median(target[new])
    return NewRange(z[new].min(axis=0), z[new].max(axis=0), share, missed) if steady else None
