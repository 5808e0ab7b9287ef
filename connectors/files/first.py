"""Parquet, JSON Lines and plain CSV."""

import csv
import difflib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from connectors.account import Account
from connectors.errors import ReadError
from connectors.files.options import NO_OPTIONS, ReadOptions
from connectors.words import to_number, to_numbers

TIME = pa.timestamp("us", "UTC")


def _readings(table: pa.Table) -> pa.Table:
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.lower() in ("time", "timestamp"):
            columns["time"] = column.cast(TIME, safe=False)
        elif name in ("valve", "tag"):
            columns[name] = column
        else:
            columns[name] = to_numbers(column)
    if "time" not in columns:
        raise ReadError("There is no time column.")
    return pa.table(columns)


def _moment(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class JsonLines:
    """Turns chunks of whole JSON lines into readings tables. A malformed line is counted."""

    def __init__(
        self,
        options: ReadOptions = NO_OPTIONS,
        saved: ReadOptions = NO_OPTIONS,
        account: Account | None = None,
    ) -> None:
        self.account = Account() if account is None else account

    def read(self, chunk: bytes) -> list[pa.Table]:
        rows = []
        for line in chunk.splitlines():
            try:
                row = msgspec.json.decode(line, type=dict[str, str | float | bool | None])
                rows.append({**row, "time": _moment(str(row["time"]))})
            except (ValueError, KeyError):
                self.account.skip("malformed line")
        return self.read_rows(rows)

    def read_rows(self, rows: list[dict[str, Any]]) -> list[pa.Table]:
        """Do the same for objects that are already decoded."""
        self.account.used += len(rows)
        tables = []
        for _, run in itertools.groupby(rows, lambda row: ("valve" in row, "tag" in row)):
            group = list(run)
            columns = {
                name: [row.get(name) for row in group]
                for name in dict.fromkeys(itertools.chain(*group))
            }
            tables.append(
                _readings(
                    pa.table(
                        {
                            name: [c if c is None else str(c) for c in cells]
                            for name, cells in columns.items()
                        }
                    )
                )
            )
        return tables


class Files:
    """The readings in files and folders, as tables of bounded size."""

    def __init__(
        self,
        paths: str | Path | Iterable[str | Path],
        options: ReadOptions = NO_OPTIONS,
        saved: ReadOptions = NO_OPTIONS,
    ) -> None:
        given = [Path(paths)] if isinstance(paths, str | Path) else [Path(p) for p in paths]
        self.paths = [f for p in given for f in (sorted(p.rglob("*.*")) if p.is_dir() else [p])]
        self.account = Account()
        self.units: dict[str, str] = {}

    def __iter__(self) -> Iterator[pa.Table]:
        self.account = Account()
        for path in self.paths:
            account = Account()
            if path.suffix == ".jsonl":
                with path.open("rb") as file:
                    while lines := file.readlines(1 << 24):
                        yield from JsonLines(account=account).read(b"".join(lines))
            else:
                if path.suffix == ".parquet":
                    labels = [
                        name for name in pq.read_schema(path).names if name in ("valve", "tag")
                    ]
                    batches = pq.ParquetFile(path, read_dictionary=labels).iter_batches(200_000)
                else:
                    batches = pyarrow.csv.read_csv(path).to_batches()
                for batch in batches:
                    account.used += len(batch)
                    yield _readings(pa.table(batch))
            self.account.add(str(path), account)


def _records(path: str | Path) -> list[dict[str, Any]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return [{**row, "line": line} for line, row in enumerate(csv.DictReader(file), 2)]


def read_tags(
    path: str | Path, roles: Collection[str], options: ReadOptions = NO_OPTIONS
) -> list[dict[str, Any]]:
    return [
        {name: row.get(name) or None for name in ("valve", "role", "tag", "unit", "fill", "line")}
        | {name: float(row[name]) if row.get(name) else None for name in ("low", "high", "max_gap")}
        | {"auto": tuple(map(to_number, row.get("auto", "").replace(",", " ").split())) or None}
        for row in _records(path)
    ]


def check_tags(rows: Iterable[Mapping[str, Any]], known_tags: Collection[str]) -> list[str]:
    return [
        f"line {row['line']}: the data has no tag {row['tag']!r}; nearest: {difflib.get_close_matches(row['tag'], known_tags, 1)}"
        for row in rows
        if row["tag"] not in known_tags
    ]


def write_tags(path: str | Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, ["valve", "role", "tag", "unit"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def read_periods(
    path: str | Path, options: ReadOptions = NO_OPTIONS, saved: ReadOptions = NO_OPTIONS
) -> list[dict[str, Any]]:
    return [
        {
            "valve": row["valve"],
            "start": _moment(row["start"]),
            "end": _moment(row["end"]) if row.get("end") else None,
            "cause": row.get("cause") or None,
            "size": float(row["size"]) if row.get("size") else None,
            "line": row["line"],
        }
        for row in _records(path)
    ]
