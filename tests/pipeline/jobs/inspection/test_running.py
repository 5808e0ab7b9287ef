import numpy as np
import pandas as pd

import valvewatch

ROWS = np.arange(3000)
DOWN = (ROWS > 1000) & (ROWS < 1400)
WORKING = 50 + 5 * np.sin(ROWS / 20)


def inspected(commands, **states):
    columns = {"time": pd.date_range("2025-01-01", periods=len(ROWS), freq="min")}
    for loop, command in commands.items():
        columns |= {f"{loop}.OP": command, f"{loop}.PV": command + np.cos(ROWS)}
    found = valvewatch.inspect(pd.DataFrame(columns | {n: 1.0 * s for n, s in states.items()}))
    running = {v.valve: t.tag for v in found.valves for t in v.tags if t.role == "running"}
    return running, found


def test_a_pump_is_proposed_for_the_valves_that_stop_with_it():
    commands = {"LIC101": np.where(DOWN, 0, WORKING), "LIC102": WORKING}

    running, found = inspected(commands, P7_RUN=~DOWN, P8_RUN=ROWS > 2000)

    assert running == {"LIC101": "P7_RUN"}
    assert any(doubt.startswith("P7_RUN as running") for doubt in found.doubts)


def test_a_pump_that_never_stopped_is_good_and_is_proposed_for_its_own_unit():
    commands = dict.fromkeys(["10-LIC-101", "10-LIC-102", "20-LIC-101", "20-LIC-102"], WORKING)

    running, found = inspected(commands, **{"10-P-1.RUN": ROWS >= 0, "P-9.RUN": ROWS >= 0})

    assert running == dict.fromkeys(["10-LIC-101", "10-LIC-102"], "10-P-1.RUN")
    assert [(tag.tag, tag.grade) for tag in found.unassigned] == [("P-9.RUN", "good")]
