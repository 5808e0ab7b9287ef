"""Models and checkpoints are read whole and in today's format, or not at all."""

import ast
import dataclasses
import io

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

import valvewatch
from pipeline.engine.checkpoint import from_bytes, to_bytes
from pipeline.errors import FormatError
from pipeline.jobs.monitoring.live_engine import LiveEngine
from pipeline.method.causes.rules import CAUSES
from pipeline.method.tests.base import NAMES
from pipeline.store import model_format, models, shards
from pipeline.store.database import MIGRATIONS
from pipeline.store.migrations.plain import rewrite_checkpoints
from tests.monitored import FAULTS, PLANT, plant

EVERY, NOW = np.arange(3), 2**61


def records_in(value, plain):
    """Find the dicts that stand for dataclasses."""
    if dataclasses.is_dataclass(value):
        yield plain
        for name in list(plain):
            yield from records_in(getattr(value, name), plain[name])
    elif isinstance(value, tuple):
        for pair in zip(value, plain, strict=True):
            yield from records_in(*pair)


def test_a_model_with_any_field_missing_or_added_is_refused():
    plain = msgspec.msgpack.decode(model_format.encode(plant().models[0]))
    records = list(records_in(plant().models[0], plain[1]))
    assert len(records) > 10
    for record in records:
        for name in list(record):
            value = record.pop(name)
            with pytest.raises(FormatError, match=name):
                model_format.decode(msgspec.msgpack.encode(plain))
            record[name] = value
        record["novel"] = 1.0
        with pytest.raises(FormatError, match="novel"):
            model_format.decode(msgspec.msgpack.encode(plain))
        del record["novel"]
    assert model_format.decode(msgspec.msgpack.encode(plain)).layout == plant().models[0].layout


@pytest.mark.parametrize(
    ("data", "why"), [(b"\x92\x63\x80", "in format 99"), (b"\x92\x01", "damaged"), (b"", "damaged")]
)
def test_an_unreadable_model_is_named(store, location, data, why):
    with store.writing() as connection:
        connection.execute(models.models.update().filter_by(valve="LV-102").values(model=data))
    with pytest.raises(FormatError, match=f"version 1 of the model of LV-102 .*{why}"):
        valvewatch.list_models(location)


def fresh():
    return LiveEngine(plant().models, [1, 1, 1])


def readings(engine, duration, faults=FAULTS):
    run = valvewatch.simulate(start="2025-01-03", duration=duration, faults=faults, **PLANT)
    return engine.route(run.tables())[0]


@pytest.fixture
def saved():
    """The state with FV-101 in alarm."""
    engine = fresh()
    assert engine.push(readings(engine, "45min"), NOW).events
    return from_bytes(to_bytes(engine.save(EVERY)))


def test_a_checkpoint_with_another_part_or_field_is_refused(saved):
    for name, rows in saved.items():
        changed = [{other: saved[other] for other in saved if other != name}]
        if rows.dtype.names:
            (_, first), *rest = ((field, rows.dtype[field]) for field in rows.dtype.names)
            changed.append(saved | {name: rows.astype([("novel", first), *rest])})
        for one in changed:
            with pytest.raises(FormatError, match=name):
                fresh().restore(one, EVERY)


def test_a_checkpoint_that_is_cut_short_or_newer_is_refused(saved):
    data, newer = to_bytes(saved), io.BytesIO()
    np.savez(newer, format=99, **saved)
    for damaged in (b"", data[: len(data) // 2], data[:500] + b"\xff" * 300 + data[800:]):
        with pytest.raises(FormatError, match="damaged"):
            from_bytes(damaged)
    with pytest.raises(FormatError, match="format 99"):
        from_bytes(pa.compress(newer.getvalue(), "lz4", asbytes=True))


def test_a_later_migration_can_rewrite_todays_checkpoints(store, saved):
    with store.writing() as connection:
        shards.save_checkpoint(connection, "all", 0, to_bytes(saved))
        with Operations.context(MigrationContext.configure(connection)):
            rewrite_checkpoints(lambda old: old | {"valves": old["valves"][::-1]})
        state = connection.execute(shards.checkpoints.select()).one().state
    assert from_bytes(state)["valves"].tolist() == saved["valves"].tolist()[::-1]


def test_a_field_that_a_migration_left_out_is_zero(saved):
    tests = saved["tests"]
    assert tests["sums"].any() and tests["latch"]["blamed"].any()
    (engine := fresh()).restore(saved | {"tests": tests[["latch", "time"]]}, EVERY)
    again = engine.save(EVERY)["tests"]
    assert not again["sums"].any()
    assert (again["latch"] == tests["latch"]).all() and (again["time"] == tests["time"]).all()


def test_what_a_checkpoint_holds_by_number_keeps_its_place():
    """Add to the end of these. Any other change needs a new format."""
    assert CAUSES[:11] == (
        *("stuck", "stiction", "deadband", "actuator", "position-sensor"),
        *("leak", "erosion", "clogging", "supply", "flow-sensor", "pressure-sensor"),
    )
    assert NAMES[:16] == (
        "jump",
        *("offset over 20 s", "offset over 5 min", "offset over 60 min"),
        *("swing over 20 s", "swing over 5 min", "swing over 60 min"),
        *("roughness over 20 s", "roughness over 5 min", "roughness over 60 min"),
        *("stall", "no answer", "cycle", "stick-slip", "stroke", "arrival"),
    )


def test_no_migration_imports_todays_code():
    for file in MIGRATIONS.rglob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        own = {module for module in modules if module.startswith("pipeline")}
        assert all(module.startswith("pipeline.store.migrations") for module in own), file.name
