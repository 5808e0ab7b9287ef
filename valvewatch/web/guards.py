"""Keeps strangers, and other sites open in the same browser, away from the fleet page."""

import hmac
import ipaddress
import re

from flask import Flask, Response, abort, request

HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself carries the rest
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guard(app: Flask, token: str | None) -> None:
    @app.before_request
    def admit() -> None:
        if token:
            _require(token)
        # A site whose name is pointed at this machine would count as the page's own origin.
        elif not is_loopback(re.sub(r":\d+$", "", request.host).strip("[]")):
            abort(403, "without a token, the page answers only as localhost")
        if request.method == "POST" and not _is_own_request():
            abort(403, "another site may not act on alarms")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response


def _require(token: str) -> None:
    """Take the token as a password or a bearer token; never from the address, which gets logged."""
    login = request.authorization
    given = (login.token or login.password or "") if login else ""
    if not hmac.compare_digest(given.encode(), token.encode()):
        challenge = {"WWW-Authenticate": 'Basic realm="valvewatch", charset="UTF-8"'}
        abort(Response("Give the token as the password.", 401, challenge, "text/plain"))


def _is_own_request() -> bool:
    # Browsers send the first header only over HTTPS or to loopback; scripts send neither.
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return request.origin in (None, f"http://{request.host}", f"https://{request.host}")
