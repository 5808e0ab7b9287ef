"""A table's shape: which columns hold the times, tags, values and quality codes."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from connectors.errors import ReadError
from connectors.files import names
from connectors.files.cells import as_text
from connectors.files.columns import Columns
from connectors.files.header import NoReadingsError
from connectors.files.numbers import NUMBER
from connectors.files.options import Context
from connectors.files.series import labels_among
from connectors.files.value_columns import ValueColumn, value_columns, without_value_suffix

Labels = Callable[[list[int], list[int]], list[int]]

_PARAMETER = re.compile(r"[A-Z_./]{2,20}|(?i:op|out(?:put)?|pv|sp|setpoint|mode)")


@dataclass
class Group:
    """Columns that share their times."""

    time: list[int]  # one column, or a date and a clock; perhaps then AM or PM
    series: list[ValueColumn]


@dataclass
class Shape:
    groups: list[Group]
    valve: list[int] = field(default_factory=list)  # joined by dots
    tag: list[int] = field(default_factory=list)  # joined by dots
    fraction: tuple[int, int] | None = None  # a column of parts of a second, and how many make one


def find_shape(table: Columns, context: Context) -> Shape:
    """Work out a table's shape from its names and first rows."""
    header = table.header
    fraction = table.fraction()
    stamps = table.stamps()
    if not stamps or (
        {"start", "end"} <= set(table.keys) and not any(map(names.is_time, header.names))
    ):
        raise NoReadingsError("No column holds a date with its time of day. Name that column time.")
    valve = table.take(names.VALVE, labels=True)
    time, valves = table.main(stamps), [] if valve is None else [valve]
    key = [*time, *valves, *(fraction or ())[:1]]

    def labels(owners: list[int], values: list[int]) -> list[int]:
        """Find what else belongs to the name, where the `owners` leave several series in one."""
        spoken_for = [*key, *owners, *values[:1] * (len(values) == 1), *table.named(names.QUALITY)]
        spare = [index for index in table.free if index not in spoken_for]
        found = [] if context.live else labels_among(table, spare, key + owners, values[:8])
        for index in found:
            context.account.assume(f"the column {table.names[index][:60]!r} is part of the name")
        return found

    shape = (
        _long(table, time, labels)
        or _pairs(table, stamps, context)
        or _wide(table, time, valves, labels, context)
    )
    shape.valve, shape.fraction = shape.valve + valves, fraction
    return shape


def _long(table: Columns, time: list[int], labels: Labels) -> Shape | None:
    terse = {"v", "q"} <= set(table.keys) and table.named(names.TAG)  # as gateways write
    values = table.named(["v"] if terse else names.VALUE)
    if not values or len({table.keys[i] for i in values}) < len(values):
        return None
    qualities = [i for i in table.qualities() if i not in values + table.named(names.UNIT)]
    spoken_for = [*values, *qualities, *table.named(names.UNIT + names.DESCRIPTION)]
    if not (tag := _tag_columns(table, [i for i in table.free if i not in spoken_for], values[0])):
        return None
    flags = [i for i in qualities[1:] if table.is_flag(i) or table.holds_verdicts(i)]
    series = ValueColumn("value", values[0], qualities[:1] + flags, values[1:])
    series.units = table.take(names.UNIT)
    for index in {*qualities, *values[1:]} - {*tag}:
        del table.free[index]
    return Shape([Group(time, [series])], tag=labels(tag, values[:1]) + tag)


def _tag_columns(table: Columns, columns: list[int], value: int) -> list[int]:
    """Find the columns that between them name each line's tag. Notes stand on only some lines."""
    texts = [index for index in columns if table.names[index] and table.is_text(index)]
    texts = [i for i in texts if table.mostly(i, names.INSTRUMENT) or not table.is_sparse(i, value)]
    texts.sort(key=table.variety, reverse=True)
    named = [index for index in table.named(names.TAG) if not _is_optional(table, index, texts)]
    named.sort(key=lambda index: not table.is_text(index) and table.keys[index] != "tag")
    if not named or table.keys[named[0]] == "id":
        named = [index for index in table.tag_numbers() if index in columns] + named
    if named and table.keys[named[0]] == "id" and not table.is_text(named[0]):
        sample = table.sample(named[0])
        named = texts or (named if len(set(sample)) < len(sample) else [])
    tag = (named or texts)[:1]
    if tag and table.keys[tag[0]] == "field":  # InfluxDB names a series by all its other columns
        others = [i for i in columns if i not in tag and table.sample(i)]
        others = [i for i in others if not names.ROW_NUMBER.fullmatch(table.keys[i])]
        return sorted(others, key=lambda i: (table.keys[i] != "measurement", table.keys[i])) + tag
    parameter = [index for index in table.named(names.PARAMETER) if index in texts][:1]
    owner = [i for i in named + texts if i not in parameter and table.mostly(i, names.INSTRUMENT)]
    if parameter and owner and table.mostly(parameter[0], _PARAMETER):
        return owner[:1] + parameter
    return tag


