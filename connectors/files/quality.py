"""Quality codes, whose meaning differs by vendor."""

import functools
import re
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pyarrow as pa

from connectors.errors import ReadError
from connectors.files import names
from connectors.files.cells import Integers, Mask, tidy
from connectors.files.options import Context

NEEDS_OPTION = "needs --good-quality"
_GOOD = re.compile(  # a reading beyond an alarm limit is a true one
    r"good|gut|ok(?:ay)?\b|valid|gültig|normal|bon|buen|reliable|no.?(?:error|fault)"
    r"|(?:true|wahr|vrai|yes|(?:(?:hi|high|lo|low|in).?)?alarm)$"
)
_BAD = re.compile(
    r"bad|schlecht|uncertain|unsicher|invalid|ungültig|questionable|doubtful|suspect|stale|error"
    r"|not? |mauvais|unreliable|fault|.*fail|.*timeout|(?:false|falsch|faux|no)$"
)
_IN_BRACES = re.compile(r"\{([a-z, ]*)\}.*")  # Niagara's flags, of which an alarm is no bad reading

Code = int | str
Meaning = tuple[str, Callable[[int], bool]]


def _good_da(code: int) -> bool:
    return code >= 0 and 192 <= code & 0xFF <= 219  # the higher bits are the vendor's


def known_meaning(column: str, others: Collection[str]) -> Meaning | None:
    """Return what codes mean where the names of the columns show who wrote the file."""
    if column == "dataintegrity":
        return "Ignition quality, in which 192 to 219 are good", lambda code: 192 <= code <= 219
    if column.endswith("opcquality"):
        return "OPC DA quality, in which 192 to 219 are good", _good_da
    if column == "statuscode" or (
        column == "status" and {"sourcetimestamp", "payload"} & {*others}
    ):
        return "OPC UA status, in which 0 is good", lambda code: 0 <= code < 1 << 30
    if column.endswith("confidence"):
        return "PHD confidence, in which 0 and -1 are bad", lambda code: code > 0
    if column == "validity" and "varname" in others:
        return "WinCC validity, in which 1 is good", lambda code: code == 1
    if column == "quality" and ("qualitydetail" in others or "vvalue" in others):
        return "Wonderware quality, in which 0 is good", lambda code: code == 0
    if column.endswith(("qstatus", "qlevel")) or (
        column == "status" and {"name", "ts", "value"} <= set(others)
    ):
        return "IP.21 status, in which 0 is good", lambda code: code == 0
    if re.fullmatch(r"status|sts\d+", column) and "millitm" in others:
        return "FactoryTalk status, in which a blank is good", lambda code: code == 0
    if column == "qc" and "val" in others:
        return "SIMATIC quality, in which 2 and 3 are good", lambda c: c in (2, 3) or 128 <= c < 220
    if column == "q" and {"id", "v"} <= set(others):
        return "Kepware quality, in which 1 and 192 are good", lambda c: c == 1 or _good_da(c)
    if names.FLAG.fullmatch(column):
        yes = not _flags_trouble(column)
        return f"a {column} flag, in which {yes:d} is good", lambda code: bool(code) == yes
    return None


def _flags_trouble(column: str) -> bool:
    return bool((flag := names.FLAG.fullmatch(column)) and flag.lastgroup)


def is_quality_word(text: str) -> bool:
    return isinstance(code := code_of(text), str) and _word_verdict(code) is not None


def verdict(code: Code, column: str, meaning: Meaning | None) -> bool | None:
    """Say whether a code is good, or None if nothing but the user can tell.

    >>> [verdict(code_of(text), "status", None) for text in ("{ok}", "0x80320000", "0")]
    [True, False, None]
    """
    if isinstance(code, int):
        if meaning:
            return meaning[1](code)
        return False if 1 << 30 <= code < 1 << 32 else None  # only OPC UA has these
    if (good := _word_verdict(code) if code else True) is None:
        return False if meaning or column == "reliability" else None
    yes_or_no = re.fullmatch("true|false|wahr|falsch|vrai|faux|yes|no", code)
    return good != bool(yes_or_no and _flags_trouble(column))


def _word_verdict(text: str) -> bool | None:
    if flags := _IN_BRACES.fullmatch(text):
        return not re.search("down|fault|stale|disabled|null", flags[1])
    if status := re.search(r"\(0x([\da-f]{1,8})\)$", text):  # a sentence, then OPC UA's code
        return int(status[1], 16) < 1 << 30
    text = re.sub(r"^\w+\.(?=\w+$)", "", text)  # as in reliabilityEnumSet.reliable
    return True if _GOOD.match(text) else False if _BAD.match(text) else None


def _is_trouble(code: Code) -> bool:
    """Say whether a code means bad or stale to so many vendors that it must not pass for good."""
    return isinstance(code, int) and (code < 0 or 500 <= code < 1000)


