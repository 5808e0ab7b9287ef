"""The user's own SELECT, and the forms in which it is run."""

import re
from dataclasses import dataclass
from typing import Self

import sqlalchemy as sql

from connectors.errors import ReadError

EXAMPLE = "SELECT time, tag, value FROM readings WHERE time >= :start AND time < :end"
_BOUNDS = {f"{end}{unit}" for end in ("start", "end") for unit in ("", "_s", "_ms")}
_COLUMN = r"""(?:\w+|"[^"]+"|`[^`]+`|\[[^]]+\])"""
_TAG_TEST = re.compile(
    rf"(?i)(?<![\w.:])((?:{_COLUMN}\.)*{_COLUMN})(?<!\bnot)\s*(\bin\s*:tags|=\s*:tag)\b"
)
_TIME_TEST = re.compile(rf"(?i)({_COLUMN})\s*(?:>=?|\bbetween)\s*\(?:start\b")
_LAST_ORDER = re.compile(r"(?i)\border\s+by\b(?!.*\b(?:limit|offset|fetch)\b)([^()']*)$", re.DOTALL)


@dataclass(frozen=True)
class Query:
    text: str

    @classmethod
    def checked(cls, given: str | None) -> Self:
        text = re.sub(r"(?s)('[^']*')|--[^\n]*|/\*.*?\*/", lambda one: one[1] or " ", given or "")
        text = text.strip().removesuffix(";")
        selects = re.match(r"(?i)\(*\s*(?:select|with)\b", text)
        if not selects or ";" in re.sub("'[^']*'", "", text):
            raise ReadError(f"A database needs --query with one SELECT, or a file of it: {EXAMPLE}")
        query = cls(re.sub(r"(?<!:):(?:start|end|tag)\w*(?=::)", r"(\g<0>)", text))  # a cast
        names = query.parameters()
        if unknown := sorted(names - _BOUNDS - {"tag", "tags"}):
            raise ReadError(
                f"The query has :{unknown[0]}, but may only have :start and :end, perhaps ending in"
                r" _s or _ms, and :tags or :tag. Write any other colon as \:"
            )
        if {name.partition("_")[0] for name in names & _BOUNDS} != {"start", "end"}:
            raise ReadError(f"The query must limit the time with :start and :end, as in {EXAMPLE}")
        return query

    def parameters(self) -> set[str]:
        return set(sql.text(self.text).compile().params)

    def statement(self) -> sql.TextClause:
        if "tags" in self.parameters():
            return sql.text(self.text).bindparams(sql.bindparam("tags", expanding=True))
        return sql.text(self.text)

    def in_lower_case(self) -> "Query":
        """Give the form that takes the tags in lower case.

        >>> Query("WHERE t.name IN :tags").in_lower_case().text
        'WHERE lower(CAST(t.name AS VARCHAR(1000))) IN :tags'
        """
        return Query(_TAG_TEST.sub(r"lower(CAST(\1 AS VARCHAR(1000))) \2", self.text))

    def as_written(self) -> "Query":
        """Leave out an order by time, which shuffles the two passes of an hour that comes twice.

        >>> Query("WHERE t >= :start ORDER BY tag, t DESC").as_written().text
        'WHERE t >= :start '
        >>> Query("WHERE t >= :start ORDER BY id").as_written().text
        'WHERE t >= :start ORDER BY id'
        """
        order, time = _LAST_ORDER.search(self.text), _TIME_TEST.search(self.text)
        if order and time and {time[1].lower(), "1"} & set(re.findall(_COLUMN, order[1].lower())):
            return Query(self.text[: order.start()])
        return self
