"""Delivers alarm events: at least once, in order, and never on the scoring thread."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self

log = logging.getLogger(__name__)

Event = Mapping[str, Any]


class Outbox(Protocol):
    """Durable events that await delivery. Both methods are called from the deliverer's thread."""

    def pending(self) -> Sequence[tuple[str, Event]]:
        """Some of the oldest undelivered events, oldest first, as (id, plain JSON values).

        An id is ASCII, and the same on every call and after a restart.
        """

    def delivered(self, event_id: str) -> None:
        """Record that this event is no longer pending."""


class Receiver(Protocol):
    def send(self, event_id: str, event: Event) -> None:
        """Deliver the event once, or raise FeedError."""


class Deliverer:
    """While entered, a thread empties the outbox. A failed event is retried before any other."""

    def __init__(self, receiver: Receiver, outbox: Outbox, first_delay: float = 1) -> None:
        self._receiver = receiver
        self._outbox = outbox
        self._first_delay = first_delay
        self._news = threading.Event()
        self._closing = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="delivery", daemon=True)

    def wake(self) -> None:
        """Say that the outbox has new events. It is also looked at every 5 seconds."""
        self._news.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Give pending events one more try, of up to 5 seconds; the rest await the next run."""
        self._closing.set()
        self._news.set()
        self._thread.join(5)
        self._closed = True

    def _run(self) -> None:
        delay = self._first_delay
        while not self._closed:
            self._news.clear()
            last_try = self._closing.is_set()
            try:
                pending = self._outbox.pending()
                for event_id, event in pending:
                    self._receiver.send(event_id, event)
                    if self._closed:
                        return
                    self._outbox.delivered(event_id)
                    delay = self._first_delay
            except Exception as error:  # A locked store must not end deliveries either.
                log.warning("A delivery failed and will be tried again: %s", error)
                if last_try:
                    return
                self._closing.wait(delay)
                delay = min(2 * delay, 60)
                continue
            if not pending:
                if last_try:
                    return
                self._news.wait(5)
