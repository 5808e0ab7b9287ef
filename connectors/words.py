"""Mode and on/off words as numbers. Any other text, such as `Bad Input`, is a bad reading."""

import math
import re
import unicodedata
import zlib
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

# Models store these numbers, so a word never changes its number.
_SPELLINGS = {
    0: "manual man m hand manuell manu manuel manuale off false no stopped stop closed close"
    " inactive aus falsch faux falso notrunning unoccupied unocc disabled",
    1: "automatic auto aut a automatik automatique automatico automático on true yes running run"
    " started start open opened active ein wahr vrai verdadero occupied occ enabled",
    2: "cascade cas casc c kaskade cascada cascata",
    3: "remotecascade rcas remote rem rsp",
    4: "remoteoutput rout",
    5: "initializationmanual initialisationmanual iman initman",
    6: "localoverride lo local",
    7: "backupcascade bcas",
    8: "program prog computer comp ddc spc",
    9: "tracking track trk",
    10: "primarydirect prd",
    11: "ratio",
    12: "oos",
}
CODES = {word: float(code) for code, words in _SPELLINGS.items() for word in words.split()}
_DENIAL = re.compile(r"(?i)(?:un|in|de|dis|non|not|no|nicht|kein)[\s_-]*(.+)")


def word_code(text: str) -> float | None:
    """Return the number of a mode or on/off word, however it is cased or spaced."""
    return CODES.get(
        re.sub(r"[\s_-]+|\.$|\(\d+\)$", "", unicodedata.normalize("NFKC", text)).lower()
    )


def opposites(words: Collection[str]) -> dict[str, float]:
    """Give 1 to each word whose denial is among the others, and 0 to that.

    >>> opposites(["De-energised", "Energised", "Idle"])
    {'De-energised': 0.0, 'Energised': 1.0}
    """
    spelled = {word.casefold(): word for word in words}
    spelled |= {plain.removeprefix("en"): word for plain, word in spelled.items()}  # as in enable
    codes: dict[str, float] = {}
    for word in words:
        if (denied := _DENIAL.fullmatch(word)) and (other := spelled.get(denied[1].casefold())):
            codes |= {word: 0.0, other: 1.0}
    return codes


def own_code(word: str) -> float:
    """Number a state of unknown meaning by its letters, so that it is the same in every export."""
    return float(1000 + zlib.crc32(word.casefold().encode()) % 9000)


def to_number(text: str) -> float:
    """Read a plain number or a word; other text is NaN."""
    try:
        return float(text)
    except ValueError:
        code = word_code(text)
        return math.nan if code is None else code


def to_numbers(texts: pa.Array) -> pa.Array:
    """Read plain numbers and words as float64. Blank text is null, and other text is NaN."""
    try:
        return texts.cast(pa.float64())
    except pa.ArrowInvalid:
        distinct = pc.unique(texts).drop_null()
        numbers = [to_number(text) if text.strip() else None for text in distinct.to_pylist()]
        return pa.array(numbers, pa.float64()).take(pc.index_in(texts, distinct))
