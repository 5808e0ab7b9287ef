"""The daily record of each valve's condition."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from connectors.outputs.table_file import table_file
from pipeline.method.condition.record import ConditionRow as ConditionRow
from pipeline.store import models
from pipeline.store.condition import latest_condition, load_condition
from valvewatch.api.inputs import DEFAULT_STORE
from valvewatch.api.records import AnyStore, Names, each, opening

ENDINGS = (".parquet", ".csv", ".jsonl")
SCHEMA = pa.schema(
    {"time": pa.timestamp("us", "UTC")}
    | dict.fromkeys(("valve", "quantity"), pa.string())
    | dict.fromkeys(("value", "low", "high"), pa.float64())
    | dict.fromkeys(("limit_at", "limit_earliest", "limit_latest"), pa.timestamp("us", "UTC"))
    | {"limit": pa.float64(), "odd_witness": pa.string()}
    | dict.fromkeys(("opening", "predicted_opening"), pa.float64())
)


def condition(
    valves: Names = (), store: AnyStore = DEFAULT_STORE, *, history: bool = False
) -> list[ConditionRow]:
    """Give what a monitor last recorded of each quantity or, with `history`, every day's figure.

    With no `valves`, it gives those of the whole fleet.

    >>> _ = valvewatch.fit("history.parquet", "recorded", model="trend")
    >>> _ = list(valvewatch.monitor("week.parquet", "recorded", once=True))
    >>> {row.valve for row in condition("fv-101", "recorded")}
    {'FV-101'}
    """
    with opening(store) as opened, opened.reading() as connection:
        known = models.list_valves(connection) if valves else {}
        chosen = {models.find_valve(known, name).valve for name in each(valves)} or None
        return (load_condition if history else latest_condition)(connection, chosen)


def write_condition(path: Path, rows: Sequence[ConditionRow]) -> None:
    table = pa.Table.from_pylist(list(map(vars, rows)), SCHEMA)
    limit = pc.if_else(pc.is_finite(table["limit"]), table["limit"], None)
    with table_file(path, SCHEMA) as write:
        if rows:
            write(table.set_column(SCHEMA.get_field_index("limit"), "limit", limit))
