"""Counts the simulated valves that `inspect` calls sticky, by the tags that it is given."""

import tempfile
from collections import Counter
from pathlib import Path

import valvewatch

FLEET = {"valves": 48, "days": 3, "seed": 77, "all_tags": True}
TAGS = {"position": (), "flow and pv": ("position",), "pv": ("position", "flow")}


def main() -> None:
    names = list(valvewatch.simulate(**FLEET).valves)
    sizes = Counter(name[:2] for name in names)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "history.parquet")
        for state, faults in ("healthy", []), ("sticky", [f"{n},stiction,0h" for n in names]):
            for tags, drop in TAGS.items():
                valvewatch.simulate(path, **FLEET, faults=faults, drop=drop)
                found = valvewatch.inspect(path).valves
                sticky = Counter(valve.valve[:2] for valve in found if valve.stiction == "yes")
                counts = ", ".join(f"{kind} {sticky[kind]} of {sizes[kind]}" for kind in sizes)
                print(f"{state}, with {tags}: {counts}")


if __name__ == "__main__":
    main()
