"""Columns whose meaning is given outright: by `--fields`, by a folder's name, or as labels."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from connectors.files import names
from connectors.files.cells import Cells, tidy
from connectors.files.header import Header, NoReadingsError
from connectors.files.options import Context, named_fields

Section = tuple[Header, Cells]

_RIVALS = {"tag": names.TAG, "valve": names.VALVE, "value": names.VALUE, "quality": names.QUALITY}
_NO_FIELD = ("value", "mean", "median", "last", "first")  # which say nothing of what was measured


def with_fields(header: Header, context: Context) -> Header:
    if not context.options.fields:
        return header
    columns = renamed(header.names, context.options.fields)
    time = columns.index("time") if "time" in columns else header.time
    return replace(header, names=columns, time=time)


def renamed(written: list[str], fields: str | None) -> list[str]:
    """Give the columns that `--fields` names the usual names, and take those from any others."""
    columns, named = list(written), named_fields(fields)
    folded = [name.casefold() for name in written]
    for what in named:
        rivals = _RIVALS.get(what) or [names.key(name) for name in written if names.is_time(name)]
        columns = ["" if names.key(name) in rivals else name for name in columns]
    for what, name in named.items():
        if name.casefold() not in folded:
            hint = names.nearest(name, filter(None, written))
            raise NoReadingsError(f"There is no column {name!r}, which --fields names.{hint}")
        columns[folded.index(name.casefold())] = what
    return columns


def with_partitions(sections: Iterable[Section], path: Path) -> Iterator[Section]:
    """In a folder such as valve=FV-101, the files leave that column out."""
    folders = (part.partition("=") for part in path.parent.parts)
    partitions = {k: unquote(v) for k, _, v in folders if v and names.key(k) in ("valve", "tag")}
    for header, batch in sections:
        present = set(map(names.key, header.names)) if partitions else set()
        if added := {k: v for k, v in partitions.items() if names.key(k) not in present}:
            columns = [batch.column(index) for index in range(len(header.names))]
            columns += [pa.repeat(value, len(batch)) for value in added.values()]
            header, batch = _named(header, *header.names, *added), Cells(columns, batch.lines)
        yield header, batch


def with_labels(sections: Iterable[Section]) -> Iterator[Section]:
    """InfluxDB names a series by its `name` and its `tags`, such as `site=north,valve=FV21`."""
    for header, batch in sections:
        keys = [name.lower() for name in header.names]
        if _has_labels(keys, batch):
            tags, name = keys.index("tags"), [*keys, "name"].index("name")
            fields = [k for k in keys if k not in ("", "name", "tags") and not names.is_time(k)]
            lone = len(fields) == 1 and fields[0] in _NO_FIELD
            owner = "tag" if lone else "" if "valve" in keys else "valve"
            titles = [{tags: owner, name: ""}.get(*one) for one in enumerate(header.names)]
            pairs = zip(batch.column(name).to_pylist(), batch.column(tags).to_pylist(), strict=True)
            owners = pa.array([_series_name(*pair, lone) for pair in pairs], pa.string())
            changed = {tags: owners, name: pa.nulls(len(batch), pa.string())}
            columns = [changed.get(*one) for one in enumerate(batch.columns)]
            header, batch = _named(header, *titles), Cells(columns, batch.lines)
        yield header, batch


@functools.lru_cache(16)  # another header would get another reader
def _named(header: Header, *titles: str) -> Header:
    return replace(header, names=list(titles))


def _has_labels(keys: list[str], batch: Cells) -> bool:
    if "tags" not in keys or not {*names.QUALITY, "tag"}.isdisjoint(keys):
        return False
    return "name" in keys or "=" in str(batch[:1].column(keys.index("tags")).to_pylist())


def _series_name(measurement: str | None, labels: str | None, lone: bool) -> str | None:
    values = re.findall(r"=([^,]+)", tidy(labels))
    return ".".join(values + [tidy(measurement)] * (lone or not values)) or None
