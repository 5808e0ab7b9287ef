"""Cuts a fleet into portions, and finds each one's files, so that a worker reads no others."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from connectors.account import Account
from connectors.files import Files
from pipeline.compiled import Array
from pipeline.method.signals.routing import Column, Router, cells_of
from pipeline.roles import TagUse

Contents = dict[tuple[str, ...], set[Column]]  # a file's kinds of row, by the names of its columns


def portions(together: Array, most: int) -> list[Array]:
    """Share out the valves' numbers evenly, keeping those that are numbered alike in `together`.

    >>> [some.tolist() for some in portions(np.array([0, 1, 0, 1, 0, 2]), most=4)]
    [[0, 2, 4], [1, 3, 5]]
    """
    order = np.argsort(together, kind="stable")
    starts = np.r_[np.unique(together[order], return_index=True)[1], len(order)]
    cuts = [0]
    for index in range(1, most):
        cut = int(starts[np.abs(starts - len(order) * index // most).argmin()])
        # No valve is left alone: it would take columns that name no valve for its own.
        if cuts[-1] + 2 <= cut <= len(order) - 2:
            cuts.append(cut)
    return [np.sort(some) for some in np.split(order, cuts[1:])]


def contents_of(files: Files) -> dict[Path, Contents]:
    found: dict[Path, Contents] = {}
    for path in files.paths:
        contents = found[path] = {}
        for cells in map(cells_of, filter(len, files.part([path]))):
            contents.setdefault(tuple(cells.names), set()).update(cells.kinds)
    return found


def deal(
    files: Iterable[tuple[Path, Contents]], portions: Sequence[Sequence[TagUse]]
) -> list[list[Path]]:
    """List each portion's files. The first also gets any with readings that nobody wants."""
    router = Router([use for uses in portions for use in uses])
    portion_of = [number for number, uses in enumerate(portions) for _ in uses]

    @cache
    def readers(valve: str | None, tag: str, names: tuple[str, ...]) -> set[int]:
        channels = [router.channels(valve, tag or name) for name in names]
        unwanted = not any(channels) or (valve is None and not all(channels))
        return {portion_of[one] for some in channels for one in some} | ({0} if unwanted else set())

    dealt: list[list[Path]] = [[] for _ in portions]
    for path, contents in files:
        wanted = (readers(*kind, names) for names, kinds in contents.items() for kind in kinds)
        for number in set[int]().union(*wanted) or {0}:
            dealt[number].append(path)
    return dealt


def total(accounts: Sequence[Account], paths: Sequence[Path]) -> Account:
    """Add up what the portions read, counting each file once."""
    each = {name: own for account in accounts for name, own in account.files.items()}
    summed = Account()
    for name in map(str, paths):
        summed.add(name, each[name])
    for assumption in accounts[0].assumptions:
        summed.assume(assumption)
    return summed
