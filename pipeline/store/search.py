"""Finds typed words in a record: a line of the fleet's list, or an entry of the history."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from pipeline.errors import InputError

LONGEST = 500  # characters
_ACCENT = r"[\u0300-\u036f]"
_SIGN = r"[!-/:-@\[-`{-\xbf\xd7\xf7\u2010-\u2bff\u3001-\u3004\u3008-\u3020]"


class Rules(NamedTuple):
    """How a typed word is sought. A report carries these, so a browser must read them alike."""

    rewrites: tuple[tuple[str, str], ...]  # which turn the word into a pattern
    like_time: str  # No other word is sought among the times: 101 is in many by chance.


RULES = Rules(
    rewrites=(
        (_ACCENT, ""),
        (f"^{_SIGN}+|{_SIGN}+$", ""),
        # A space may stand where the word turns from letters to digits, or has a hyphen.
        ("(?<=[0-9])(?=[^0-9])|(?<=[^0-9])(?=[0-9])", "-"),
        (f"{_SIGN}+", " ?"),
    ),
    like_time="[0-9][-:][0-9]",
)


class Index(NamedTuple):
    """All that a record can be found by."""

    words: str  # a line for each text, so that no match runs from one into the next
    times: tuple[datetime, ...] = ()

    @classmethod
    def of(cls, texts: Iterable[str | None], times: Iterable[datetime | None] = ()) -> Self:
        words = "\n".join(map(_plain, sorted(set(filter(None, texts)))))
        return cls(words, tuple(sorted(set(filter(None, times)))))


class Word(NamedTuple):
    typed: str
    pattern: re.Pattern[str]
    like_time: bool

    @classmethod
    def of(cls, typed: str) -> Self:
        pattern = typed
        for found, replacement in RULES.rewrites:
            pattern = re.sub(found, replacement, pattern)
        return cls(typed, re.compile(pattern), bool(re.search(RULES.like_time, typed)))


class Search:
    """Every word must be within one of the record's, whatever its case, accents or hyphens.

    >>> line = Index.of(["FV-101", "Kühler", "higher than at first"])
    >>> [Search(text).finds(line) for text in ("kuhl fv101 THAN", "fv-102", "Ana")]
    [True, False, False]
    """

    def __init__(self, text: str, zone: str = "UTC") -> None:
        """`zone` is the one in which the reader sees times, and so types them."""
        if len(text) > LONGEST:
            raise InputError(f"a search may have {LONGEST} characters")
        words = map(Word.of, _capitals(text).split())
        self.words = [word for word in words if word.pattern.pattern]
        self._zone = _zone_named(zone) if any(word.like_time for word in self.words) else UTC

    def finds(self, index: Index) -> bool:
        return all(self.has(word, index) for word in self.words)

    def has(self, word: Word, index: Index) -> bool:
        shown = (f"{time.astimezone(self._zone):%Y-%m-%d %H:%M:%S}" for time in index.times)
        return bool(word.pattern.search(index.words)) or (
            word.like_time and any(word.typed in time for time in shown)
        )


def _zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"there is no time zone {name!r}") from None


def _capitals(text: str) -> str:
    return unicodedata.normalize("NFKD", text).upper()


@lru_cache(1 << 14)  # a fleet's alarms say much the same
def _plain(text: str) -> str:
    return " ".join(re.sub(f"{_ACCENT}|{_SIGN}", "", _capitals(text)).split())
