"""Requests to PI Web API: the login, and the errors that an answer may hold."""

import base64
import importlib.util
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from connectors.address import Address
from connectors.errors import FeedError, LoginError, ReadError, StatusError, installing
from connectors.web import Site, fits_a_header

Item = dict[str, Any]
_OF_THE_SERVER = (408, 425, 429, 503)  # statuses that say nothing of what was asked for


class AnswerError(StatusError):
    """The server works, but cannot give what was asked for."""


class PiWebApi:
    def __init__(self, address: Address) -> None:
        encrypted = address.scheme == "https"
        self.base = f"{address.scheme}://{address.servers}/{address.path.strip('/') or 'piwebapi'}"
        self._address = address
        self._site = Site(self.base, 120, address.tls() if encrypted else None)
        username, password = address.login(encrypted)
        if token := address.secret("TOKEN", encrypted):
            if not fits_a_header(token):
                raise ReadError(f"{address.variable('TOKEN')} must be ASCII without spaces")
            self._site.headers["Authorization"] = f"Bearer {token}"
        elif username:
            self._site.log_in(username, password or "")
        self._uses_kerberos = False

    def get(self, resource: str, **parameters: Any) -> Item:
        url = f"{self.base}/{resource}?{urlencode(parameters, doseq=True, quote_via=quote)}"
        try:
            answer = msgspec.json.decode(self._request(url), type=Item)
        except msgspec.DecodeError:
            raise FeedError(f"{self.base} did not answer as PI Web API does") from None
        raise_errors(answer)
        return answer

    def items(self, *steps: object) -> list[Item]:
        return self.get("/".join(quote(str(step), safe="") for step in steps)).get("Items") or []

    def _request(self, url: str) -> bytes:
        login = {"Authorization": self._ticket()} if self._uses_kerberos else {}
        try:
            return self._site.request(url, None, {"Accept": "application/json", **login})
        except StatusError as error:
            if error.status in _OF_THE_SERVER:
                raise
            if error.status != 401:
                raise AnswerError(str(error), error.status) from None
            if login or "Authorization" in self._site.headers:
                raise self._refusal(str(error)) from None
        self._uses_kerberos = True
        return self._request(url)

    def _ticket(self) -> str:
        """Each request needs its own, as a server refuses one that it has seen."""
        address = self._address
        if not (address.scheme == "https" or address.may_be_plain):
            raise self._refusal(f"{self.base} needs a login, and Kerberos needs https://")
        if importlib.util.find_spec("spnego") is None:
            raise self._refusal(
                f"{self.base} needs a login. For Kerberos, {installing('kerberos')}"
            )
        import spnego

        try:
            context = spnego.client(hostname=address.host, service="HTTP", protocol="kerberos")
            return f"Negotiate {base64.b64encode(context.step() or b'').decode()}"
        except (spnego.exceptions.SpnegoError, ValueError, ImportError) as error:
            cause = f"{self.base} needs a login, and Kerberos has no ticket for it ({error})"
            raise FeedError(f"{cause}. Run kinit, or set {self._variables()}.") from None

    def _refusal(self, cause: str) -> LoginError:
        return LoginError(f"{cause}. Check {self._variables()}.")

    def _variables(self) -> str:
        return ", ".join(map(self._address.variable, ("USERNAME", "PASSWORD", "TOKEN")))


def raise_errors(part: Item) -> None:
    """An answer of 200 that failed part of the way through ends with a `WebException`."""
    if failure := part.get("WebException") or part.get("Errors"):
        raise AnswerError(f"the answer has the error {str(failure)[:300]!r}", 200)
