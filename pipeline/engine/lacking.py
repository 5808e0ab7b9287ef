"""Says once which witnesses a feed lacks."""

import logging

import numpy as np

from pipeline.clock import HOUR
from pipeline.engine.engine import Engine
from pipeline.roles import WITNESS
from pipeline.text import some

log = logging.getLogger(__name__)


class Lacking:
    def __init__(self, engine: Engine) -> None:
        self._grid = engine.grid
        self._uses = {
            channel: use
            for layout, first in zip(engine.layouts, engine.grid.first_tag.tolist(), strict=False)
            if layout.own_tags < len(layout.tags)
            for channel, use in enumerate(layout.uses(), first)
            if use.role == WITNESS
        }
        self._channels = np.array(list(self._uses), np.int64)
        self._since = np.zeros(len(engine.models), np.int64)  # each clock, when first looked at
        self.said: set[str] = set()

    def look(self, patience: int = HOUR) -> None:
        """Name those that have no value, once their valves' readings have gone on for so long."""
        grid, channels = self._grid, self._channels
        if not len(channels):
            return
        clocks, valves = grid.valve_state["clock"], grid.tags["valve"][channels]
        self._since = np.where(self._since, self._since, clocks)
        stale = clocks[valves] - grid.tag_state["time"][channels] > grid.tags["max_gap"][channels]
        lacked = stale & ((clocks - self._since)[valves] >= patience)
        self._channels = channels[~lacked]
        uses = (self._uses[channel] for channel in channels[lacked].tolist())
        if new := [use for use in uses if use.tag not in self.said]:
            self.said.update(use.tag for use in new)
            log.warning(
                "The readings lack witnesses: %s. Valves that go on without them, and may see "
                "less wear: %s.",
                some(sorted(use.tag for use in new)),
                some(sorted(use.valve for use in new)),
            )
