"""Converts a checkpoint. Progress and alarms carry over, and the blocks start empty.

Only the fields that have something to say are written, as a restore takes any other for zero.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pipeline.store.migrations.plain import Array, Arrays, Plain, clean_part, with_fields
from pipeline.store.migrations.second_format.measures import MEAN_OF, per_unit
from pipeline.store.migrations.second_format.models import with_scale

HOUR = 3_600_000_000
REFILLING = 3 * HOUR  # in which the blocks fill again: no slow alarm clears, and none is renamed
GONE = ("causes", "statistics", "offsets", "blindness", "evidence", "diagnoses")
FAILURE, DATA = 0, 1  # of a valve's old alarms; the third is that of its process
GROSS = 2  # the phase of an old latch
SLOW_MEAN, OLD_STICK_SLIP = 3, 10  # among the old statistics
# The place that each old statistic has now: of a block, the hour's.
PLACES = np.array([0, 3, 3, 3, 9, 6, 6, 10, 11, 12, 13, 14])
JUMP, ARRIVAL = 0, 15
CONVINCING = 2  # verdicts that a stem sticks
CAUSES = (  # as format 2 numbers them
    *("", "stuck", "stiction", "deadband", "actuator", "position-sensor"),
    *("leak", "erosion", "clogging", "supply", "flow-sensor", "pressure-sensor"),
)
TRACK = [("name", "S20"), ("track", [("evidence", float), ("worn", bool), ("level", float)])]
InUse = Callable[[str], tuple[Any, int]]  # gives a valve's model or None, and its baseline


def converted(saved: Arrays, in_use: InUse) -> Arrays:
    valves = len(saved["valves"])
    relations = np.split(saved["statistics"], np.cumsum(saved["statistics.counts"])[:-1])[:valves]
    data = saved["alarms"][:, DATA]
    tracks = [list(_tracks(saved, n, own, in_use)) for n, own in enumerate(relations)]
    latest = saved["latest"]
    new = {name: rows for name, rows in saved.items() if name.split(".")[0] not in GONE}
    new |= {
        "format": np.array(2),
        "latest": latest[[name for name in latest.dtype.names or () if name != "excused"]],
        "tests": _tests(saved["statistics"]),
        "tests.counts": saved["statistics.counts"],
        "tracks": np.array([track for own in tracks for track in own], TRACK),
        "tracks.counts": np.array(list(map(len, tracks)), np.int64),
        **clean_part(saved, "witnessed"),
        **clean_part(saved, "clips"),
    }
    if len(saved["running"]):
        new["running"] = with_fields(saved["running"], opened=float)
        new["running"]["opened"] = np.nan
    if len(skews := saved["skews"]):  # a clock stays off for longer than its bins take to refill
        new["skews"] = _records(**_same(skews, "lag", "scale", "found"))
    if len(upsets := saved["upsets"]):
        kept = _same(upsets, "noticed", "alone", "alarm", "began", "since", "seq")
        new["upsets"] = _records(**kept, origin=upsets["supply"].astype(int))
    for name, rows in {
        "alarms": _alarms(saved),
        "findings": _findings(saved, relations),
        "commands": _commands(saved["statistics"], relations),
        "outages": _records(alone=data["raised"] * data["standing"]),
    }.items():
        new |= {name: rows, f"{name}.counts": np.ones(valves, np.int64)}
    return new


def _tests(old: Array) -> Array:
    latch, averages, command = old["latch"], old["averages"], old["command"]
    broken, gross, on_off = latch["phase"] > 0, latch["phase"] == GROSS, command["way"] != 0
    place = PLACES[latch["statistic"]]
    return _records(
        **_same(old, "time", "step", "settling"),
        **_same(averages, "count", "reference", "anchor"),
        expected=averages["last_expected"],
        stuck_at=latch["stuck_at"],
        high=averages["recent"][:, 0] > 0,
        unmoved=broken & ~latch["moved"] & ~on_off,
        recent=_records(**_same(averages, "run", "beyond"), residuals=averages["recent"]),
        strokes=_records(
            **_same(command, "way", "arrived"),
            away=command["travelling"] * ~command["arrived"],
            last=command["strokes"],
        ),
        latch=_records(
            **_same(latch, "blamed", "calm", "mended", "returns", "relapse", "accused"),
            broken=broken,
            gross=gross,
            statistic=np.where(on_off & (place == JUMP), ARRIVAL, place),
            # A gross fault shows within a few samples, and needs no block.
            debt=np.maximum(latch["debt"], REFILLING * (broken & ~gross)),
        ),
    )


def _commands(every: Array, relations: list[Array]) -> Array:
    """Each relation had a state of the command, which only a loop's used."""
    loops = np.array([own[own["command"]["rested"].argmax()] for own in relations], every.dtype)
    old, latch = loops["command"], loops["latch"]
    cycle, sticks = old["cycle"], latch["blamed"] & (latch["statistic"] == OLD_STICK_SLIP)
    leg = _records(way=cycle["way"], start=cycle["turned_at"], furthest=cycle["extreme"])
    return _records(
        stay=_records(**_same(old, "stop", "stalled")),
        sweep=_records(
            **_same(old, "lost_at", "away", "resting_at", "rested", "longest_rest", "free"),
            **_same(old, "stuck", "pv", "lowest", "highest", "rose", "fell"),
            lost_above=loops["averages"]["recent"][:, 0] > 0,
        ),
        cycle=_records(
            **_same(cycle, "turns", "swing", "swings", "usual_leg", "errors", "age"),
            rhythm=_records(leg=leg, leg_time=cycle["leg_time"]),
            sticks=CONVINCING * sticks.astype(int),
            band=cycle["swing"] * sticks,
        ),
    )


