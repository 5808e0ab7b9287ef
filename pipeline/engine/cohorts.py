"""Sorts a fleet into cohorts: valves that are judged in step, and so can speak for each other."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pipeline.compiled import Array
from pipeline.method.signals.layout import Layout

MOST_VALVES = 32  # in a cohort, unless one group has more


class _HasLayout(Protocol):
    @property
    def layout(self) -> Layout: ...


def cohorts(models: Sequence[_HasLayout]) -> Array:
    """Number each valve's cohort."""
    return cohorts_of([(model.layout.valve, model.layout.group) for model in models])


def cohorts_of(valves: Sequence[tuple[str, str | None]], most: int = MOST_VALVES) -> Array:
    """Whole groups, and then the valves that are in none, form even runs by name.

    >>> cohorts_of([("A", "north"), ("B", None), ("C", "north"), ("D", "south")], 2).tolist()
    [0, 1, 0, 1]
    """
    group = _groups([name for _, name in valves])
    by_name = np.argsort(np.argsort([name for name, _ in valves]))
    _, unit, sizes = np.unique(
        np.where(group < 0, len(valves) + by_name, group), return_inverse=True, return_counts=True
    )
    runs = -(-len(valves) // most)
    run = (np.cumsum(sizes) - (sizes + 1) // 2) * runs // max(len(valves), 1)
    numbered: Array = np.unique(run[unit], return_inverse=True)[1]
    return numbered


def groups(models: Sequence[_HasLayout]) -> Array:
    """Number each valve's group; -1 if it has none, or is alone in it."""
    return _groups([model.layout.group for model in models])


def members(cohort: Array) -> list[Array]:
    """List each cohort's valves."""
    return np.split(np.argsort(cohort, kind="stable"), np.cumsum(np.bincount(cohort))[:-1])


def _groups(given: Sequence[str | None]) -> Array:
    names = np.array([(name or "").casefold() for name in given], str)
    _, group, sizes = np.unique(names, return_inverse=True, return_counts=True)
    return np.where((names != "") & (sizes[group] > 1), group, -1)
