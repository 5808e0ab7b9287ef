"""Sorts the keys of one JSON object into what dates, names, grades and holds its readings."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from connectors.files import names
from connectors.files.numbers import NUMBER
from connectors.files.quality import Code, code_of, is_quality_word, known_meaning, verdict
from connectors.files.times import CLOCK, DATE, MOMENT

Object = Mapping[str, Any]

ABSENT = object()  # what a path of --fields leads to where it leads nowhere
_VALUE = {*names.VALUE, "v", "body", "boolvalue", "numberdouble", "data", "payload", "result"}
_VALUE_IF_ALONE = ("v", "data", "payload", "result")  # V may be a voltage, among several tags
_QUALITY = {*names.QUALITY, "statusflags", "errors", "errorcode", "valuequality", "qualitygood"}
_ALSO_A_TAG = {*names.CONDITION, "q", "qc", "status", "flag", "flags", "confidence"}
_IN_A_STATUS = re.compile(
    r"code|value|name|symbol|type|message|description|text|.*(?:quality|status)"
)
_NAME_IF_TEXT = ("target", "key", "label", "topic")
_ABOUT = ("meta", "metadata", "header", "headers", "properties", "labels", "context", "info")
_BOOKKEEPING = re.compile(
    r"seq|sequence(?:number|no)?|.*(?:version|picoseconds)|(?:data|array|message|value)?type"
    r"|(?:message|msg|writer|datasetwriter|publisher|web|request|client)id|uuid|host|links|count"
    r"|substituted|annotated|is(?:historical|transient|string)|qos|retain"
)
_UNIT = {*names.UNIT, "unitsabbreviation", "engunit", "u"}
_ANOTHER_TIME = re.compile(
    r".*(?:time|timestamp|timeinseconds|epoch|(?:ed|en)at|sampled)(?:unix)?(?:ms|millis|nano|utc)?"
    r"|origin"
)


class Grade(NamedTuple):
    good: bool = True
    code: Code | None = None  # a quality whose meaning nothing here gives

    def joined(self, inner: "Grade") -> "Grade":
        return Grade(self.good and inner.good, self.code if inner.code is None else inner.code)


@dataclass
class Parts:
    time: Any = None
    valve: tuple[str, Any] | None = None  # with its key
    names: list[str] = field(default_factory=list)  # best first
    labels: list[str] | None = None  # of a series, as in Telegraf's `tags`
    grade: Grade = field(default_factory=Grade)
    grades: dict[str, Grade] = field(default_factory=dict)  # of single readings, by their keys
    unit: str | None = None
    has_value: bool = False
    value: Any = None
    rest: dict[str, Any] = field(default_factory=dict)


def parts_of(node: Object, trusted: set[Code], spelled: Mapping[str, Any]) -> Parts:
    """`trusted` are the user's good codes, and `spelled` what `--fields` finds in this object."""
    node, parts = _with_what_is_about_it(node), Parts()
    keys = [names.key(key) for key in node]
    found: dict[str, list[tuple[int, str, Any]]] = {}
    for key, cell in node.items():
        what, rank = _role(key)
        if _are_labels(key, cell, keys):
            parts.labels = [str(v) for k, v in cell.items() if _role(k)[0] in ("", "tag", "unit")]
        elif what and _fits(what, key, cell, node):
            found.setdefault(what, []).append((rank, key, cell))
        elif what != "bookkeeping" or isinstance(cell, list):
            parts.rest[key] = cell
    for what, cell in spelled.items():
        found[what] = [] if cell is ABSENT else [(0, what, cell)]
    for some in found.values():
        some.sort(key=lambda one: (one[2] is None, one[0]))

    if times := found.get("time"):
        fractions = [(key, cell) for _, key, cell in found.get("fraction", []) + times[1:]]
        parts.time = _time(times[0][2], dict(fractions))
    elif "time" not in spelled:
        dated = (k for k, cell in parts.rest.items() if is_moment(cell) and ":" in str(cell))
        parts.time = parts.rest.pop(next(dated, ""), None)
    parts.valve = next(((key, cell) for _, key, cell in found.get("valve", [])), None)
    parts.names = [str(cell) for _, _, cell in found.get("tag", []) if cell is not None]
    if values := found.get("value"):
        parts.has_value, parts.value = True, values[0][2]
    parts.unit = next((cell for _, _, cell in found.get("unit", [])), None)
    for _, key, cell in found.get("quality", []):
        if _is_by_tag(key, cell):
            parts.grades |= {k: grade_of(key, one, keys, trusted) for k, one in cell.items()}
        else:
            parts.grade = parts.grade.joined(grade_of(key, cell, keys, trusted))
    return parts


def is_flat(node: Object) -> bool:
    return {dict, list}.isdisjoint(map(type, node.values()))


def is_time(key: str, cell: Any) -> bool:
    return _role(key)[0] == "time" and _fits("time", key, cell, {})


@functools.lru_cache(50_000)
def _role(key: str) -> tuple[str, int]:
    """Say what a key may stand for, and how far it ranks behind others that may."""
    plain = names.key(key)
    if names.TIME.fullmatch(plain) and plain != "data":
        return "time", ("server" in plain) + ("source" not in plain) + 2 * (plain == "t")
    if names.per_second(key):
        return "fraction", 0
    if _ANOTHER_TIME.fullmatch(plain):
        return "time", 5
    for what, known in ("valve", names.VALVE), ("tag", names.TAG), ("value", names.VALUE):
        if plain in known:
            return what, known.index(plain)
    if plain in _VALUE or plain in _NAME_IF_TEXT or names.TAG_NUMBER.fullmatch(plain):
        return "value" if plain in _VALUE else "tag", 99
    if plain in _QUALITY or plain in _ALSO_A_TAG or names.FLAG.fullmatch(plain):
        return "quality", 0
    if plain in _UNIT:
        return "unit", 0
    if plain in ("externalid", "resourcename"):
        return "tag", 0
    if plain in names.DESCRIPTION or _BOOKKEEPING.fullmatch(plain):
        return "bookkeeping", 0
    return "", 0


