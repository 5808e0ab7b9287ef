"""The survey's page: the ranked list, and each loop's samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pipeline.clock import SECOND
from pipeline.compiled import Array
from pipeline.jobs.survey.results import Survey
from pipeline.jobs.survey.valve import Surveyed
from pipeline.method.loop import LoopHistory
from pipeline.method.strokes import spells
from pipeline.pages.evidence import fine_step, packed
from pipeline.pages.page import assemble, compressed

ASSETS = Path(__file__).parent / "survey_assets"
ROLES = ("command", "position", "pv", "setpoint", "flow")
WHOLE = 2500  # samples that are all kept at each piece of evidence
BINS = 300  # elsewhere, only the extremes of each of this many stretches are kept
MILLISECOND = SECOND // 1000


def samples(valve: Surveyed, loop: LoopHistory) -> str:
    """Pack real samples alone, so that pv may be plotted against command at any zoom."""
    roles = [role for role in ROLES if role in loop]
    if np.array_equal(loop["flow"], loop["pv"], equal_nan=True):
        roles = [role for role in roles if role != "flow"]
    whole = _around_evidence(valve, loop)
    kept = whole | _extremes([loop[role] for role in roles])
    gaps = np.flatnonzero(np.diff(loop.time) > 1.5 * loop.period)[:BINS]
    kept[gaps] = kept[gaps + 1] = True
    series = {role: packed(loop[role][kept], fine_step(loop[role][whole]) / 10) for role in roles}
    return compressed(
        {
            "series": series | {"time": packed(loop.time[kept] // MILLISECOND, 1)},
            "period": loop.period / MILLISECOND,
            "whole": _spans(loop, whole),
            "manual": _spans(loop, loop.in_use & ~loop.automatic),
            "units": loop.units | dict.fromkeys(("command", "position") * loop.scaled, "%"),
        }
    )


def page(survey: Survey, packs: Mapping[str, str]) -> str:
    """Embed a survey, and what `samples` made of each valve."""
    data = vars(survey) | {"samples": packs}
    style = (ASSETS / "survey.css").read_text("utf-8")
    scripts = [ASSETS / "loop.js", ASSETS / "survey.js"]
    return assemble(ASSETS / "survey.html", scripts, data, own_style=style)


def _around_evidence(valve: Surveyed, loop: LoopHistory) -> Array:
    whole = np.full(len(loop.time), len(loop.time) <= 2 * WHOLE)
    for one in valve.findings:
        start, stop = np.searchsorted(loop.time, [one.start, one.end])
        # A long spell is kept from its beginning, and a change around its date.
        if stop - start < WHOLE or one.name == "changed":
            start = max((start + stop - WHOLE) // 2, 0)
        whole[start : start + WHOLE] = True
    if not valve.findings:
        whole[-WHOLE // 2 :] = True
    return whole


def _extremes(columns: Sequence[Array]) -> Array:
    length = len(columns[0])
    kept, width = np.zeros(length, bool), -(-length // BINS)
    starts = np.arange(0, length, width)
    for values in columns:
        bins = np.pad(values, (0, -length % width), "edge").reshape(-1, width)
        for signed in bins, -bins:
            rows = starts + np.argmax(np.where(np.isnan(signed), -np.inf, signed), axis=1)
            kept[rows] = True
    kept[[0, -1]] = True
    return kept


def _spans(loop: LoopHistory, rows: Array) -> list[list[int]]:
    longest = sorted(spells(rows).tolist(), key=lambda spell: spell[0] - spell[1])[:BINS]
    return [(loop.time[[start, stop - 1]] // MILLISECOND).tolist() for start, stop in longest]
