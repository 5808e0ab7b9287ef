"""The tags file, which says what each tag means to its valve."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from connectors.errors import ReadError
from connectors.files import names
from connectors.files.cells import tidy
from connectors.files.frames import Given, source_of
from connectors.files.options import NO_OPTIONS, Context, ReadOptions
from connectors.files.records import literal, numbers_in, read_records
from connectors.files.source import naming
from connectors.words import CODES, to_number

OF_VALVE = ("group", "phase", "description", "area", "criticality")  # on any of its rows
NUMBERS = ("low", "high", "shut_at", "open_at")
COLUMNS = {
    "valve": "valve_name valve_id",
    "role": "",
    "tag": "tag_name",
    "unit": "units uom",
    "low": "min",
    "high": "max",
    "fill": "",
    "max_gap": "",
    "auto": "",
    "shut_at": "",
    "open_at": "",
    **dict.fromkeys(OF_VALVE, ""),
}
REQUIRED = ("valve", "role", "tag")
IGNORE = "ignore"  # the role of a tag of no valve, which no model may use
REPEATABLE = ("context", "signal", IGNORE)
FILLS = ("hold", "linear")
PHASES = ("liquid", "gas", "steam")
MISTAKES = 10  # named at once
SUGGESTIONS = 50  # each compares a name with every tag
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_SPAN = r"(\d{1,12}(?:\.\d+|,\d\d?)?)\s*([smhd]?|(?:sec|second|min|minute|hr|hour|day)s?)"


def read_tags(
    path: Given, roles: Collection[str], options: ReadOptions | None = NO_OPTIONS
) -> list[dict[str, Any]]:
    """Return a row for each use of a tag, or refuse with the line of each mistake."""
    path, context = source_of(path), Context(options or NO_OPTIONS)
    with naming(path):
        records = read_records(path, COLUMNS, REQUIRED, context, (*OF_VALVE, *NUMBERS[2:]))
        ranges = numbers_in(records, list(NUMBERS), context)
        rows: dict[object, dict[str, Any]] = {}
        said: dict[tuple[str, str], dict[str, Any]] = {}
        mistakes: list[str] = []
        for (line, cells), *numbers in zip(records, *(ranges[n] for n in NUMBERS), strict=True):
            if not cells["role"] and not (cells["valve"] and cells["tag"]):
                continue  # a heading, a footer, or a tag that is left unused
            try:
                row = _use(cells, roles, *numbers) | {"line": line}
                key = (row["valve"], row["role"], row["tag"] if row["role"] in REPEATABLE else "")
                first = rows.setdefault(key, row)
                if any(first[name] != row[name] for name in COLUMNS if name not in OF_VALVE):
                    raise ReadError(
                        f"{row['valve']} has its {row['role']} on line {first['line']} already."
                    )
                for name in filter(row.get, ("group", "phase")):  # these change the verdicts
                    first = said.setdefault((row["valve"], name), row)
                    if first[name].casefold() != row[name].casefold():
                        other = f"the {name} {first[name]!r} on line {first['line']}"
                        raise ReadError(f"{row['valve']} has {other}.")
            except ReadError as error:
                mistakes.append(f"line {line}: {error}")
                if len(mistakes) == MISTAKES:
                    break
        barred = {row["tag"].casefold(): row for row in rows.values() if row["role"] == IGNORE}
        mistakes += [
            f"line {row['line']}: {row['tag']} is ignored on line {bar['line']}."
            for row in rows.values()
            if row["role"] != IGNORE and (bar := barred.get(row["tag"].casefold()))
        ][: MISTAKES - len(mistakes)]
        if mistakes or not rows:
            raise ReadError("\n".join(mistakes) or "There is no tag below the header.")
    return list(rows.values())


def check_tags(rows: Iterable[Mapping[str, Any]], known_tags: Collection[str]) -> list[str]:
    """Return a message for each row whose tag the data lacks."""
    known = set(known_tags)
    missing = [row for row in rows if row["tag"] not in known]
    return [
        f"line {row['line']}: the data has no tag {row['tag']!r}."
        + (names.nearest(row["tag"], sorted(known)) if count < SUGGESTIONS else "")
        for count, row in enumerate(missing)
    ]


def write_tags(path: str | Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a tags file that is safe to open in a spreadsheet, but not over one with edits."""
    path, rows, text = Path(path), list(rows), io.StringIO()
    columns = [
        c for c in (*COLUMNS, "note") if c in REQUIRED or any(r.get(c) is not None for r in rows)
    ]
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    content = text.getvalue().encode("utf-8-sig")  # Excel needs the mark to see UTF-8
    if path.suffix.lower().startswith(".xls"):
        raise ReadError(f"The tags file is written as CSV. Name it {path.stem}.csv.")
    if not path.parent.is_dir():
        raise ReadError(f"There is no folder {path.parent} for the tags file.")
    if path.is_file() and path.stat().st_size and path.read_bytes() != content:
        raise ReadError(f"{path} exists, and may hold your edits. Remove it, or give another name.")
    path.write_bytes(content)


