"""Runs a scenario: schedule, faults, loops, instruments and historian, a block at a time."""

import math
from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from sim import dynamics, schedule, truth
from sim.compiled import Array
from sim.errors import ScenarioError
from sim.faults import OF_A_TRANSMITTER, Fault, wear_at
from sim.hardware import build_fleet
from sim.historian import Block, compress
from sim.instruments import FOUR_TAGS, MEASURED, OF_THE_LOOP, ROLES, possible_roles
from sim.kinds import FLOW, ON_OFF, SPLIT, Place, places
from sim.records import Switches, dtype_of
from sim.scenario import Scenario
from sim.transmitters import Transmitters, transmitters

BLOCK_SIZE = 2**16  # ticks times valves
LONGEST_TICK = 10.0  # seconds between looks at the schedule
SETTLING = 2 * 3600.0  # seconds run before the start, so that it shows no transient
MICROSECOND = timedelta(microseconds=1)
LOW_FLOW_CUTOFF = 0.01  # of the meter's range
SWING_ROOM = 2.5  # how much wider the gauges are ranged on a header that swings


class Plant:
    """A scenario's valves, with the roles that each has and the faults that fall in the run."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.places = places(scenario.loops, scenario.valves)
        self.valves = build_fleet(scenario.seed, self.places)
        self.roles = {place.name: self._roles_of(place) for place in self.places}
        if not any(self.roles.values()):
            raise ScenarioError("Every role is dropped, which leaves nothing to write")
        self.fitted = np.array([[role in own for role in ROLES] for own in self.roles.values()])
        others = list(transmitters(self.places, self.valves)) if scenario.plantwide else []
        self.unassigned = [one.tag for one in others]
        ordered = truth.ordered_faults(scenario, self.places, self.roles, self.unassigned)
        of_tags = [fault for fault in ordered if fault.cause in OF_A_TRANSMITTER]
        self.faults = [
            *(fault for fault in ordered if fault.cause not in OF_A_TRANSMITTER),
            *truth.random_faults(scenario, self.places, self.roles),
        ]
        self._numbers = {name: number for number, name in enumerate(self.roles)}
        on = np.zeros(1, dtype_of(Switches))
        for name, value in scenario.switches.items():
            on[name] = value
        self._on: Switches = on[0]
        self._transmitters = (
            Transmitters(others, self.valves, of_tags, self._conditions_at) if others else None
        )
        if "swings" in scenario.upsets:
            for role in ("inlet_pressure", "outlet_pressure"):
                self.valves["span"][:, ROLES.index(role)] *= SWING_ROOM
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

    def read_unassigned(self, times: Array) -> tuple[Array, Array]:
        """The plant-wide readings by time (in microseconds) and tag, and whether each is there."""
        if self._transmitters is None:
            return np.empty((len(times), 0)), np.empty((len(times), 0), bool)
        return self._transmitters.read(times / 1e6)

    def events(self) -> list[Fault]:
        """The faults and the events of the process, in order of onset."""
        scheduled = truth.scheduled_events(self.scenario, self.places, self.valves)
        return sorted([*self.faults, *scheduled], key=lambda event: event.start)

    def _roles_of(self, place: Place) -> list[str]:
        run, roles = self.scenario, possible_roles(place)
        if run.four_tags and place.loop != ON_OFF:
            roles &= set(FOUR_TAGS)
        fitted = self.valves["fitted"][place.number] | run.all_tags
        roles -= run.dropped
        return [role for role, has in zip(ROLES, fitted, strict=True) if has and role in roles]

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

    def _plan(self, valves: Array, times: Array, wear: Array) -> Array:
        conditions = np.zeros(wear.shape, schedule.CONDITIONS)
        schedule.plan(valves, self._on, times, self._rates, wear, conditions)
        return conditions

    def _conditions_at(self, tappings: Array, numbers: Array, times: Array) -> Array:
        wear = wear_at(times, self.faults, self._numbers)
        return self._plan(tappings, times, wear.take(numbers, axis=1))

    def _advance(self, states: Array, times: Array, tick: float) -> Array:
        wear = wear_at(times, self.faults, self._numbers)
        conditions = self._plan(self.valves, times, wear)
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
        flow_loops = valves["loop"] == FLOW
        values[:, flow_loops, pv] = values[:, flow_loops, flow]
        # A split-range pair has one controller, and so one set of the loop's tags.
        seconds = np.flatnonzero((valves["link"] == SPLIT) & (valves["first"] < range(len(valves))))
        for role in map(ROLES.index, OF_THE_LOOP):
            values[:, seconds, role] = values[:, seconds - 1, role]
        silent[:, seconds] = silent[:, seconds - 1]
        # A historian marks an outage as bad; otherwise a line would be drawn across it.
        values[silent] = np.nan
        heard = ~silent | self._compressed
        return Block(times, values, heard[..., None] & self.fitted)
