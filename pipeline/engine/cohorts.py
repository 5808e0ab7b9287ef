"""Sorts a fleet into cohorts: the valves that bear witness for each other."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pipeline.compiled import Array
from pipeline.method.signals.layout import Layout

MOST_STRANGERS = 32  # in a cohort of valves that have no group


class _HasLayout(Protocol):
    @property
    def layout(self) -> Layout: ...


def cohorts(models: Sequence[_HasLayout]) -> Array:
    """Number each valve's cohort."""
    return cohorts_of([(model.layout.valve, model.layout.group) for model in models])


def cohorts_of(valves: Sequence[tuple[str, str | None]]) -> Array:
    """A group is a cohort. Valves with no group, or alone in theirs, form even runs by name.

    >>> cohorts_of([("A", "north"), ("B", None), ("C", "north"), ("D", "south")]).tolist()
    [0, 1, 0, 1]
    """
    groups, cohort, sizes = np.unique(
        [(group or "").casefold() for _, group in valves], return_inverse=True, return_counts=True
    )
    strangers = np.flatnonzero((groups[cohort] == "") | (sizes[cohort] == 1))
    strangers = strangers[np.argsort([valves[number][0] for number in strangers.tolist()])]
    runs = -(-len(strangers) // MOST_STRANGERS)
    cohort[strangers] = len(groups) + np.arange(len(strangers)) * runs // max(len(strangers), 1)
    numbered: Array = np.unique(cohort, return_inverse=True)[1]
    return numbered


def grouped(models: Sequence[_HasLayout]) -> Array:
    """Mark the valves whose cohort is their declared group."""
    names = [(model.layout.group or "").casefold() for model in models]
    _, group, sizes = np.unique(names, return_inverse=True, return_counts=True)
    marked: Array = (np.array(names) != "") & (sizes[group] > 1)
    return marked
