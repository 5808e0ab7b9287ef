"""Posts alarm events to a URL: at least once, in order, and never on the scoring thread."""

import base64
import http.client
import json
import logging
import os
import threading
import urllib.error
import urllib.request
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Self
from urllib.parse import unquote, urlsplit

from connectors.errors import FeedError, ReadError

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
    name: str

    def send(self, event_id: str, event: Event) -> None:
        """Deliver the event once, or raise FeedError."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    """One receiver. Its `name` leaves out the login, path and query, where secrets are kept."""

    def __init__(self, url: str, timeout: float = 10) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not _fits_a_header(url):
            raise ReadError("A webhook is an http:// or https:// URL, in ASCII and without spaces")
        host = parts.netloc.rpartition("@")[2]
        self.name = f"{parts.scheme}://{host}"
        self._url = parts._replace(netloc=host).geturl()
        self._timeout = timeout
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._headers = {"Content-Type": "application/json", "User-Agent": "valvewatch"}
        if token := os.environ.get("VALVEWATCH_WEBHOOK_TOKEN", "").strip():
            if not _fits_a_header(token):
                raise ReadError("VALVEWATCH_WEBHOOK_TOKEN must be ASCII without spaces")
            self._headers["Authorization"] = f"Bearer {token}"
        elif parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def send(self, event_id: str, event: Event) -> None:
        """Post the event once. Raises FeedError unless the answer is 2xx."""
        body = json.dumps({**event, "id": event_id}).encode()
        headers = {**self._headers, "Idempotency-Key": event_id}
        request = urllib.request.Request(self._url, body, headers)
        try:
            self._opener.open(request, timeout=self._timeout).close()
        except urllib.error.HTTPError as error:
            error.close()
            raise FeedError(f"{self.name} answered {error.code}") from None
        except OSError as error:
            raise FeedError(f"{self.name}: {getattr(error, 'reason', error)}") from None
        except http.client.HTTPException:  # Its text may quote the URL.
            raise FeedError(f"{self.name} did not answer in HTTP") from None


def _fits_a_header(text: str) -> bool:
    return all("!" <= letter <= "~" for letter in text)


class Deliverer:
    """While entered, a thread empties the outbox. A failed event is retried before any other."""

    def __init__(self, receiver: Receiver, outbox: Outbox, first_delay: float = 1) -> None:
        self.failures = 0
        self._receiver = receiver
        self._outbox = outbox
        self._first_delay = first_delay
        self._news = threading.Event()
        self._closing = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="webhook", daemon=True)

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
                self.failures += 1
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
