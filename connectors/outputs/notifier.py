"""Sends a message to people through Apprise: e-mail, Teams, Slack and the rest."""

import hashlib
import logging
import threading
from importlib.util import find_spec
from typing import Any

from connectors.errors import FeedError, ReadError
from connectors.outputs.delivery import Event

MOST_PARTS = 8  # of a message that is too long for its service; its most urgent part comes first


class Notifier:
    """One recipient. Its URL is a secret, so no attribute, error or log line repeats it."""

    def __init__(self, service: Any, name: str, turn: "threading.Lock") -> None:
        import apprise

        self.name, self._turn = name, turn
        # Of the URL with its secrets masked, so that a new password finds its waiting messages.
        self.key = hashlib.blake2b(service.url(privacy=True).encode(), digest_size=6).hexdigest()
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # which the service would refuse
            service.overflow_mode = apprise.OverflowMode.SPLIT
        self._longest = MOST_PARTS * service.body_maxlen
        self._sender = apprise.Apprise(service, service.asset)

    def send(self, event_id: str, event: Event) -> None:
        """Send a message with a `title`, a `body` of plain text, and whether it is `urgent`."""
        level, body = "failure" if event["urgent"] else "info", event["body"]
        body = body if len(body) <= self._longest else f"{body[: self._longest]}..."
        with self._turn:
            taken = self._sender.notify(body, event["title"], level, body_format="text")
        if not taken:
            raise FeedError(
                f"{self.name} did not take a notification; see why with `apprise -vv -b test URL`"
            )


def notifiers(url: str, number: int = 1) -> list[Notifier]:
    """Give one for each recipient of an Apprise URL.

    Apprise says only whether all were reached, so one dead address would have the others told again
    at every try. They take turns, since a server allows one account few connections.
    """
    whole, turn = _service(url, number), threading.Lock()
    name, targets = f"{whole.service_name} (URL {number})", vars(whole).get("targets")
    # Where a service counts its targets otherwise, it sends to several in one request.
    targets = list(targets) if isinstance(targets, list) and len(targets) == len(whole) else []
    mail = type(whole).__name__ == "NotifyEmail"
    if mail:
        copied = (whole.cc | whole.bcc) - {address for _, address in targets}
        targets += [(whole.names.get(address, False), address) for address in sorted(copied)]
    if len(targets) < 2:
        return [Notifier(whole, name, turn)]
    found = []
    for place, target in enumerate(targets, 1):
        service = _service(url, number)
        service.targets = [target]
        if mail:
            service.cc, service.bcc = set(), set()
        found.append(Notifier(service, f"Recipient {place} of {name}", turn))
    return found


def _service(url: str, number: int) -> Any:
    if not find_spec("apprise"):
        raise FeedError("--notify needs an extra: pip install '.[notify]'")
    import apprise

    # Apprise quotes URLs and servers' answers in its log.
    chatter = logging.getLogger("apprise")
    chatter.propagate, chatter.handlers = False, [logging.NullHandler()]
    asset = apprise.AppriseAsset(app_id="valvewatch", app_desc="valvewatch", async_mode=False)
    asset.image_url_mask = asset.image_url_logo = ""  # which a reader's program would fetch
    if (service := apprise.Apprise.instantiate(url.strip(), asset)) is None:
        raise ReadError(
            f"--notify: URL {number} is not one that Apprise knows, such as "
            "mailtos://user:password@smtp.example.com?to=me@example.com"
        )
    return service
