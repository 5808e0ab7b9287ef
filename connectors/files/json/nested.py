"""Finds the readings in JSON of any nesting, and gives each as a flat object.

An object's time, valve, name and quality hold for all that lies within it. A reading is the `value`
of an object or, in one that has none, each other number. Its tag is the names and keys that lead to
it, joined by dots.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from connectors.files import names
from connectors.files.json.keys import ABSENT, Object, Parts, grade_of, is_flat, is_moment, parts_of
from connectors.files.json.lists import record_of, with_records
from connectors.files.json.naming import Namer, Place, is_message_id
from connectors.files.numbers import may_be_reading
from connectors.files.options import ReadOptions, named_fields
from connectors.files.quality import codes_in
from connectors.states import SeenSets, State
from connectors.words import word_code

Row = dict[str, Any]

BAD = "NaN"
_AN_ID = re.compile(r"[a-z]I[dD]$|_id$")
_CONTAINER = re.compile(  # keys that name no tag
    r".*values|vals|items|d|data|dataset|payload|fields|metrics|messages|readings|tags|records|rows"
    r"|results?|series|samples|(?:data)?points|entries|measurements|telemetry|reported|history"
)


class Finder:
    """Where the `known` tags are given, a reading takes the one that its path ends with.

    >>> Finder(ReadOptions()).rows({"ts": 1741079560, "vals": [{"id": "FT101", "val": 118.2}]})
    [{'time': 1741079560, 'tag': 'FT101', 'value': 118.2}]
    """

    def __init__(self, options: ReadOptions, known: Collection[str] = (), name: str = "") -> None:
        """`name` is the tag of a value that nothing else names."""
        self._fields = {w: n.split(".") for w, n in named_fields(options.fields).items()}
        self._trusted = codes_in(options.good_quality)
        self._namer = Namer(known, name)
        self.knows, self.states = self._namer.knows, SeenSets()

    def is_table_row(self, document: Object) -> bool:
        """Say whether an object needs no search, as it could be a line of a table."""
        return is_flat(document) and not self._fields

    def rows(self, document: Any, topic: str = "") -> list[Row]:
        """A row's time is None if the document has none. A `topic` is the start of every path."""
        self.states.number(rows := self.unnumbered(document, topic))
        return rows

    def unnumbered(self, document: Any, topic: str = "") -> list[Row]:
        levels = tuple(topic.split("/")[-16:]) if topic else ()
        found = list(self._walk(document, Place()))
        return [
            {"time": place.time}
            | self._namer.name(place, levels, alone=len(found) == 1)
            | _measured(place, value)
            for place, value in found
        ]

    def _walk(self, node: Any, place: Place) -> Iterator[tuple[Place, Any]]:
        if isinstance(node, dict):
            yield from self._object(node, place)
        elif not isinstance(node, list):
            yield place, node
        else:
            for item in node:
                if isinstance(item, list):
                    item = record_of(item)
                if isinstance(item, dict):
                    yield from self._object(item, place)

    def _object(self, node: Object, place: Place) -> Iterator[tuple[Place, Any]]:
        parts = parts_of(with_records(node), self._trusted, self._spelled(node, place.keys))
        if parts.has_value and "tag" not in self._fields:
            parts.names = self._names(parts, place)
        place = _within(place, parts)
        if parts.has_value:
            below = place._replace(keys=(*place.keys, "value"))
            yield from self._walk(state_of(parts.value), below)
            return
        inner = {key: cell for key, cell in parts.rest.items() if self._leads_on(key, cell, parts)}
        found = False
        for key, cell in inner.items():
            below = self._graded(self._below(place, key, cell, len(inner) == 1), key, parts)
            for reading in self._walk(cell, below):
                found = True
                yield reading
        if not (found or place.grade.good) and (place.path or place.aliases):
            yield place, None  # the gateway sent an error in place of the value

    def _names(self, parts: Parts, place: Place) -> list[str]:
        """Where no usual key names a value, other text beside it may."""
        if known := [name for name in parts.names if self.knows(name)]:
            return known + parts.names
        texts = [cell for cell in parts.rest.values() if isinstance(cell, str)]
        if all(map(is_message_id, parts.names)) and not place.path:
            likely = [*filter(self.knows, texts), *filter(names.INSTRUMENT.fullmatch, texts)]
            return likely[:1] + parts.names
        return parts.names

    def _leads_on(self, key: str, cell: Any, parts: Parts) -> bool:
        """Say whether a key's cell is a reading, or may hold some."""
        if isinstance(cell, dict | list):
            return True
        stem = names.QUALITY_SUFFIX.sub("", key)
        if "value" in self._fields or (stem != key and stem in parts.rest and _grades(cell)):
            return False
        if _AN_ID.search(key):
            return self.knows(key)
        if isinstance(cell, str):
            return self.knows(key) or (may_be_reading(cell) and not names.INSTRUMENT.match(cell))
        return cell is not None

    def _below(self, place: Place, key: str, cell: Any, only: bool) -> Place:
        """Step to a key. The `only` field of a series is known by the series' labels too."""
        in_series, keys = place.keys[-1:] == ("fields",), (*place.keys, key)
        if is_moment(key):
            return place._replace(keys=keys, time=key)
        spelled = any(key in path for path in self._fields.values())
        if isinstance(cell, dict | list) and (spelled or _is_container(key, cell)):
            return place._replace(keys=keys)
        path = (key,) if in_series and names.INSTRUMENT.fullmatch(key) else (*place.path, key)
        nodes = [one for one in place.aliases if ";s=" in one and in_series and only]
        return place._replace(keys=keys, path=path, aliases=tuple(nodes))

    def _graded(self, place: Place, key: str, parts: Parts) -> Place:
        """Apply a quality that is for one key alone, such as `FT101_quality`."""
        suffixes = ("_quality", ".quality", "_Quality", ".Quality", "_q", "_status", ".status")
        own = (place.grades or {}).get(key)
        if cells := [cell for end in suffixes if _grades(cell := parts.rest.get(key + end))]:
            own = grade_of("quality", cells[0], [], self._trusted)
        return place._replace(grade=place.grade.joined(own)) if own else place

    def _spelled(self, node: Object, keys: tuple[str, ...]) -> dict[str, Any]:
        """Look up each path of `--fields` from here, where the way here may be its start."""
        found = dict.fromkeys(self._fields, ABSENT)
        for what, path in self._fields.items():
            for done in range(len(path)):
                if not done or list(keys[-done:]) == path[:done]:
                    cell = node.get(".".join(path[done:]), ABSENT)
                    cell = _look_up(node, path[done:]) if cell is ABSENT else cell
                    found[what] = found[what] if cell is ABSENT else cell
        return found


