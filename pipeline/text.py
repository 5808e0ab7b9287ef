"""Compares and lists names as people would."""

import re
import unicodedata
from collections.abc import Iterable


def folded(text: str) -> str:
    """Leave out case, accents, spaces and punctuation.

    >>> folded("Kühlwasser FV–101") == folded("KUHLWASSER fv 101")
    True
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def some(names: Iterable[str], most: int = 8) -> str:
    """List each name once, and count those for which a message has no room.

    >>> some(["FV-101", "FV-101", "LV-102", "PV-103", "TV-104"], most=2)
    'FV-101, LV-102 and 2 more'
    """
    each = list(dict.fromkeys(names))
    return ", ".join(each[:most]) + f" and {len(each) - most:,} more" * (len(each) > most)
