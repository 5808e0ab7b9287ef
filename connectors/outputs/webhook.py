"""Posts an alarm event to a URL."""

import base64
import http.client
import json
import os
import urllib.error
import urllib.request
from urllib.parse import unquote, urlsplit

from connectors.errors import FeedError, ReadError
from connectors.outputs.delivery import Event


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