def _fits(what: str, key: str, cell: Any, node: Object) -> bool:
    """Say whether a key means here what it may mean. A flow may well be called Q."""
    plain = names.key(key)
    if what == "time":
        return is_moment(cell) or (_role(key)[1] < 2 and plain != "t")
    if what == "value" and plain in _VALUE_IF_ALONE:
        others = (one for k, one in node.items() if k != key and _role(k)[0] in ("", "value"))
        named = any(names.key(other) in names.TAG for other in node)
        alone = all(isinstance(one, str) and not NUMBER.match(one) for one in others)
        return (named or alone) if plain == "v" else alone and isinstance(cell, int | float)
    if what == "quality" and (plain in _ALSO_A_TAG or plain not in _QUALITY):
        return _is_quality(plain, cell, node)
    if what in ("valve", "tag"):
        return isinstance(cell, str if plain in _NAME_IF_TEXT else str | int | None)
    return isinstance(cell, str) if what == "unit" else what in ("value", "quality", "fraction")


def _is_quality(key: str, cell: Any, node: Object) -> bool:
    keys = set(map(names.key, node))
    valued = not _VALUE.isdisjoint(keys - {"data", "payload", "result"})
    worded = isinstance(cell, str) and is_quality_word(cell)
    if key not in names.QUALITY and key != "error":  # A device's state grades none of its readings.
        return valued and (worded or (cell in (0, 1) and bool(names.FLAG.fullmatch(key))))
    if isinstance(cell, dict):
        return all(not isinstance(one, float | dict | list) for one in cell.values())
    of_a_message = key == "status" and "payload" in keys
    in_place_of_a_value = key == "error" and len(keys) <= 3 and not keys.isdisjoint(names.TAG)
    return worded or valued or of_a_message or in_place_of_a_value


def is_moment(cell: Any) -> bool:
    if isinstance(cell, str):
        return len(cell) < 80 and bool(MOMENT.fullmatch(cell) or re.fullmatch(r"\d{10,19}", cell))
    return isinstance(cell, int | float) and cell >= 3e8


def _are_labels(key: str, cell: Any, keys: Iterable[str]) -> bool:
    if key.lower() not in ("tags", "metric") or not (isinstance(cell, dict) and is_flat(cell)):
        return False
    return not {"fields", "values", *names.VALUE}.isdisjoint(keys)


def _is_by_tag(key: str, cell: Any) -> bool:
    """Tell `{"FT101": "Bad"}` from a status such as `{"code": 0}`."""
    if not isinstance(cell, dict) or names.key(key) == "statusflags":
        return False
    return not any(_IN_A_STATUS.fullmatch(names.key(name)) for name in cell)


def _with_what_is_about_it(node: Object) -> Object:
    """Lift the time, names and quality out of objects such as `header` and `tags`."""
    lifted: dict[str, Any] = {}
    for key, cell in node.items():
        if isinstance(cell, dict):
            about = names.key(key) in _ABOUT
            if about or _are_labels(key, cell, map(names.key, node)):
                lifts = ("valve", "quality") + ("time", "tag") * about
                lifted |= {k: v for k, v in cell.items() if _role(k)[0] in lifts}
    if not lifted and all(names.key(key) not in _ABOUT for key in node):
        return node
    return lifted | {key: cell for key, cell in node.items() if names.key(key) not in _ABOUT}


def _time(cell: Any, beside: Object) -> Any:
    """Join a date and its clock, or seconds and their fraction, in one object or side by side."""
    if isinstance(cell, dict):
        if isinstance(low := cell.get("low"), int) and isinstance(high := cell.get("high"), int):
            return high * 2**32 + low % 2**32  # JavaScript's 64-bit number
        whole = [one for key, one in cell.items() if is_moment(one) and not names.per_second(key)]
        return _time(whole[0], cell) if whole else "unreadable"
    if isinstance(cell, str) and (wrapped := re.fullmatch(r"/Date\((\d+)(?:[+-]\d{4})?\)/", cell)):
        return wrapped[1]  # as .NET writes it
    for key, count in beside.items():
        for day, clock in (cell, str(count)), (count, str(cell)):
            if isinstance(day, str) and DATE.fullmatch(day[:80]) and CLOCK.fullmatch(clock[:80]):
                return f"{day} {clock}"
        parts = names.per_second(key)
        if parts and isinstance(count, int) and 0 <= count < parts and str(cell).isdecimal():
            return int(cell) * 10**6 + count * 10**6 // parts if int(cell) < 10**10 else cell
    return cell


def grade_of(key: str, cell: Any, keys: list[str], trusted: set[Code]) -> Grade:
    """Judge a quality, beside the other `keys` of its object."""
    if (key := names.key(key)).startswith("error"):
        return Grade(cell in (None, 0, "", [], "0"))
    if key == "statusflags" and isinstance(cell, dict):  # BACnet's
        return Grade(not any(cell[k] for k in cell if names.key(k) in ("fault", "outofservice")))
    if isinstance(cell, dict):  # its word, if it has one, or else its number
        words = [one for one in cell.values() if isinstance(one, str) and is_quality_word(one)]
        codes = [one for name, one in cell.items() if names.key(name) in ("code", "value")]
        cell = (words or codes or [None])[0]
    code = code_of(cell)
    good = code in trusted or verdict(code, key, known_meaning(key, keys))
    return Grade(code=code) if good is None else Grade(good)
