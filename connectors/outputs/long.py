"""Reshapes readings for the outputs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SIMULATED = "valvewatch-sim"  # The only topic that simulated readings are sent under.


def long_form(table: pa.Table) -> pa.Table:
    """`time`, `valve` if there is one, `tag` and `value`: a row for each reading, in order."""
    columns = {"time": table["time"]}
    if "valve" in table.column_names:
        columns["valve"] = table["valve"].cast(pa.string())
    names = [name for name in table.column_names if name not in columns]
    if sorted(names) == ["tag", "value"]:
        columns |= {"tag": table["tag"].cast(pa.string()), "value": table["value"]}
        return pa.table(columns).filter(pc.is_valid(table["value"]))
    present = np.zeros((len(table), len(names)), bool)
    values = np.zeros(present.shape)
    for index, name in enumerate(names):
        present[:, index] = table[name].is_valid().to_numpy()
        values[:, index] = table[name].to_numpy()
    rows, tags = np.nonzero(present)
    long = (
        pa.table(columns).take(rows).append_column("tag", pa.array(names, pa.string()).take(tags))
    )
    return long.append_column("value", pa.array(values[present]))


def json_rows(rows: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """JSON has no NaN, so a bad reading is quoted."""
    for row in rows.to_pylist():
        yield {
            name: "NaN" if isinstance(cell, float) and not math.isfinite(cell) else cell
            for name, cell in row.items()
            if cell is not None
        }
