"""PI's digital states as numbers, no two of a set alike."""

from collections.abc import Collection, Mapping

from connectors.words import CODES, word_code

_EVERY_CODE = frozenset(CODES.values())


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
