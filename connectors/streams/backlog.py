"""The bounded hand-over from a source's reading thread to its caller."""

import threading
import time
from typing import Generic, TypeVar

Item = TypeVar("Item")

CAPACITY = 2 << 20
WAKE_EVERY = 0.2  # Ctrl-C does not interrupt a wait on Windows.


class Backlog(Generic[Item]):
    def __init__(self, capacities: int = 1) -> None:
        self._capacities = capacities
        self._changed = threading.Condition()
        self._items: list[Item] = []
        self._size = 0
        self._error: Exception | None = None
        self.ended = False

    @property
    def is_full(self) -> bool:
        return self._size >= self._capacities * CAPACITY

    def put(self, item: Item, size: int) -> None:
        """Add an item of `size` bytes, waiting for room. After the end it is discarded."""
        with self._changed:
            self._changed.wait_for(lambda: not self.is_full or self.ended)
            if not self.ended:
                self._items.append(item)
                self._size += size
                self._changed.notify_all()

    def end(self, error: Exception | None = None) -> None:
        """Once the items are taken, `take` raises `error` or else returns None."""
        with self._changed:
            if not self.ended:
                self.ended, self._error = True, error
            self._changed.notify_all()

    def take(self, timeout: float) -> list[Item] | None:
        """Remove all the items, waiting up to `timeout` seconds for the first."""
        deadline = time.monotonic() + timeout
        with self._changed:
            while not (self._items or self.ended) and (left := deadline - time.monotonic()) > 0:
                self._changed.wait(min(left, WAKE_EVERY))
            if self.ended and not self._items:
                if self._error:
                    raise self._error
                return None
            items, self._items, self._size = self._items, [], 0
            self._changed.notify_all()
            return items
