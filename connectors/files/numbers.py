"""Cells to numbers, telling bad readings from values."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from connectors.errors import ReadError
from connectors.files.cells import Integers, Mask, mask, matching
from connectors.files.damage import refuse_regrouped
from connectors.files.names import MEASURE, ONES
from connectors.files.options import DECIMALS, Context
from connectors.words import word_code

States = Callable[[], Mapping[str, float]]
LARGEST = 1e30  # instruments write 3.4e38 or 7e80 for no value
REASONS = 100  # free text in a number column must not grow the account without end

_POINT = r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?$"
_COMMA = r"^[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)(?:[eE][+-]?\d+)?$"
_UNIT = MEASURE.pattern.replace("(?!1$)", "").replace("|1)", ")").removeprefix("(?i)")
# Units that are written without a space too, as in 990mbar
_GLUED = r"[kmhµ]?bar|[hkm]?pa|psi[agd]?|[km]w|[km][av]|gpm|°[cf]?|%|k|[mk]?[lg]/\w+|m3/h"
_GLUED += r"|cfm|in(?:h2o|wc)|hz|[rp]pm"
_CLEANING = (
    (r"[\x{2212}\x{2013}]", "-"),
    (rf"(?i)(\d)(?:\s+(?:{_UNIT})|{_GLUED})$", r"\1"),
    (r"[ '\x{2019}](\d{3})", r"\1"),
    (r"^([\d.,]+)-$|^\(([\d.,]+)\)$", r"-\1\2"),
)
NUMBER = re.compile(rf"{_POINT}|{_COMMA}")
_READING = re.compile(
    r"(?i)^\W*\d[\d.,'\s]*(?:e.?\d+|\S{0,10})$"  # a number, perhaps with its unit
    r"|bad|fail|time.?out|error|shutdown|scan off|data|created|configure|^#|^(?:n/?a|null|nan)$"
)


class Numbers:
    """Reads the numbers of one file, which show between them what its decimal mark is."""

    def __init__(self, context: Context, typed: bool = False) -> None:
        self._context = context
        # No person types 1.000 for one, and a spreadsheet with a decimal comma means a thousand.
        self._wary = typed and context.separator in (";", "\t")
        self._mark: str | None = None

    def learn_mark(self, columns: Sequence[pa.Array]) -> None:
        texts = [column for column in columns if pa.types.is_string(column.type)]
        if self._mark is None and texts:
            step = max(1, sum(map(len, texts)) // 20_000)
            rows = np.arange(0, len(texts[0]), step)
            sample = _cleaned(pa.concat_arrays([column.take(rows) for column in texts]))
            self._mark = _evident(*_forms(sample))
            if self._mark is None and self._context.separator in (";", "\t"):
                self._mark = self._chosen()
            if self._mark == ",":
                self._context.account.assume("numbers have a decimal comma")

    def read(
        self,
        cells: pa.Array,
        lines: Integers,
        tags: pa.Array | None = None,
        note_units: Callable[[pa.Array], object] | None = None,
        states: States = dict,
    ) -> pa.Array:
        """Return float64, with null for an empty cell and NaN for a bad reading.

        `tags` says whose each cell is, where a column holds several tags. `note_units` is
        given the unit after each number, if any has one. `states` numbers the file's own words.
        """
        if pa.types.is_string(cells.type):
            if (plain := self._plain(cells)) is None:
                if note_units and (units := _units(cells)) is not None:
                    note_units(units)
                return self._finite(self._spelled(cells, lines, tags, states), counted=True)
            cells = plain
        return self._finite(cells.cast(pa.float64(), safe=False), counted=False)

    def _plain(self, cells: pa.Array) -> pa.Array | None:
        if self._mark == ",":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
        elif self._mark is None and (self._wary or self._context.separator == ";"):
            return None
        try:
            cells[:8].cast(pa.float64())  # a failing cast is slow, so try a few first
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return None

    def _spelled(
        self, cells: pa.Array, lines: Integers, tags: pa.Array | None, states: States
    ) -> pa.Array:
        encoded = cells.fill_null("").dictionary_encode()
        texts, codes = _cleaned(encoded.dictionary), encoded.indices.to_numpy()
        point, comma = _forms(texts)
        if self._context.separator == ";":
            refuse_regrouped(texts, point & ~comma, lines, codes)
        if (both := point & comma & matching(texts, "[.,]")).any():
            first = int(np.argmax(both))
            mark = _evident(point, comma) or self._mark
            mark = mark or self._customary(texts, texts[first].as_py())
            if not (mark := mark or self._chosen()):
                raise ReadError(
                    f"line {lines[np.argmax(codes == first)]}: {texts[first]} could have a decimal"
                    " mark or a thousands separator. Give --decimal point or --decimal comma."
                )
            point &= ~both | (mark == ".")
        swapped = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
        plain = pc.if_else(point, pc.replace_substring(texts, ",", ""), swapped)
        numbers = pc.if_else(point | comma, plain, "nan").cast(pa.float64()).to_numpy()
        blank = mask(pc.equal(texts, ""))
        values, is_text = numbers[codes], (np.isnan(numbers) & ~blank)[codes]

        # Among measurements, Off or Manual is the instrument's state and no reading of zero.
        coded = is_text & ~_among_measurements(values, tags)
        others, which = np.unique(codes[coded], return_inverse=True)
        words = texts.take(others).to_pylist()
        known = [word_code(w) if may_be_reading(w) else states().get(w) for w in words]
        values[coded] = np.array(known, float)[which]
        self._count(texts.take(codes[is_text & np.isnan(values)]))
        return pa.array(values, mask=blank[codes])

    def _chosen(self) -> str | None:
        return DECIMALS.get(self._context.setting("decimal") or "")

    def _customary(self, texts: pa.Array, example: str) -> str | None:
        """Return the mark where every number is like 1,234, if the file leaves no real doubt."""
        if self._wary:
            return None
        if self._context.separator != ";":
            return "." if "." in example else None
        if pc.any(pc.match_substring_regex(texts, r"^-?\d{3}$")).as_py():
            return None  # 987 and 1.234
        mark = "." if "." in example else ","
        self._context.account.assume(f"{mark!r} before three digits is the decimal mark")
        return mark

    def _count(self, texts: pa.Array) -> None:
        account = self._context.account
        for entry in pc.value_counts(texts).to_pylist():
            reason = repr(entry["values"][:40])
            listed = reason in account.bad_readings or len(account.bad_readings) < REASONS
            account.bad(reason if listed else "other text", entry["counts"])

    def _finite(self, values: pa.Array, counted: bool) -> pa.Array:
        # An empty cell stores some number too, which can only cost a second look.
        stored = np.frombuffer(values.buffers()[1] or b"")[values.offset :][: len(values)]
        if not len(stored) or -LARGEST < stored.min() <= stored.max() < LARGEST:
            return values
        numbers = values.fill_null(0.0).to_numpy()
        if not counted:
            self._context.account.bad("'NaN'", int(np.isnan(numbers).sum()))
        if (huge := abs(numbers) >= LARGEST).any():
            self._context.account.bad("impossibly large", int(huge.sum()))
            return pc.if_else(huge, np.nan, values)
        return values


def _cleaned(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")  # full-width digits and narrow spaces
    texts = pc.utf8_trim(texts, " \t\r\n\0\u200b\"'=")
    if (odd := matching(texts, r"\d[^\d.,]|^[^\d+-]\d")).any():
        cleaned = original = texts.filter(odd)
        for pattern, replacement in _CLEANING:
            cleaned = pc.replace_substring_regex(cleaned, pattern, replacement)
        number = pc.match_substring_regex(cleaned, NUMBER.pattern)
        return pc.replace_with_mask(texts, odd, pc.if_else(number, cleaned, original))
    return texts


def _units(cells: pa.Array) -> pa.Array | None:
    encoded = cells.dictionary_encode()
    found = pc.extract_regex(encoded.dictionary, rf"(?i)^[^\pL]*\d[\s\pZ]*(?P<unit>{_UNIT})\W*$")
    if found.null_count == len(found):
        return None
    units = pc.struct_field(found, "unit")
    if pc.any(pc.is_in(units, pa.array(["k", "K"]))).as_py():  # 990 and 1.01 K
        bare = pc.match_substring_regex(encoded.dictionary, NUMBER.pattern)
        units = pc.if_else(bare, ONES, units)
    return units.take(encoded.indices)


def may_be_reading(text: str) -> bool:
    """Tell a number, a mode or a historian's word for a bad reading from free text."""
    return bool(_READING.search(text[:100])) or word_code(text) is not None


def _forms(texts: pa.Array) -> tuple[Mask, Mask]:
    """Say which texts are numbers with a decimal point, and which with a decimal comma."""
    return matching(texts, _POINT), matching(texts, _COMMA)


def _evident(point: Mask, comma: Mask) -> str | None:
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    return None if points == commas else "." if points > commas else ","


def _among_measurements(values: np.ndarray, tags: pa.Array | None) -> Mask:
    measured = np.isfinite(values) & ((values != np.rint(values)) | (abs(values) > 32))
    if tags is None:
        return np.full(len(values), measured.any())
    owners = tags.indices.to_numpy()
    return np.isin(owners, owners[measured])
