"""PI's digital states as numbers, no two of a set alike."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from connectors.words import CODES, word_code

_EVERY_CODE = frozenset(CODES.values())
_OF_A_READING = ("time", "value", "quality", "unit")  # Other keys say whose it is.
MOST_STATES = 256  # of a tag, that are remembered


class State(NamedTuple):
    name: str
    number: int


class SeenSets:
    """An export gives no sets, so a tag's set is the states that it has shown."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)

    def number(self, rows: Iterable[dict[str, Any]]) -> None:
        """Replace each `State` that is a row's value by its number."""
        own = defaultdict(list)
        for row in rows:
            if isinstance(row.get("value"), State):
                own[tuple(str(row[key]) for key in row if key not in _OF_A_READING)].append(row)
        for tag, some in own.items():
            names = self._names[tag] | {row["value"].number: row["value"].name for row in some}
            self._names[tag] = names if len(names) <= MOST_STATES else {}
            numbers = numbers_of(names)
            for row in some:
                row["value"] = numbers[row["value"].number]


def number_of(name: str, state: int, taken: Collection[float] = _EVERY_CODE) -> float:
    """A mode or on/off word has its code, as in files. Any other state has its own number, or a
    half less where a word may have `taken` that.

    >>> number_of("Closed", 0), number_of("Travel", 1), number_of("Open", 2)
    (0.0, 0.5, 1.0)
    """
    code = word_code(name)
    return state - 0.5 * (state in taken) if code is None else code


def numbers_of(names: Mapping[int, str]) -> dict[int, float]:
    """Number a whole set. Of two words that have one code, the first keeps it.

    >>> numbers_of({0: "Off", 1: "Stopped", 2: "Running", 3: "Tripped"})
    {0: 0.0, 1: 0.5, 2: 1.0, 3: 3.0}
    """
    owners = {word_code(names[state]): state for state in sorted(names, reverse=True)}
    taken = {code: state for code, state in owners.items() if code is not None}
    return {
        state: number_of(name if state in taken.values() else "", state, taken)
        for state, name in names.items()
    }
