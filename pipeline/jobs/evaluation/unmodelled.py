"""Finds the valves that a replay's files have, and its models do not."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.roles import SOLE_VALVE, WITNESS, TagUse, implied_uses

MOST_NAMES = 200_000  # a file of ever new names must not fill the memory


class Names:
    """Tables that note the names of their valves and tags as they are read."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._tables = tables
        self._found = {"valve": pa.array([], pa.string()), "tag": pa.array([], pa.string())}
        self._columns: set[str] = set()

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self._tables:
            self._columns.update(table.column_names)
            for key in self._found.keys() & table.column_names:
                names = pc.unique(table[key]).cast(pa.string())
                self._found[key] = pc.unique(pa.chunked_array([self._found[key], names]))
                self._found[key] = self._found[key][:MOST_NAMES]
            yield table

    def valves_beyond(self, uses: Iterable[TagUse]) -> list[str]:
        """List the other valves: those of a `valve` column, or with tags like `FV-101.flow`."""
        known = set()
        for use in (use for use in uses if use.role != WITNESS):
            known |= {_folded(name) for name in (use.valve, use.tag, *use.former_names)}
        valves, tags = (self._found[key].drop_null().to_pylist() for key in ("valve", "tag"))
        implied = implied_uses((None, tag) for tag in (*tags, *self._columns))
        # A tags file may have given such tags to a valve of another name.
        claimed = {SOLE_VALVE, *(use.valve for use in implied if _claimed(use, known))}
        valves += {use.valve for use in implied} - claimed
        found = {_folded(name): name.strip() for name in sorted(valves)}
        return [name for folded, name in found.items() if folded and folded not in known]


def _claimed(use: TagUse, known: set[str]) -> bool:
    return _folded(f"{use.valve}.{use.tag}") in known


def _folded(name: str) -> str:
    return name.strip().casefold()