class Quality:
    """Judges one column of quality codes, piece by piece. The order of the lines never matters."""

    def __init__(
        self, context: Context, keys: list[str], index: int, texts: Callable[[int], Iterable[str]]
    ) -> None:
        self._context = context
        self._name, self._meaning = keys[index], known_meaning(keys[index], keys)
        self._all_codes = functools.cache(lambda: set(map(code_of, texts(index))))
        self._seen: set[Code] = set()  # codes whose meaning nothing gives
        self._blanks = False  # whether some readings have no code

    def bad(self, cells: pa.Array, lines: Integers, present: Mask) -> Mask:
        """Say which of the readings that are `present` are bad, and count them."""
        encoded = cells.cast(pa.string()).fill_null("").dictionary_encode()
        codes = [code_of(text) for text in encoded.dictionary.to_pylist()]
        rows = encoded.indices.to_numpy()
        counts = np.bincount(rows[present], minlength=len(codes))
        if "" in codes and counts[codes.index("")]:
            self._blanks = True
        given = codes_in(self._context.options.good_quality)
        verdicts = [True if code in given else self._said(code) for code in codes]
        unknown = {code: i for i, code in enumerate(codes) if verdicts[i] is None}
        if unknown and self._context.live:
            given = self._good_on_a_stream(unknown, counts)
        elif unknown:
            try:
                given = self._good_in_a_file(list(unknown))
            except ReadError as error:
                last = list(unknown.values())[:2][-1]
                raise ReadError(f"line {lines[np.argmax(rows == last)]}: {error}") from None
        pairs = zip(codes, verdicts, strict=True)
        good = np.array([code in given if said is None else said for code, said in pairs], bool)
        for index in np.flatnonzero(~good)[:100]:
            self._context.account.bad(f"quality {str(codes[index])[:40]}", counts[index])
        self._context.account.bad("quality", counts[np.flatnonzero(~good)[100:]].sum())
        return np.array(~good[rows] & present)

    def _said(self, code: Code) -> bool | None:
        if self._meaning and isinstance(code, int):
            self._context.account.assume(self._meaning[0])
        return verdict(code, self._name, self._meaning)

    def _good_on_a_stream(self, unknown: dict[Code, int], counts: Integers) -> set[Code]:
        """No code can be known to be the only one, and only OPC DA's mean good to every vendor."""
        if given := self._context.setting("good_quality"):
            return codes_in(given)
        good: set[Code] = {c for c in unknown if isinstance(c, int) and 192 <= c <= 219}
        doubtful = [index for code, index in unknown.items() if code not in good]
        self._context.account.skip(NEEDS_OPTION, counts[doubtful].sum())
        return good

    def _good_in_a_file(self, unknown: list[Code]) -> set[Code]:
        given = self._context.options.good_quality
        if not given:
            if all(isinstance(code, str) for code in unknown) and self._spells_out_good():
                return set()
            self._seen.update(unknown[:100])
            if self._blanks and isinstance(unknown[0], str):
                self._seen.add("blank")  # a mark on only some readings is not one code throughout
            if len(self._seen) == 1 and self._context.saved.good_quality:
                self._seen.update(code for code in self._all_codes() if self._said(code) is None)
            if len(self._seen) == 1 and not _is_trouble(unknown[0]):
                self._context.account.assume(f"quality {unknown[0]}, the only code, is good")
                return set(unknown)
            given = self._context.setting("good_quality")
        if not given:
            shown = ", ".join(sorted(map(str, self._seen))[:6])
            has = "mixes the codes" if len(self._seen) > 1 else "has only the code"
            raise ReadError(
                f"the {self._name} column {has} {shown}, whose meaning differs by"
                " vendor. Name the good ones with --good-quality, such as 0 or 192,216."
            )
        self._context.account.assume(f"quality {given} is good")
        return codes_in(given)

    def _spells_out_good(self) -> bool:
        return any(self._said(c) for c in self._all_codes() if c and isinstance(c, str))


def codes_in(listed: str | None) -> set[Code]:
    return {code_of(text) for text in re.split("[,;]|(?<=\\d) ", listed or "") if text.strip()}


def code_of(cell: object) -> Code:
    text = tidy(cell).lower()
    if re.fullmatch(r"0x[\da-f]{1,16}", text):
        return int(text, 16)
    signed = re.sub(r"^\((\d+)\)$|^(\d+)-$", r"-\1\2", text.replace("−", "-"))
    if re.fullmatch(r"\d(?:[.,]\d+)?e\+?0\d", signed):
        signed = f"{float(signed.replace(',', '.')):f}"
    whole = re.fullmatch(r"([+-]?\d{1,20})(?:[.,]0*)?", signed)
    return int(whole[1]) if whole else "" if text in ("null", "nan") else text
