"""Proposes groups, from the unit or building that the names of some valves begin with."""

import re
from collections import Counter
from collections.abc import Mapping

_LEVEL = re.compile(r"[\s./\\:_\]-]+")
_PATH = re.compile(r"[./\\:\]]")
# An instrument's own tag, such as FV-101A, which may follow its area's number at once.
_OWN_TAG = re.compile(r"(?i)(?<![a-z])[a-z]{1,3}[cvyt][\s_-]?\d{2,}[_-]?[a-z]?$")
_LONGEST_NAME = 300


def groups_of(paths: Mapping[str, str]) -> dict[str, str]:
    """Take each valve's full name, and return the group of those that share one.

    The first level at which the names differ counts. A site that all share tells nothing, and
    nor do the letters that say what a loop controls.

    >>> groups_of({name: name for name in ["47FIC210", "47LIC211", "48FIC210", "FV-1", "FV-2"]})
    {'47FIC210': '47', '47LIC211': '47'}
    """
    places = {valve: _places(path[:_LONGEST_NAME]) for valve, path in paths.items()}
    for level in range(max(map(len, places.values()), default=0)):
        named = {valve: own[level] for valve, own in places.items() if level < len(own)}
        sizes = Counter(place.casefold() for place in named.values())
        if len(sizes) > 1:
            return {valve: place for valve, place in named.items() if sizes[place.casefold()] > 1}
    return {}


def _places(path: str) -> list[str]:
    """List the beginnings of a name that could be a place, shortest first."""
    own = _OWN_TAG.search(path)
    end = own.start() if own else len(path)
    cuts = [
        found.start()
        for found in _LEVEL.finditer(path, 1, end)
        if (own or re.search(r"(?i)[a-z].|.[a-z]", path[found.end() :]))
        and (_PATH.search(found[0]) or path[found.start() - 1].isdigit() or found.end() == end)
    ]
    cuts += [end] if own and path[:end][-1:].isdigit() else []
    return [re.sub(r"^\[|^\W+", "", path[:cut]).replace("]", "/") for cut in cuts]