def _is_optional(table: Columns, index: int, texts: list[int]) -> bool:
    """Tell an alias, which tags may lack, by its blanks and a column that names as many tags."""
    if "tag" in table.keys[index]:
        return False
    count = len(set(table.sample(index)))
    others = any(i != index and len(set(table.sample(i))) >= count for i in texts)
    return (others or not count) and "" in table.texts(index)


def _pairs(table: Columns, stamps: list[list[int]], context: Context) -> Shape | None:
    if len(stamps) < 2:
        return None
    starts = [min(stamp) for stamp in stamps]
    filled = [i for i in table.free if table.names[i] or table.sample(i)]
    edges = [*starts, len(table.names)]
    if filled and filled[-1] < starts[-1]:  # each value comes before its time
        edges = [-1, *starts]
    members = [
        [i for i in range(a + 1, b) if i in table.free] for a, b in itertools.pairwise(edges)
    ]
    members = [[i for i in group if table.names[i] or table.sample(i)] for group in members]
    alike = len(set(map(len, members))) == 1 or all(names.is_time(table.names[i]) for i in starts)
    if not all(members) or not alike:
        return None
    groups, graded = [], table.named(names.QUALITY)
    for stamp, columns in zip(stamps, members, strict=True):
        owner = names.TIME_SUFFIX.sub("", re.sub(r"\.\d+$", "", table.names[stamp[0]]))
        for index in columns:
            if names.QUALITY_SUFFIX.search(name := table.names[index]) or index in graded:
                continue
            table.names[index] = without_value_suffix(name, owner)
            if not table.names[index]:
                raise ReadError(f"Column {index + 1} has times of its own, but no tag in its name.")
        groups.append(Group(stamp, value_columns(table, columns, context)))
    return Shape(groups)


def _wide(
    table: Columns, time: list[int], valves: list[int], labels: Labels, context: Context
) -> Shape:
    owners = ([i for i in table.named(names.TAG) if table.is_text(i)] + table.tag_numbers())[:1]
    columns = [
        index
        for index in table.free
        if index not in owners
        and not (names.ROW_NUMBER.fullmatch(table.keys[index]) and _counts_rows(table, index))
    ]
    owners = owners or _unnamed_owner(table, time, columns)
    further = labels(owners, [i for i in columns[:50] if not table.is_text(i)])
    series = value_columns(table, [i for i in columns if i not in owners + further], context)
    if (owners or further) and len(own := [s for s in series if not table.is_text(s.value)]) == 1:
        own[0].units = own[0].units or table.take(names.UNIT)
        return Shape([Group(time, own)], tag=further + owners)
    if owners and (valves or further) and table.keys[owners[0]] == "name":
        owners *= table.variety(owners[0])[1] > 1  # InfluxDB's name of the whole table
    if owners and valves:
        raise ReadError(
            f"Both {table.names[valves[0]]!r} and {table.names[owners[0]]!r} say whose a line is,"
            " but no column is called value. Give the column of readings that name."
        )
    if not owners:
        _name_lone_value(table, series, context)
    return Shape([Group(time, series)], valve=further + owners)


def _name_lone_value(table: Columns, series: list[ValueColumn], context: Context) -> None:
    """A header such as Value, or one that other files share, does not say what was measured."""
    plain = names.VALUE + names.AVERAGE * (sum(not table.is_text(s.value) for s in series) == 1)
    lone = [one for one in series if table.keys[one.value] in plain and "(" not in one.name]
    subject = table.header.subject or ("" if "valve" in table.keys else context.name)
    for one in lone if len(lone) == 1 else [one for one in series if one.name in context.vague]:
        if subject:
            one.name = context.name if subject in context.vague else subject
            context.units |= {one.name: one.unit} if one.unit else {}
            context.account.assume("a lone value is the tag that its title, sheet or file names")


def _counts_rows(table: Columns, index: int) -> bool:
    if all(text.isdigit() for text in table.sample(index)) or table.is_text(index):
        return True
    if not table.names[index] and any(table.names[index:]):
        raise ReadError(f"Column {index + 1} holds readings, but has no name in the header.")
    return not table.names[index]


def _unnamed_owner(table: Columns, time: list[int], columns: list[int]) -> list[int]:
    """Find a column of names that tells apart lines of the same time, whatever it is called."""
    texts = [index for index in columns if table.is_text(index)]
    if not texts or len(set(table.keys) & set(names.VALVE)):
        return []
    measured = [index for index in columns if table.mostly(index, NUMBER)]
    measured = [index for index in measured if table.keys[index] not in names.QUALITY]
    # One column of numbers that is named after no instrument belongs to those named beside it.
    best = max(texts, key=table.variety)
    lone = len(measured) == 1 and not re.search(r"\d", table.keys[measured[0]])
    if lone and table.mostly(best, names.INSTRUMENT) and table.varies(best):
        return [best]
    head = table.batch[:2000]
    times = list(zip(*(as_text(head.column(index)).to_pylist() for index in time), strict=True))
    for index in texts:
        cells = head.column(index).to_pylist()
        if len(set(zip(times, cells, strict=True))) > 1.5 * len(set(times)):
            return [index]
    return []
