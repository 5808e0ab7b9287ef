"""Tells of a tag that a valve's other witnesses have contradicted for days."""

import logging
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

import sqlalchemy as sql

from pipeline.clock import DAY, as_time
from pipeline.method.condition.record import ConditionRow
from pipeline.store.condition import load_condition

LASTING = 3  # days running, of those with a figure
REMEMBERED = 90 * DAY  # by a monitor, which then may say it again
log = logging.getLogger(__name__)


def lasting(rows: Iterable[ConditionRow]) -> Iterator[ConditionRow]:
    """Give for each valve and tag the row at which it had first lasted. Rows are as stored."""
    told = set()
    for (valve, _, tag), run in groupby(rows, lambda r: (r.valve, r.quantity, r.odd_witness)):
        if tag and (valve, tag) not in told and len(days := list(run)) >= LASTING:
            told.add((valve, tag))
            yield days[LASTING - 1]


def lasting_now(connection: sql.Connection, saved: Collection[ConditionRow]) -> list[ConditionRow]:
    """Give those among rows just `saved`, whichever run saved the days before them."""
    odd = {(row.valve, row.time) for row in saved if row.odd_witness}
    since = min((as_time(time) for _, time in odd), default=0) - REMEMBERED
    rows = load_condition(connection, {valve for valve, _ in odd}, since)
    return [row for row in lasting(rows) if (row.valve, row.time) in odd]


def tell(rows: Iterable[ConditionRow]) -> None:
    for row in rows:
        log.warning(
            "%s has disagreed with the other witnesses of %s for %d days, up to %s: check it.",
            *(row.odd_witness, row.valve, LASTING, row.time.date()),
        )
