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
        # A space may stand where the typed word has a hyphen, or turns from letters to digits.
        parts = ((word, re.findall(r"\d+|[^\W\d_]+", _unaccented(word))) for word in text.split())
        self.words = [Word(word, re.compile(" ?".join(some))) for word, some in parts if some]
        self._zone = _zone_named(zone) if any(map(_is_like_time, self.words)) else UTC

    def finds(self, index: Index) -> bool:
        return all(self.has(word, index) for word in self.words)

    def has(self, word: Word, index: Index) -> bool:
        shown = (f"{time.astimezone(self._zone):%Y-%m-%d %H:%M:%S}" for time in index.times)
        return bool(word.pattern.search(index.words)) or (
            _is_like_time(word) and any(word.typed in time for time in shown)
        )


def _is_like_time(word: Word) -> bool:
    """No other word is sought among the times: 101 is in many by chance."""
    return bool(re.search(r"\d[-:]\d", word.typed))


def _zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"there is no time zone {name!r}") from None


def _unaccented(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(one for one in letters if not unicodedata.category(one).startswith("M"))


@lru_cache(1 << 14)  # a fleet's alarms say much the same
def _plain(text: str) -> str:
    return " ".join(re.sub(r"[^\w\s]|_", "", _unaccented(text)).split())
