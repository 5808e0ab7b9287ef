"""Reads sources in tests."""

import time
from datetime import UTC, datetime, timedelta

from connectors.outputs.long import long_form
from connectors.streams import Batch

START = datetime(2025, 3, 4, tzinfo=UTC)


def at(second):
    return START + timedelta(seconds=second)


def row(second, value=None, tag="FT1"):
    return {"time": at(second).isoformat(), "tag": tag, "value": second if value is None else value}


def readings(batch):
    """Each reading as (time, tag, value), with None for a bad value."""
    return [
        (
            each["time"],
            f"{each['valve']}.{each['tag']}" if "valve" in each else each["tag"],
            each["value"] if each["value"] == each["value"] else None,
        )
        for table in batch.tables
        for each in long_form(table).to_pylist()
    ]


def values(batch):
    return [value for _, _, value in readings(batch)]


def gather(source, enough=lambda batch: False, acknowledge=True):
    """Join batches until there are `enough` (a count of readings, or a test) or the feed ends."""
    done = enough if callable(enough) else lambda batch: len(readings(batch)) >= enough
    total, deadline = Batch(), time.monotonic() + 40
    while not done(total) and (batch := source.poll(0.05)) is not None:
        assert time.monotonic() < deadline, f"only got {readings(total)[-5:]}, {total.rejects}"
        total.tables += batch.tables
        total.rejects += batch.rejects
        total.gaps += batch.gaps
        total.messages += batch.messages
        total.backfill |= batch.backfill
        if acknowledge:
            source.acknowledge()
    return total


def look(source, times=2):
    """Look as a polled source's thread would. A folder reads a file at the second look."""
    return Batch.join([batch for _ in range(times) for batch in source.news()])
