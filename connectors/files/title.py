"""What the lines above a header declare: the names of numbered tags, and numbers for no value."""

import itertools
import re
from dataclasses import dataclass

from connectors.files import names

_NUMBERED = re.compile(
    r"(?:point|pt|pen|ch|chan|channel|kanal|col|column|tag|trend|curve|kurve|series|signal|var"
    r"|variable|item|value|wert|data|field)0*(\d+)"
)
_NUMBERING = re.compile(f"no|nr|number|index|{names.TAG_NUMBER.pattern}")
_SHORT = re.compile(r"[a-z]?\d+|[a-z]")  # may be a tag's own name, as P1 is
_OF_ONE_TAG = {*names.TAG, "history", "historyid", "trend", "trendlog", "object", "objectname"}
_FAULT = r"over(?!all|view)|under|burn.?out|missing|no.?data|invalid|error|bad|null|out.?of.?range"
_TROUBLE = re.compile(rf".*(?:{_FAULT}|fill|nan)(?:range|flow|up|down|value|data|code|marker)*")
_OF_TROUBLE = re.compile(rf"(?i){_FAULT}|break")
_PATH = re.compile(r"\w ?[/\\>] ?\d*[^\W\d]|^\S*\w[.:]\w*[^\W\d]{2}")  # North / AHU-4 / Valve
_REMARK = re.compile(r"[:=] |\d[/.:-]\d+[/.:-]\d|\d:\d\d|.{200}")  # a setting, a time, or prose
_PLAIN = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_SENTINEL = re.compile(
    r"(?<![\w.,])-?(?:9{4,}|8{4,}|3276[78]|65535|999(?=[.,]))(?:[.,]\d+)?(?![\w.]\w)"
)


@dataclass(frozen=True)
class Title:
    rows: list[list[str]]  # without their empty cells

    def subject(self, file: str) -> str:
        """Find the last line such as `Tag: FT101`, as reports list tag by tag, or else a path."""
        for row in reversed(self.rows):
            label, text = _labelled(row)
            if names.key(label) in _OF_ONE_TAG and text and not names.is_structural(text):
                return text
            if len(row) == 1 and names.INSTRUMENT.fullmatch(row[0]):
                return row[0]
        lines = [row[0] for row in self.rows if len(row) == 1 and not _REMARK.search(row[0])]
        paths = [line for line in lines if _PATH.search(line) or names.INSTRUMENT.search(line)]
        return paths[-1].lstrip("# ") if paths and not names.INSTRUMENT.fullmatch(file) else ""

    def tags_by_number(self) -> dict[str, str]:
        """Read a table of tags and their numbers, or else a key such as `Point_1: FT101`."""
        for start, row in enumerate(self.rows, 1):
            keys = [names.key(cell) for cell in row]
            numbers = [i for i, key in enumerate(keys) if _NUMBERING.fullmatch(key)]
            texts = [keys.index(key) for key in names.TAG if key in keys]
            texts += [i for i, key in enumerate(keys) if key.endswith("name")]
            if numbers and (texts := [i for i in texts if i not in numbers]):
                number, text = numbers[0], texts[0]
                rows = [row for row in self.rows[start:] if len(row) > max(number, text)]
                return {names.key(row[number]): row[text] for row in rows}
        key = {names.key(label): text for label, text in map(_labelled, self.rows)}
        return {
            label: name
            for label, name in key.items()
            if (_NUMBERED.fullmatch(label) and re.search(r"[^\W\d]", name))
            or (_SHORT.fullmatch(label) and names.INSTRUMENT.fullmatch(name))
            if not names.MEASURE.fullmatch(name)
        }

    def markers(self) -> list[float]:
        """Numbers such as the 99999 of `Over range: 99999`, but no count as in `Errors: 3`.

        Within a sentence, only a number that looks like a marker is one.
        """
        declared = [
            float(text.replace(",", "."))
            for row in self.rows
            for label, text in itertools.pairwise(re.split(r" *[:=\t][:=\s]*", "\t".join(row)))
            if _TROUBLE.fullmatch(names.key(label)) and re.fullmatch(_PLAIN, text)
        ]
        lines = (line for line in map(" ".join, self.rows) if _OF_TROUBLE.search(line))
        declared += [float(n.replace(",", ".")) for line in lines for n in _SENTINEL.findall(line)]
        return [number for number in declared if not 0 <= number < 999]


def _labelled(row: list[str]) -> tuple[str, str]:
    """Read `Tag: FT101` from one cell or two. Any further colon is part of the name."""
    label, *rest = re.split(r"\s*[:=]\s*", row[0][:500], maxsplit=1)
    return label, next(filter(None, [*rest, *row[1:]]), "").lstrip(":= ")


def looked_up(column: str, tags: dict[str, str]) -> str:
    """Find `Pen 1` under that name, or under its number."""
    key = names.key(column) if tags else ""
    if numbered := _NUMBERED.fullmatch(key):
        return tags.get(key) or tags.get(numbered[1], column)
    return tags.get(key, column) if _SHORT.fullmatch(key) and not names.is_time(column) else column
