"""Names the tags among columns that stand side by side, and gives each its quality and unit."""

import re
from collections import Counter
from dataclasses import dataclass, field

from connectors.files import names
from connectors.files.columns import Columns
from connectors.files.options import Context
from connectors.files.quality import is_quality_word


@dataclass
class ValueColumn:
    """A tag's column or, in a long table, the column of all values."""

    name: str
    value: int
    quality: list[int] = field(default_factory=list)
    spare: list[int] = field(default_factory=list)  # hold the value where that column is empty
    unit: str | None = None  # as the header gives it
    units: int | None = None  # a column that gives it on each line


def without_value_suffix(header: str, fallback: str = "") -> str:
    name, unit = names.split_unit(header)
    name = names.VALUE_SUFFIX.sub("", name) or fallback
    return f"{name} [{unit}]" if name and unit else name


def _stem(table: Columns, index: int, stems: dict[str, int]) -> str | None:
    """Give the FT101 of `FT101 Quality`, if another column has that name."""
    stem = names.QUALITY_SUFFIX.sub("", re.sub(r"[()\[\]]", "", table.names[index]))
    return stem if stem != table.names[index] and stems.get(stem, index) != index else None


def _general_qualities(table: Columns, columns: list[int], stems: dict[str, int]) -> list[int]:
    """Find the quality columns that are named after no tag."""
    known = [*names.QUALITY[:-2], "sts"]
    found = [i for i in columns if re.sub(r"\d+$", "", table.keys[i]) in known]
    found = [index for index in found if table.is_quality(index)]
    if len(found) == 1 and table.keys[found[0]] in ("status", "flag", "flags") and len(columns) > 2:
        found = [index for index in found if any(map(is_quality_word, table.sample(index)))]
    return found or [i for i in columns if table.holds_verdicts(i) and not _stem(table, i, stems)]


def value_columns(table: Columns, columns: list[int], context: Context) -> list[ValueColumn]:
    stems = {names.VALUE_SUFFIX.sub("", names.split_unit(table.names[i])[0]): i for i in columns}
    niagara = {"trendflags", "trendflagstag", *["status"] * ("statustag" in table.keys)}
    valued = sum(table.keys[index] in names.VALUE for index in columns) == 1
    flags = [index for index in columns if valued and table.is_flag(index)]
    columns = [i for i in columns if table.keys[i] not in niagara and i not in flags]
    units = {
        stems.get(names.UNIT_SUFFIX.sub("", table.names[index])): index
        for index in columns
        if names.UNIT_SUFFIX.search(table.names[index]) and table.is_text(index)
    }
    general = _general_qualities(table, columns, stems)
    qualities: dict[int, list[int]] = {index: [] for index in columns if index not in general}
    for index in list(qualities):
        stem = _stem(table, index, stems)
        if stem and stems[stem] in qualities and table.is_quality(index):
            qualities[stems[stem]].append(index)
            table.names[stems[stem]] = without_value_suffix(table.names[stems[stem]])
            del qualities[index]
    for index in general:
        before = [other for other in qualities if other < index]
        for other in qualities if len(general) == 1 else before[-1:]:
            qualities[other] = qualities[other] or [index]

    series = []
    seen = Counter(["time", "valve", "tag"])
    for index, quality in qualities.items():
        name, unit = names.split_unit(table.names[index])
        seen[name] += 1
        if seen[name] > 1:
            context.account.assume(f"a further column called {name} is {name}#{seen[name]}")
            name = f"{name}#{seen[name]}"
        if unit := unit or table.header.units.get(index):
            context.units[name] = unit
        series.append(ValueColumn(name, index, quality + flags, unit=unit, units=units.get(index)))
    return series
