"""Who has each valve, as the store says within one transaction."""

from collections.abc import Collection, Iterable

import sqlalchemy as sql

from pipeline.errors import InputError
from pipeline.store import shards
from pipeline.store.database import Store
from pipeline.store.monitors import valve_shards


class Owners:
    def __init__(
        self, store: Store, connection: sql.Connection, group: str | None, now: int
    ) -> None:
        """`group` names our feed, if a consumer group deals out its partitions."""
        self._group = group
        self._running = shards.watchers(store, connection, now)
        self._shard_of = valve_shards(connection)

    def members(self, shard: str, valves: Iterable[str]) -> list[str]:
        return [valve for valve in valves if self._shard_of.get(valve) == shard]

    def in_partition(self, valve: str) -> bool:
        """Say whether one of our feed's partitions has shown this valve."""
        return bool(self._group) and self._shard_of.get(valve, "").startswith(f"{self._group}#")

    def within_reach(self, partitions: Collection[str], valves: Iterable[str]) -> list[str]:
        """Keep the valves that these partitions have, or may yet be the first to show."""
        return [
            valve
            for valve in (valves if partitions else ())
            if self._shard_of.get(valve) in partitions or not self.in_partition(valve)
        ]

    def free(self, valves: Iterable[str]) -> list[str]:
        """Keep the valves that neither a running monitor nor a partition of our feed has."""
        return [
            valve
            for valve in valves
            if not (self._shard_of.get(valve) in self._running or self.in_partition(valve))
        ]

    def refuse_rivals(self, valves: Iterable[str]) -> None:
        for valve in valves:
            rival = self._running.get(self._shard_of.get(valve, ""))
            if rival and rival.source != self._group:
                raise InputError(
                    f"another monitor is already watching {valve}: process {rival.process} on "
                    f"{rival.host}, reading {rival.source}. Stop it, or choose others with --valve"
                )
