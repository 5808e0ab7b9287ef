"""Which valves a retraining works on, and with which tags."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pipeline.errors import InputError
from pipeline.method.tests import rate
from pipeline.roles import TagUse
from pipeline.store import models

Valves = dict[str, models.Valve]
log = logging.getLogger(__name__)


def roster(known: Valves, listed: Sequence[TagUse], overhauled: Sequence[str]) -> Valves:
    """Add the `listed` valves that are new, at the fleet's usual rate of false alarms."""
    spelled = {name.casefold(): name for name in known}
    tags: dict[str, tuple[TagUse, ...]] = defaultdict(tuple)
    for use in listed:
        name = spelled.get(use.valve.casefold(), use.valve)
        tags[name] += (replace(use, valve=name),)
    rates = Counter(valve.false_alarms for valve in known.values()).most_common(1)
    new = {name: models.Valve(name, (), rates[0][0] if rates else rate.DEFAULT) for name in tags}
    valves = new | known
    if overhauled:
        valves = {one.valve: one for one in (models.find_valve(valves, n) for n in overhauled)}
    if not valves:
        raise InputError("the store has no valve: run `valvewatch fit` first")
    for name in sorted(tags.keys() & valves.keys()):
        if overhauled or not valves[name].version:
            valves[name] = replace(valves[name], tags=tags[name])
        elif {use.tag for use in tags[name]} - {use.tag for use in valves[name].tags}:
            log.warning("%s has new tags, which only `fit` or `--rebaseline` takes up.", name)
    return valves
