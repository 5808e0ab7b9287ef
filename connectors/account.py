"""What became of every line that was read."""

from dataclasses import dataclass, field

SHOWN = 8


@dataclass
class Account:
    """Counts for one file or stream or, with `files`, their total."""

    used: int = 0
    set_aside: dict[str, int] = field(default_factory=dict)  # lines, by reason
    bad_readings: dict[str, int] = field(default_factory=dict)  # by reason
    assumptions: list[str] = field(default_factory=list)
    files: dict[str, "Account"] = field(default_factory=dict)

    def skip(self, reason: str, lines: int = 1) -> None:
        if lines:
            self.set_aside[reason] = self.set_aside.get(reason, 0) + int(lines)

    def bad(self, reason: str, readings: int = 1) -> None:
        if readings:
            self.bad_readings[reason] = self.bad_readings.get(reason, 0) + int(readings)

    def assume(self, assumption: str) -> None:
        if assumption not in self.assumptions:
            self.assumptions.append(assumption)

    def add(self, name: str, part: "Account") -> None:
        """Count a finished file into this total."""
        self.files[name] = part
        self.used += part.used
        for reason, lines in part.set_aside.items():
            self.skip(reason, lines)
        for reason, readings in part.bad_readings.items():
            self.bad(reason, readings)
        for assumption in part.assumptions:
            self.assume(assumption)

    def lines(self) -> list[str]:
        """Summarise for people."""
        total = self.used + sum(self.set_aside.values())
        source = f" in {len(self.files):,} files" if len(self.files) > 1 else ""
        summary = [f"Used {self.used:,} of {total:,} lines{source}."]
        if self.set_aside:
            summary.append(f"Lines set aside: {_largest(self.set_aside)}.")
        if self.bad_readings:
            summary.append(f"Bad readings: {_largest(self.bad_readings)}.")
        summary += [f"Assumed: {assumption}." for assumption in self.assumptions[: 2 * SHOWN]]
        if (more := len(self.assumptions) - 2 * SHOWN) > 0:
            summary.append(f"Assumed: {more:,} more.")
        # Text from a file must not be able to move the cursor.
        return ["".join(c if c.isprintable() else " " for c in line) for line in summary]


def _largest(counts: dict[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    parts = [f"{reason} ({count:,})" for reason, count in ranked[:SHOWN]]
    if rest := sum(count for _, count in ranked[SHOWN:]):
        parts.append(f"other reasons ({rest:,})")
    return ", ".join(parts)
