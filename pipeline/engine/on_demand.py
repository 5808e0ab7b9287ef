"""Spares a large fleet the objects that its healthy valves seldom need."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

Source = TypeVar("Source")
Item = TypeVar("Item")


class OnDemand(Sequence[Item]):
    """Makes an item when it is asked for, and remembers the latest, or by default all.

    >>> words = OnDemand(str, [1, 2, 3], remembered=1)
    >>> words[1], list(words)
    ('2', ['1', '2', '3'])
    """

    def __init__(
        self,
        make: Callable[[Source], Item],
        sources: Sequence[Source],
        remembered: int | None = None,
    ) -> None:
        self._item = lru_cache(remembered)(lambda index: make(sources[index]))
        self._count = len(sources)

    def __getitem__(self, index: Any) -> Any:
        return self._item(int(index))

    def __len__(self) -> int:
        return self._count
