"""Recorded values from a PI Data Archive, through PI Web API."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from connectors.address import Address
from connectors.errors import ReadError
from connectors.files.window import as_microseconds
from connectors.files.zones import as_datetime
from connectors.history.historian import Historian
from connectors.history.pi_api import AnswerError, Item, PiWebApi, raise_errors
from connectors.states import number_of, numbers_of
from connectors.streams.source import Batch
from connectors.streams.unchanged import Reading, table_of
from connectors.words import to_number

MOST_VALUES = 20_000  # in one answer; the server's own limit is 150,000 unless it was lowered
STREAMS = 10  # in one request, whose URL must stay under 2,048 letters
FIELDS = "WebException;" + ";".join(
    f"Items.{field}"
    for field in (
        *("WebId", "Errors", "WebException", "Items.Errors"),
        *("Items.Timestamp", "Items.Value", "Items.Good", "Items.Questionable"),
    )
)


class PiHistorian(Historian):
    def __init__(self, address: Address) -> None:
        super().__init__()
        address.allow_options(("server", "plain_password"))
        self._api = PiWebApi(address)
        self._points: dict[str, Item] = {}  # by tag, with the WebId
        self._sets: dict[str, dict[int, float]] = {}  # each digital set's numbers, by state
        self._most = MOST_VALUES
        self._server = self._choose_server(address.options.get("server"))
        self.name = f"{self._api.base}?server={self._server['Name']}"

    def _requests(self, tags: Sequence[str], start: int, end: int) -> Iterator[Batch]:
        for tag in tags:
            if tag not in self._points and tag not in self.missing:
                with self._sparing_the_others(tag):
                    self._look_up(tag)
                yield Batch()
        found = [tag for tag in tags if tag in self._points]
        alone = [tag for tag in found if tag in self.broken]
        found = [tag for tag in found if tag not in self.broken]
        for first in range(0, len(found), STREAMS):
            some = found[first : first + STREAMS]
            try:
                streams = self._recorded(some, _text(start), _text(end))
                yield self._batch(streams)
            except AnswerError:  # which does not always say whose fault it is
                alone += some
                continue
            # The count may be a limit for each stream, be shared out, or be used up by the first.
            used_up = sum(map(len, streams.values())) >= self._most
            for tag, items in streams.items():
                if used_up or len(items) >= self._most // len(some):
                    with self._sparing_the_others(tag):
                        yield from self._rest(tag, items, start, end)
        for tag in alone:
            with self._sparing_the_others(tag):
                self._look_up(tag)  # A point that was made anew has another WebId.
                if tag in self._points:
                    yield from self._rest(tag, [], start, end)
            yield Batch()

    @contextmanager
    def _sparing_the_others(self, tag: str) -> Iterator[None]:
        try:
            yield
        except AnswerError as error:
            self._failing[tag] = str(error)

    def _rest(self, tag: str, items: list[Item], start: int, end: int) -> Iterator[Batch]:
        """Go on from the last value, which the next page begins with."""
        while True:
            last = items[-1]["Timestamp"] if items else _text(start)
            known = sum(item["Timestamp"] == last for item in items)
            items = self._recorded([tag], last, _text(end))[tag]
            yield self._batch({tag: items[known:]})
            if len(items) < self._most:
                return
            if len(items) <= known:
                raise AnswerError(f"it has too many values at {last} to read past", 200)

    def _recorded(self, tags: list[str], start: str, end: str) -> dict[str, list[Item]]:
        web_ids, before = [self._points[tag].get("WebId") for tag in tags], self._most
        while True:
            try:
                answer = self._api.get(
                    "streamsets/recorded",
                    webId=web_ids,
                    startTime=start,
                    endTime=end,
                    boundaryType="Inside",
                    maxCount=self._most,
                    selectedFields=FIELDS,
                )
                break
            except AnswerError as error:  # as it refuses a count above its own limit
                if error.status not in (400, 413) or self._most < 20:
                    self._most = before
                    raise
                self._most //= 2
        streams = {stream.get("WebId"): stream for stream in answer.get("Items") or ()}
        found = {}
        for tag, web_id in zip(tags, web_ids, strict=True):
            stream = streams.get(web_id, {"Errors": "it was left out of the answer"})
            found[tag] = stream.get("Items") or []
            for part in (stream, *found[tag]):  # An error among the values may hide any number.
                raise_errors(part)
        return found

    def _batch(self, streams: dict[str, list[Item]]) -> Batch:
        readings = [
            Reading(tag, _time(item["Timestamp"]), self._value(tag, item))
            for tag, items in streams.items()
            for item in items
        ]
        return Batch([table_of(readings)])

    def _value(self, tag: str, item: Item) -> float:
        value = item.get("Value")
        if not item.get("Good", True) or item.get("Questionable"):
            return math.nan
        if isinstance(value, dict) and isinstance(state := value.get("Value"), int):
            if value.get("IsSystem"):
                return math.nan
            return self._states(tag).get(state, number_of(str(value.get("Name")), state))
        return float(value) if isinstance(value, int | float) else to_number(str(value))

    def _states(self, tag: str) -> dict[int, float]:
        """Give the number of each state in a tag's set, or of none if that cannot be seen."""
        point, (database, bar, _) = self._points[tag], tag.partition("|")
        if bar:  # An attribute's set is in its AF database.
            name = point.get("TypeQualifier")
            path = "\\".join([*database.split("\\")[:4], f"EnumerationSets[{name}]"])
        else:
            name = path = point.get("DigitalSetName", "")
        if name and path not in self._sets:
            try:
                self._sets[path] = numbers_of(self._names_in(path, bool(bar)))
            except AnswerError as error:
                if error.status not in (400, 403, 404):
                    raise
                self._sets[path] = {}
        return self._sets.get(path, {})

    def _names_in(self, path: str, in_af: bool) -> dict[int, str]:
        if in_af:
            sets = [self._api.get("enumerationsets", path=path)]
        else:
            every = self._api.items("dataservers", self._server.get("WebId"), "enumerationsets")
            sets = [one for one in every if str(one.get("Name")).casefold() == path.casefold()]
        return {
            state["Value"]: state["Name"]
            for one in sets
            for state in self._api.items("enumerationsets", one.get("WebId"), "enumerationvalues")
        }

    def _look_up(self, tag: str) -> None:
        path = tag if tag.startswith("\\\\") else f"\\\\{self._server['Name']}\\{tag}"
        try:
            self._points[tag] = self._api.get("attributes" if "|" in path else "points", path=path)
        except AnswerError as error:
            if error.status not in (400, 404):
                raise
            self.missing[tag] = reason = "there is no such point, or the login may not see it"
            if self._points.pop(tag, None):
                self.broken[tag] = reason

    def _choose_server(self, given: str | None) -> Item:
        try:
            servers = self._api.items("dataservers")
        except AnswerError as error:
            if error.status == 404:
                raise ReadError(f"There is no PI Web API at {self._api.base}") from None
            raise
        names = [str(one.get("Name")) for one in servers]
        fitting = [name for name in names if not given or name.casefold() == given.casefold()]
        if len(fitting) != 1:
            raise ReadError(
                f"Add ?server= to {self._api.base}, with one of: {', '.join(names) or 'none'}"
            )
        return servers[names.index(fitting[0])]


def _time(text: str) -> int:
    return as_microseconds(datetime.fromisoformat(text))


def _text(time: int) -> str:
    return as_datetime(time).isoformat().replace("+00:00", "Z")
