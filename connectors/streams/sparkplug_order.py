"""Puts an edge node's messages in the order of their sequence numbers.

A clustered broker may deliver them out of order, so a missing one is waited for a little.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

PATIENCE = 2.0  # seconds
NUMBERS = 256  # after which they begin again


class Sent(NamedTuple):
    kind: str  # such as NBIRTH
    device: str
    payload: Any


class Lost(NamedTuple):
    messages: int


class Stale(NamedTuple):
    """A message that its node's next birth has overtaken, so its aliases are no longer known."""


Due = Iterator[Sent | Lost | Stale]


class Order:
    def __init__(self) -> None:
        self._next: int | None = None
        self._born = 0  # by the node's clock
        self._early: dict[int, Sent] = {}  # by number
        self._deadline = math.inf
        self._last: dict[int, int | None] = {}  # a hash of each number's message; None if lost

    def take(self, sent: Sent, now: float) -> Due:
        """Give the messages that are due, and any loss between them."""
        payload, number = sent.payload, sent.payload.seq % NUMBERS
        digest = hash((sent.kind, sent.device, payload.SerializeToString()))
        ahead = 0 if self._next is None else (number - self._next) % NUMBERS
        if sent.kind == "NBIRTH":
            # Its own data may have overtaken it. Anything older belongs to the last birth.
            own = {n: s for n, s in self._early.items() if s.payload.timestamp >= payload.timestamp}
            self._early = {n: s for n, s in self._early.items() if n not in own}
            yield from self.give_up()
            self._next, self._born, self._early, self._last = number, payload.timestamp, own, {}
        elif sent.kind == "NDEATH" or not payload.HasField("seq"):
            yield from self.give_up()
            self._next = None
            yield sent
            return
        elif self._next is None:
            self._next = number
        elif ahead and self._last.get(number) == digest:  # sent twice, as at QoS 1
            return
        elif ahead and 0 < payload.timestamp < self._born and not is_history(payload):
            yield Stale()
            return
        elif ahead >= NUMBERS // 2 and self._last.get(number, 0) is None:  # found after all
            self._last[number] = digest
            yield sent
            return
        elif (ahead >= NUMBERS // 2 and self._next) or number in self._early:
            # The numbers have begun again, so the one that is missing is a birth, which has 0.
            yield from self.give_up()
            self._next = 0 if number else NUMBERS - 1
        self._early[number], self._last[number] = sent, digest
        yield from self._due()
        self._deadline = min(self._deadline, now + PATIENCE) if self._early else math.inf

    def overdue(self, now: float) -> Due:
        return self.give_up() if now >= self._deadline else iter(())

    def give_up(self) -> Due:
        while self._early:
            expected = self._next or 0
            lost = min((number - expected) % NUMBERS for number in self._early)
            self._last |= dict.fromkeys((expected + n) % NUMBERS for n in range(lost))
            self._next = (expected + lost) % NUMBERS
            yield Lost(lost)
            yield from self._due()

    def _due(self) -> Due:
        while self._next is not None and self._next in self._early:
            yield self._early.pop(self._next)
            self._next, self._deadline = (self._next + 1) % NUMBERS, math.inf


def is_history(payload: Any) -> bool:
    return any(metric.is_historical for metric in payload.metrics)
