"""What a valve's relations and its record show just now, in the plant's own terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pipeline.clock import DAY
from pipeline.compiled import Rows
from pipeline.method import blocks
from pipeline.method.blocks import Sums
from pipeline.method.condition.quantities import Measure, per_unit
from pipeline.method.condition.track import Track
from pipeline.method.judge.relation import CommandState, RelationState
from pipeline.method.models.predictor import Prediction
from pipeline.method.relations import kind_of
from pipeline.method.relations.kind import Breach
from pipeline.method.tests import base
from pipeline.method.tests.base import JUMP
from pipeline.method.tests.settings import Setting

ENOUGH = 12  # samples, whose mean says more than the last four


@dataclass(frozen=True)
class Seen:
    """One relation, at one moment."""

    setting: Setting
    state: RelationState
    row: Prediction
    command: CommandState
    sudden: bool  # one of the valve's relations jumps

    @cached_property
    def sums(self) -> Sums:
        """The last few hours, or what there has been of a sudden fault."""
        sums = self.state.sums
        open_block = sums[blocks.finest_level(self.setting.layout.period)]
        return Sums(*(sums[blocks.LATELY] + open_block * bool(sums[blocks.LATELY].any())).tolist())

    @cached_property
    def jumps(self) -> bool:
        return bool(self.state.values[JUMP] > self.setting.limits[JUMP])

    @cached_property
    def residual(self) -> float:
        """Its present error: of the last samples if a fault is sudden, else of the last hours."""
        sums, recent = self.sums, self.state.recent.residuals
        if sums.samples < ENOUGH or self.jumps:
            return float(recent.mean())
        return float(recent[:2].mean()) if self.sudden else sums.residual / sums.samples

    @cached_property
    def is_plain(self) -> bool:
        """It jumps by more than twice its doubt, and so shows its size better than a record can."""
        recent = self.state.recent
        return bool(self.jumps and 2 * abs(recent.beyond.mean()) >= abs(recent.residuals.mean()))

    @cached_property
    def swings(self) -> bool:
        """Its error lies to both sides."""
        sums, latch = self.sums, self.state.latch
        both = sums.samples >= ENOUGH and sums.residual**2 < sums.squares * sums.samples / 2
        return bool(latch.blamed and (both or latch.statistic in base.SWINGS))

    @cached_property
    def expected(self) -> float:
        """On the residual's scale."""
        sums = self.sums
        return (
            sums.size / sums.samples
            if sums.samples >= ENOUGH and not self.sudden
            else float(self.row.expected / self.row.scale)
        )

    @cached_property
    def travel(self) -> float:
        """The percent of travel in one unit of its residual."""
        opening = float(self.row.opening)
        return per_unit("offset", self.setting, opening=0.0 if math.isnan(opening) else opening)

    @cached_property
    def sweep(self) -> float:
        """How far the command has moved since the stem last did, in percent of travel."""
        return self.travel * float(self.state.stem.most - self.state.stem.least)

    @cached_property
    def friction(self) -> tuple[float, float]:
        """The percent of travel that is lost at a reversal, and jumped."""
        return self.travel * float(self.state.stem.lost), self.travel * float(
            self.state.stem.jumped
        )

    def breach(self) -> Breach:
        state, limits = self.state, self.setting.limits
        worst = max(range(base.COUNT), key=lambda place: state.values[place] / limits[place])
        statistic = int(state.latch.statistic) if state.latch.blamed else worst
        extents = {
            base.STALL: self.command.stay.stalled / 1e6,
            base.CYCLE: self.command.cycle.swing,
            base.STICK_SLIP: self.command.cycle.band or self.command.cycle.swing,
        }
        residual = float(self.row.measured - self.row.expected - state.reference)
        if statistic in base.OFFSETS and not (self.jumps and self.row.speaks):
            residual = self.residual * float(self.row.scale)
        extent = float(extents.get(statistic, state.values[base.STROKE]))
        return Breach(statistic, residual, extent, bool(state.latch.blamed))


@dataclass(frozen=True)
class Symptoms:
    relations: Sequence[Seen]
    measures: Sequence[Measure]
    tracks: Rows[Track]
    time: int

    def showing(self, part: str) -> Seen | None:
        found = (one for one in self.relations if kind_of(one.setting.relation).shows == part)
        return next(found, None)

    def track(self, quantity: str) -> Track | None:
        """Give a quantity's record, if it is up to date."""
        for number, measure in enumerate(self.measures):
            track = self.tracks[number]
            if measure.quantity == quantity and (track.worn or track.day >= self.time // DAY - 2):
                return track
        return None

    def is_worn(self, quantity: str) -> bool:
        track = self.track(quantity)
        return track is not None and bool(track.worn)

    def accuses(self, seen: Seen | None) -> bool:
        """Say whether a relation blames the valve, by its own tests or through the record."""
        place = next((n for n, one in enumerate(self.relations) if one is seen), None)
        worn = (m.relation == place and self.tracks[n].worn for n, m in enumerate(self.measures))
        return seen is not None and (bool(seen.state.latch.blamed) or any(worn))
