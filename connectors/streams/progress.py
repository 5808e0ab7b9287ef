"""Where a source with history begins each tag: valves do not all advance together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from connectors.files.zones import DAY

Holes = Mapping[str, Sequence[tuple[int, int]]]


@dataclass(frozen=True)
class Progress:
    valves: Sequence[Mapping[str, int]] = ()
    """Each valve's tags, with the time of the last reading that was scored, or 0."""
    since: int | None = None
    """Nothing is wanted of this time or before."""
    holes: Holes = field(default_factory=dict)
    """For some tags, earlier times between which they had no reading."""

    def open_holes(self) -> Holes:
        since = self.since or 0
        return {
            tag: [(max(after, since), before) for after, before in own if before > since]
            for tag, own in self.holes.items()
        }

    def groups(self, tags: Collection[str]) -> list[set[str]]:
        """Give the tags of each valve, and then any others."""
        wanted = set(tags)
        groups = [wanted.intersection(valve) for valve in self.valves]
        return [group for group in (*groups, wanted.difference(*groups)) if group]

    def scored(self) -> dict[str, int]:
        """A tag that valves share has come as far as the last of them."""
        pairs = (pair for valve in self.valves for pair in valve.items() if pair[1])
        return dict(sorted(pairs, key=lambda pair: -pair[1]))

    def starts(self, tags: Collection[str], first: int) -> dict[str, int]:
        """Give the first time that is wanted of each tag. A first run begins at `first`.

        A tag that has had no reading begins where its valve is, and a valve that has had none a day
        before the others, since it may only be behind them.

        >>> progress = Progress([{"A": 5 * DAY, "B": 0}, {"C": 9 * DAY}, {"D": 0}])
        >>> [start // DAY for start in progress.starts("ABCD", 0).values()]
        [5, 5, 9, 8]
        """
        own = self.scored()
        valves = {tag: max(valve.values()) for valve in self.valves for tag in valve}
        others = max(own.values()) - DAY if own else first - 1 if self.since is None else self.since
        lasts = {tag: own.get(tag) or valves.get(tag) or others for tag in tags}
        return {tag: max(last, self.since or last) + 1 for tag, last in lasts.items()}
