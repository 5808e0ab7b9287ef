"""Keeps the messages that a broker will not send again, until their effect is saved."""

from collections.abc import Iterator

from pipeline.store import shards
from pipeline.store.database import Store


class Inbox:
    def __init__(self, store: Store, shard: str) -> None:
        self._store, self._shard = store, shard

    def add(self, messages: bytes) -> int:
        """Give the number of the new entry."""
        with self._store.writing() as connection:
            return shards.add_to_inbox(connection, self._shard, messages)

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        """Give the entries that an earlier run left, each with its number."""
        last = 0
        while True:
            with self._store.reading() as connection:
                entries = shards.read_inbox(connection, self._shard, last)
            if not entries:
                return
            yield from ((entry.id, entry.messages) for entry in entries)
            last = entries[-1].id
