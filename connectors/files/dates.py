"""Calendar dates, whose order of day and month is never guessed."""

import functools
import re
from collections.abc import Callable, Iterable
from datetime import date, datetime

from connectors.errors import ReadError
from connectors.files.options import Context

MONTHS = str.split(
    "jan|jän|ene|gen feb|fév|fev mar|mär|mrz|mrt apr|avr|abr may|mai|mei|maj|mag jun|juin|giu"
    " jul|juil|lug aug|aoû|aou|ago sep|set oct|okt|ott|out nov dec|dez|déc|dic"
)
_FORMATS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_PLAIN_FORMATS = ("%Y %m %d", "%d M%m %Y", "M%m %d %Y", "%Y M%m %d", "M%m %d %y")
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@functools.lru_cache(20_000)
def meanings(text: str) -> dict[str, date]:
    """Return the date that a text means in each order that fits it, or under "" in any order."""
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]} {text[4:6]} {text[6:]}"
    text = re.sub(r"^[^\W\d]+\.?,? (?=.*[^\W\d]{3})", "", text.lower())  # a weekday
    spelled = " ".join(filter(None, map(_field, re.findall(r"\d+|[^\W\d_]+", text))))
    if plain := _parse(spelled, _PLAIN_FORMATS):
        return {"": plain}
    formats = {"dmy": ("%d M%m %y",), "ymd": ("%y M%m %d",)} if "M" in spelled else _FORMATS
    return {order: day for order in formats if (day := _parse(spelled, formats[order]))}


def _field(word: str) -> str | None:
    if word.isdigit():
        return word
    return next((f"M{n}" for n, names in enumerate(MONTHS, 1) if re.match(names, word)), None)


def _parse(text: str, formats: Iterable[str]) -> date | None:
    for spelling in formats:
        try:
            day = datetime.strptime(text, spelling).date()
        except ValueError:
            continue
        if 1900 < day.year < 2200:
            return day
    return None


class Calendar:
    """Reads the dates of one file, all in one order."""

    def __init__(self, context: Context, all_dates: Callable[[], Iterable[list[str]]]) -> None:
        self._context = context
        self._all_dates = all_dates
        self._order: str | None = None

    def read(self, texts: list[str], line_of: Callable[[int], int]) -> list[date | None]:
        days: list[date | None] = []
        for index, text in enumerate(texts):
            try:
                days.append(meanings(text).get(self._order_for(text, texts)))
            except ReadError as error:
                raise ReadError(f"line {line_of(index)}: {error}") from None
        return days

    def _order_for(self, text: str, neighbours: list[str]) -> str:
        if not (found := meanings(text)) or "" in found:
            return ""
        given = (self._context.options.date_order or "").lower()
        if re.search(r"[^\W\d]", re.sub(r"^[^\W\d]+", "", text)):  # 04-Mar-24
            order = "ymd" if given == "ymd" else "dmy"
        elif given and not (given == "ymd" and re.search(r"\d{4}", text)):
            order = given
        elif "." in text:
            order = "dmy"
        else:
            order = self._order or self._settle(text, neighbours)
        if order not in found:
            raise ReadError(
                f"{text} is not a date with the {_ORDER_NAMES[order]}. If the whole file is in"
                f" another order, give --date-order {'|'.join(found)}."
            )
        if len(set(found.values())) > 1:
            self._context.account.assume(f"dates have the {_ORDER_NAMES[order]}")
        return order

    def _settle(self, text: str, neighbours: list[str]) -> str:
        found = meanings(text)
        possible = _fitting(neighbours)
        if len(possible) > 1:
            possible &= self._possible_in_file
        if not possible:
            raise ReadError("the dates are in more than one order. Export them again in one.")
        if len(possible) == 1:
            self._order = possible.pop()
        elif len({found[order] for order in possible}) == 1:
            return possible.pop()  # 04/04/2024
        elif saved := self._context.setting("date_order"):
            return saved.lower()
        else:
            orders = sorted(possible)
            days = " or ".join(f"{found[order].day} {found[order]:%B %Y}" for order in orders)
            raise ReadError(f"{text} could be {days}. Give --date-order {'|'.join(orders)}.")
        return self._order

    @functools.cached_property
    def _possible_in_file(self) -> set[str]:
        seen: set[str] = set()
        for texts in self._all_dates():
            seen.update(texts)
            if len(_fitting(seen)) < 2:
                break
        return _fitting(seen)


def _fitting(texts: Iterable[str]) -> set[str]:
    dates = [found for text in set(texts) if (found := meanings(text)) and "" not in found]
    orders = set(_FORMATS).intersection(*dates)
    # 13/04/24 then 14/04/24 is not a log that was kept on one day of each year.
    days = {order: {found[order] for found in dates} for order in orders}
    yearly = {o for o in orders if 1 < len(days[o]) == len({day.year for day in days[o]})}
    return orders - yearly or orders
