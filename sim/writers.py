"""Writes readings tables as Parquet or JSON Lines, flat out or paced."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

SHORTEST_WAIT = 0.01  # seconds
ROW_GROUP_BYTES = 2**25  # small groups would bloat the footer of a wide file


def write_parquet(tables: Iterator[pa.Table], path: Path) -> None:
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        group, size = [first], first.nbytes
        for table in tables:
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
            group.append(table)
            size += table.nbytes
        writer.write_table(pa.concat_tables(group))


def write_json_lines(tables: Iterable[pa.Table], stream: BinaryIO) -> None:
    """A tag with no reading is left out of its line. JSON has no NaN, so that is quoted."""
    for table in tables:
        for batch in table.to_batches():
            fields = [_field(name, batch[name]) for name in batch.schema.names[1:]]
            lines = pc.binary_join_element_wise(
                _opening(batch["time"]), *fields, "}\n", "", null_handling="skip"
            )
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
            stream.write(text[0].as_buffer())
        stream.flush()


def paced(tables: Iterable[pa.Table], speed: float) -> Iterator[pa.Table]:
    """Release each row when it is due, with data time running `speed` times as fast as ours."""
    origin = None
    for table in filter(len, tables):
        seconds = table["time"].cast(pa.int64()).to_numpy() / 1e6 / speed
        if origin is None:
            origin = time.monotonic() - seconds[0]
        due, sent = origin + seconds, 0
        while sent < len(table):
            if (wait := due[sent] - time.monotonic()) > 0:
                time.sleep(max(wait, SHORTEST_WAIT))
            ready = int(np.searchsorted(due, time.monotonic(), side="right"))
            yield table.slice(sent, ready - sent)
            sent = ready


def _opening(times: pa.Array) -> pa.Array:
    encoded = times.cast(pa.int64()).dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    text = np.datetime_as_string(distinct.astype("datetime64[us]"))
    trimmed = pc.replace_substring(pa.array(text, pa.string()), ".000000", "")
    return pc.binary_join_element_wise('{"time":"', trimmed, 'Z"', "").take(encoded.indices)


def _field(name: str, column: pa.Array) -> pa.Array:
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type):
        return pc.binary_join_element_wise(
            f',"{name}":', pc.if_else(pc.is_nan(column), '"NaN"', text), ""
        )
    return pc.binary_join_element_wise(f',"{name}":"', text, '"', "")
