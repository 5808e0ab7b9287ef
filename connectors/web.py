"""HTTP requests that keep their secrets: no redirect is followed, and no error repeats a URL."""

import base64
import email.utils
import http.client
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from urllib.parse import urlsplit

from connectors.address import is_loopback
from connectors.errors import BusyError, FeedError, RefusedError, StatusError

LONGEST_WAIT = 3600  # seconds, whatever a server asks for
MOST_BYTES = 256 << 20


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Site:
    """One server. Its `name` leaves out the login, path and query, where secrets are kept."""

    def __init__(self, url: str, timeout: float, tls: ssl.SSLContext | None = None) -> None:
        parts = urlsplit(url)
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.headers = {"User-Agent": "valvewatch"}
        self._timeout = timeout
        # What is meant for this machine must not leave it by way of http_proxy.
        proxies = urllib.request.ProxyHandler({} if is_loopback(parts.hostname or "") else None)
        secure = urllib.request.HTTPSHandler(context=tls)
        self._opener = urllib.request.build_opener(_NoRedirects, proxies, secure)

    def log_in(self, username: str, password: str) -> None:
        login = base64.b64encode(f"{username}:{password}".encode()).decode()
        self.headers["Authorization"] = f"Basic {login}"

    def request(self, url: str, body: bytes | None, headers: Mapping[str, str]) -> bytes:
        """Post the `body` or, with none, get the answer. Raises FeedError unless that is 2xx."""
        request = urllib.request.Request(url, body, {**self.headers, **headers})
        try:
            with self._opener.open(request, timeout=self._timeout) as answer:
                return bytes(answer.read(MOST_BYTES)) if body is None else b""
        except urllib.error.HTTPError as error:
            with error:
                raise self._failure(error.code, error.headers.get("Retry-After")) from None
        except OSError as error:
            raise FeedError(f"{self.name}: {getattr(error, 'reason', error)}") from None
        except http.client.HTTPException:  # Its text may quote the URL.
            raise FeedError(f"{self.name} did not answer in HTTP") from None

    def _failure(self, status: int, retry_after: str | None) -> FeedError:
        message = f"{self.name} answered {status}"
        if retry_after or status == 429:
            return BusyError(message, min(_seconds(retry_after or ""), LONGEST_WAIT))
        if 400 <= status < 500 and status not in (408, 425):
            return RefusedError(message, status)
        return StatusError(message, status)


def fits_a_header(text: str) -> bool:
    return all("!" <= letter <= "~" for letter in text)


def _seconds(retry_after: str) -> float:
    if retry_after.strip().isdecimal():
        return float(retry_after)
    moment = email.utils.parsedate_tz(retry_after)
    return max(email.utils.mktime_tz(moment) - time.time(), 0) if moment else 0