def _cell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " ".join(f"{number:.15g}" for number in value)
    if not isinstance(value, str):
        return "" if value is None else f"{value:.15g}"
    if value != tidy(value) or value.endswith("'"):
        return f"'{value}'"
    changes = value.startswith(tuple("=+-@'#")) or names.split_unit(value)[0] != value
    return f"'{value}" if changes else value


def _use(
    cells: Mapping[str, str], roles: Collection[str], *numbers: float | None
) -> dict[str, Any]:
    low, high, shut_at, open_at = numbers
    if (shut_at is None) != (open_at is None) or (shut_at is not None and shut_at == open_at):
        raise ReadError("give both shut_at and open_at, and let them differ.")
    ignored = names.key(cells["role"]) == IGNORE
    if ignored and cells["valve"]:
        raise ReadError("an ignored tag is barred for every valve, so leave the valve empty.")
    if empty := [name for name in REQUIRED[ignored:] if not cells[name]]:
        raise ReadError(f"the {empty[0]} is empty.")
    if low is not None and high is not None and low >= high:
        raise ReadError(f"low ({low:g}) is not below high ({high:g}).")
    tag, unit = names.split_unit(cells["tag"])  # as in the header that it was copied from
    if cells["tag"].startswith("'"):
        tag, unit = literal(cells["tag"]), None
    return {
        "valve": literal(cells["valve"]),
        "role": _one_of(cells["role"], (*roles, IGNORE), "role"),
        "tag": tag,
        "unit": literal(cells["unit"]) or unit,
        "low": low,
        "high": high,
        "fill": _one_of(cells["fill"], FILLS, "fill") if cells["fill"] else None,
        "max_gap": _seconds(cells["max_gap"]) if cells["max_gap"] else None,
        "auto": _modes(cells["auto"]) if cells["auto"] else None,
        "shut_at": shut_at,
        "open_at": open_at,
        **{name: literal(cells[name]) or None for name in OF_VALVE},
        "phase": _one_of(cells["phase"], PHASES, "phase") if cells["phase"] else None,
    }


def _one_of(text: str, choices: Collection[str], what: str) -> str:
    for choice in choices:
        if names.key(choice) == names.key(text):
            return choice
    hint = names.nearest(text, choices) or f" Use one of {', '.join(choices)}."
    raise ReadError(f"{text!r} is not a {what}.{hint}")


def _seconds(text: str) -> float:
    seconds = 0.0
    if clock := re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d)", text):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    elif found := re.fullmatch(_SPAN, text.lower()):
        seconds = float(found[1].replace(",", ".")) * _SECONDS[found[2][:1]]
    if not seconds:
        raise ReadError(f"max_gap is {text!r}. Write it like 90, 10min or 8h.")
    return float(seconds)


def _modes(text: str) -> tuple[float, ...]:
    codes = []
    for part in re.split(r"[,;|/]", text.strip("'[]()")):
        for word in part.split() if math.isnan(to_number(part)) else [part]:
            if not math.isfinite(code := to_number(word)):
                raise ReadError(f"{word!r} is not a mode or a number.{names.nearest(word, CODES)}")
            codes.append(code)
    return tuple(dict.fromkeys(codes))
