"""Stiction from the command and pv alone, as records are published."""

import numpy as np
import pytest

from sim.textbook import PROCESSES, textbook_loop


def records(trouble, scale=lambda values: (values - values.mean()) / values.std()):
    loops = {f"{kind}{n}": textbook_loop(kind, trouble, n) for kind in PROCESSES for n in range(4)}
    return {
        name: {role: scale(loop[role][:4000]) for role in ("command", "pv")}
        for name, loop in loops.items()
    }


def verdicts(found):
    return {valve.valve: valve.stiction for valve in found.valves}


@pytest.mark.parametrize(
    ("trouble", "least", "most"),
    [("stiction", 16, 20), ("none", 0, 1), ("tight tuning", 0, 1), ("swinging load", 0, 2)],
)
def test_of_twenty_loops(trouble, least, most, fleet):
    found = verdicts(fleet(1, **records(trouble)))
    assert least <= list(found.values()).count("yes") <= most


def test_neither_the_scale_nor_an_invented_clock_changes_a_verdict(fleet):
    standard = fleet(1, **records("stiction"))
    stretched = fleet(3, **records("stiction", lambda values: 1e3 * (values.mean() - values)))
    assert verdicts(stretched) == verdicts(standard)
    assert {valve.stiction_size for valve in standard.valves} == {None}


def test_the_size_is_the_band_that_the_command_must_cross(surveyed):
    loop = textbook_loop("flow", "stiction", 0)
    band = 2 * np.quantile(abs(loop["command"] - loop.pop("position")), 0.95)
    assert band / 2 < surveyed(1, **loop).stiction_size < 1.2 * band


def test_a_frozen_pv_cannot_tell(surveyed):
    command = textbook_loop("flow", "stiction", 0)["command"]
    valve = surveyed(1, command=command, pv=50.0)
    assert (valve.stiction, valve.findings, valve.note) == ("unknown", [], "The pv never changed.")