def _measured(place: Place, value: Any) -> Row:
    good, code = place.grade
    row: Row = {"value": value if good and value == value else BAD}
    if good and code is not None:
        row["quality"] = code
    return row | {"unit": place.unit} if place.unit else row


def _within(place: Place, parts: Parts) -> Place:
    own = parts.names[:1]
    if place.keys[-1:] == ("value",) and (place.path or place.aliases) and parts.has_value:
        own = []  # the name of a state or a type
    if not parts.has_value and own and is_message_id(own[0]):
        own = [name for name in parts.names if not is_message_id(name)][:1]
    if parts.labels is not None:  # a series: its measurement, labels and field
        own = [] if parts.valve else [*own, *parts.labels]
    last = "".join(place.path[-1:]).rpartition("/")[2]
    return Place(
        place.time if parts.time is None else parts.time,
        parts.valve or place.valve,
        place.path + tuple(name for name in own if name != last),
        (*parts.names, *(parts.labels or ())) or place.aliases,
        place.grade.joined(parts.grade),
        parts.grades or place.grades,
        parts.unit or place.unit,
        place.keys,
    )


def _grades(cell: Any) -> bool:
    return isinstance(cell, int) or (isinstance(cell, str) and word_code(cell) is None)


def _is_container(key: str, cell: Any) -> bool:
    """A list of objects that name themselves is only a container too, whatever it is called."""
    first = cell[0] if isinstance(cell, list) and cell else None
    self_named = isinstance(first, dict) and any(names.key(one) in names.TAG for one in first)
    return self_named or bool(_CONTAINER.fullmatch(names.key(key)))


def state_of(value: Any) -> Any:
    """A digital state's name counts too, since each plant numbers them its own way."""
    if isinstance(value, dict) and "Value" in value and isinstance(name := value.get("Name"), str):
        if value.get("IsSystem"):
            return BAD
        if isinstance(value["Value"], int):
            return State(name, value["Value"])
        return value["Value"] if word_code(name) is None else name
    return value


def _look_up(node: Any, path: list[str]) -> Any:
    for key in path:
        node = node.get(key, ABSENT) if isinstance(node, Mapping) else ABSENT
    return node
