"""Runs a scenario: schedule, faults, loops, instruments and historian, a block at a time."""

import logging
import math
from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from sim import dynamics, schedule
from sim.compiled import Array
from sim.errors import ScenarioError
from sim.faults import SENSOR, Fault, deal_faults, wear_at
from sim.hardware import MEASURED, ROLES, build_fleet, valve_name
from sim.historian import Block, compress
from sim.scenario import NUISANCES, Scenario

log = logging.getLogger(__name__)

BLOCK_SIZE = 2**16  # ticks times valves
LONGEST_TICK = 10.0  # seconds between looks at the schedule
SETTLING = 2 * 3600.0  # seconds run before the start, so that it shows no transient
MICROSECOND = timedelta(microseconds=1)
LOW_FLOW_CUTOFF = 0.01  # of the meter's range


class Plant:
    """A scenario's valves, with the roles that each has and the faults that fall in the run."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.valves = build_fleet(scenario.seed, scenario.valves)
        wanted = [role not in scenario.dropped for role in ROLES]
        self.fitted = (self.valves["fitted"].astype(bool) | scenario.all_tags) & wanted
        self.roles = {
            valve_name(number): [role for role, has in zip(ROLES, fitted, strict=True) if has]
            for number, fitted in enumerate(self.fitted)
        }
        self.faults = [*filter(self._applies, scenario.faults), *self._random_faults()]
        self._numbers = {name: number for number, name in enumerate(self.roles)}
        self._on = np.array(
            tuple(name in scenario.nuisances for name in NUISANCES),
            [(name, bool) for name in NUISANCES],
        )[()]
        rates = [(when.timestamp(), rate / 100) for when, rate in sorted(scenario.rates)]
        self._rates = np.array(rates).reshape(-1, 2)
        self._compressed = self.valves["compressed"] & self._on["compression"]

    @property
    def samples(self) -> int:
        return math.ceil(self.scenario.length / self.scenario.period)

    def blocks(self) -> Iterator[Block]:
        """The readings in time order, in constant memory."""
        blocks = (self._measure(times, signals) for times, signals in self._run() if len(times))
        deviations = np.ascontiguousarray(self.valves["deviation"])
        return compress(blocks, np.flatnonzero(self._compressed), deviations)

    def _applies(self, fault: Fault) -> bool:
        if fault.valve not in self.roles:
            names = list(self.roles)
            shown = names if len(names) <= 8 else [*names[:5], "...", names[-1]]
            raise ScenarioError(f"No valve {fault.valve!r}. The fleet is {', '.join(shown)}")
        if fault.cause in SENSOR and SENSOR[fault.cause] not in self.roles[fault.valve]:
            raise ScenarioError(
                f"{fault.valve} has no {SENSOR[fault.cause]} tag, so it cannot have a "
                f"{fault.cause} fault. Choose another valve, or give every valve all tags"
            )
        run = self.scenario
        within = fault.start < run.end and (fault.end is None or fault.end > run.start)
        if not within:
            log.warning("The %s fault on %s falls outside this run", fault.cause, fault.valve)
        return within

    def _random_faults(self) -> list[Fault]:
        run = self.scenario
        taken = {fault.valve for fault in run.faults}
        healthy = {name: roles for name, roles in self.roles.items() if name not in taken}
        count = math.ceil(round(run.random_faults * run.valves, 6))
        random = np.random.default_rng([run.seed, 3, int(run.start.timestamp())])
        return deal_faults(random, healthy, count, run.start, run.length, run.random_growth)

    def _run(self) -> Iterator[tuple[Array, Array]]:
        """Sample times in microseconds, and the signals then, before any noise."""
        start, period = self.scenario.start.timestamp(), self.scenario.period
        stride = math.ceil(period.total_seconds() / LONGEST_TICK)
        tick = period.total_seconds() / stride
        states = dynamics.at_rest(self.valves)
        for ticks in self._batches(round(SETTLING / LONGEST_TICK)):
            self._advance(
                states, start - tick - SETTLING + (ticks + 1) * LONGEST_TICK, LONGEST_TICK
            )
        for ticks in self._batches((self.samples - 1) * stride + 1):
            signals = self._advance(states, start + ticks * tick, tick)
            sampled = ticks % stride == 0
            elapsed = ticks[sampled] // stride * (period // MICROSECOND)
            yield round(start * 1e6) + elapsed, signals[sampled]

    def _batches(self, ticks: int) -> Iterator[Array]:
        size = max(BLOCK_SIZE // len(self.valves), 1)
        for first in range(0, ticks, size):
            yield np.arange(first, min(first + size, ticks))

    def _advance(self, states: Array, times: Array, tick: float) -> Array:
        conditions = np.zeros((len(times), len(self.valves)), schedule.CONDITIONS)
        schedule.plan(self.valves, self._on, times, self._rates, conditions)
        wear = wear_at(times, self.faults, self._numbers)
        signals = np.empty((*conditions.shape, len(ROLES)))
        dynamics.advance(self.valves, states, conditions, wear, tick, signals)
        return signals

    def _measure(self, times: Array, values: Array) -> Block:
        valves, period = self.valves, self.scenario.period.total_seconds()
        silent = np.empty(values.shape[:2], bool)
        schedule.disturb(
            valves, self._on, times / 1e6, period, values[..., : len(MEASURED)], silent
        )
        # A 4-20 mA signal has a little room beyond its range.
        np.clip(values, -0.0125 * valves["span"], 1.03 * valves["span"], out=values)
        values = np.rint(values * valves["counts"]) / valves["counts"] + 0.0  # and no -0.0
        flow, pv = ROLES.index("flow"), ROLES.index("pv")
        values[values[..., flow] < LOW_FLOW_CUTOFF * valves["span"][:, flow], flow] = 0
        flow_loops = valves["loop"] == dynamics.FLOW
        values[:, flow_loops, pv] = values[:, flow_loops, flow]
        # A historian marks an outage as bad; otherwise a line would be drawn across it.
        values[silent] = np.nan
        heard = ~silent | self._compressed
        return Block(times, values, heard[..., None] & self.fitted)
