"""Joins a monitor's outbox to the services that reach people."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from connectors.outputs.delivery import Deliverer
from connectors.outputs.notifier import Notifier, notifiers
from pipeline.errors import InputError
from pipeline.jobs.maintenance.notices import DIGEST_DAYS, Audience, Notices
from pipeline.store.alarms import KINDS
from pipeline.store.database import Store
from pipeline.store.outbox import Outbox, hand_over
from pipeline.store.register import checked_rank
from valvewatch.api.records import Names, each

PREFIX = "notify "  # of the destinations that are people
LOCAL_PAGE = "http://127.0.0.1:8750/"  # where `valvewatch serve` is by default


class People:
    def __init__(
        self, urls: Names, kinds: Names, criticality: str, digest: str | None, page: str | None
    ) -> None:
        if digest not in (None, *DIGEST_DAYS):
            raise InputError("--digest is daily or weekly")
        if digest and not urls:
            raise InputError("--digest needs --notify")
        if page and not re.fullmatch(r"https?://[^\s#@]+", page):
            raise InputError("--page-url is an address such as https://valves.example.com/")
        rank = checked_rank(criticality)
        self._audience = Audience(_kinds(each(kinds)), rank, digest, page or LOCAL_PAGE)
        self.destinations: dict[str, Notifier] = {}
        alike: Counter[str] = Counter()
        for number, url in enumerate(dict.fromkeys(filter(None, each(urls))), 1):
            for notifier in notifiers(url, number):
                alike[notifier.key] += 1
                self.destinations[f"{PREFIX}{notifier.key} {alike[notifier.key]}"] = notifier

    @contextmanager
    def notified(
        self, store: Store, monitor: int, chosen: Sequence[str]
    ) -> Iterator[list[tuple[Deliverer, Outbox]]]:
        """Each recipient has a thread of its own, so that one who cannot be told stops no other."""
        if self.destinations:
            with store.writing() as connection:
                hand_over(connection, monitor, chosen, PREFIX, self.destinations)
        with ExitStack() as stack:
            deliveries = []
            for destination, notifier in self.destinations.items():
                notices = Notices(store, monitor, destination, self._audience)
                deliveries.append(
                    (stack.enter_context(Deliverer(notifier, notices)), notices.events)
                )
                stack.callback(notices.hurry)
            yield deliveries


def _kinds(given: Sequence[str]) -> set[str]:
    kinds = set(" ".join(given).replace(",", " ").lower().split()) - {"none"}
    if not kinds.issubset(KINDS):
        raise InputError(f"--notify-kind is some of {', '.join(KINDS)}, or none")
    return kinds