def _findings(saved: Arrays, relations: list[Array]) -> Array:
    failure, data, process = saved["alarms"].T
    blamed = [own["latch"]["blamed"] for own in relations]
    upset = process["noticed"] > 0
    alarmed = failure["standing"] | upset
    blindness = {"since": data["since"], "spent": data["standing"].astype(float)}
    if len(old := saved["blindness"]):
        blindness = _same(old, *old.dtype.names or ())
    return _records(
        blamed=np.array([(own.argmax() + 1) * own.any() for own in blamed], int),
        broken=upset,
        failing=failure["raised"] * failure["standing"],
        alarmed=alarmed,
        wake=alarmed.astype(int),  # at its next sample
        blindness=_records(
            **blindness,
            trouble=data["reason"] * data["standing"],
            slot=data["subject"],
            detail=data["extent"].astype(int),
        ),
    )


def _alarms(saved: Arrays) -> Array:
    failure, data, process = saved["alarms"].T
    told, last = saved["diagnoses"]["told"], saved["diagnoses"]["last"]
    numbers = np.array([CAUSES.index(name) for name in saved["causes"]], np.int8)
    return _records(
        seq=failure["seq"],
        since=np.where(told["since"], told["since"], failure["since"]),
        review=saved["latest"]["time"] + REFILLING,
        told=_records(
            **_same(told, "share", "dates", "time"),
            causes=numbers[told["causes"]],
            confidence=told["confidence"].astype(int),
            category=told["category"].astype(int),
            named=told["time"],
            rival=numbers[last["causes"][:, 0]].astype(int),
        ),
        subject=process["subject"],
        process_raised=process["standing"],
        data_raised=data["standing"],
        excused=saved["latest"]["excused"],
    )


def _tracks(saved: Arrays, valve: int, relations: Array, in_use: InUse) -> Iterator[Any]:
    """Mark as worn what only a day's evidence had blamed, as only the record can now see that."""
    if not saved["alarms"][valve, FAILURE]["standing"]:
        return
    model, baseline = in_use(str(saved["valves"][valve]))
    levels: Plain = {}
    if len(saved["offsets"]) and saved["offsets"][valve]["blamed"]:
        levels["capacity"] = 100 * saved["offsets"][valve]["offset"]
    # The state may be that of an earlier version, with other relations.
    if model and len(model["watches"]) == len(relations):
        tags = list(map(with_scale, model["layout"]["tags"]))
        for watch, state in zip(model["watches"], relations, strict=True):
            relation, latch = watch["relation"], state["latch"]
            if relation["kind"] in MEAN_OF and latch["blamed"] and latch["statistic"] == SLOW_MEAN:
                level = state["averages"]["mean"][SLOW_MEAN] * per_unit(relation, tags)
                levels[MEAN_OF[relation["kind"]]] = level
    for quantity, level in levels.items():
        yield f"{quantity} {baseline}", (np.copysign(1.0, level), True, level)


def _same(rows: Array, *names: str) -> Arrays:
    return {name: rows[name] for name in names}


def _records(**columns: Array) -> Array:
    types = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
    return np.rec.fromarrays(list(columns.values()), types).view(np.ndarray)
