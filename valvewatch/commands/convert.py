"""`valvewatch convert`."""

import dataclasses
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows

if TYPE_CHECKING:
    from valvewatch import ReadOptions

log = logging.getLogger(__name__)


@click.command("convert")
@options.files
@click.option("--out", required=True, type=options.OUTPUT_FILE, help="Parquet file to write.")
@options.reading
@options.output_format
def command(files: tuple[Path, ...], out: Path, reading: "ReadOptions", output_format: str) -> None:
    """Write any export as Parquet, with the columns time (UTC), tag and value."""
    account = valvewatch.convert(files, out, reading)
    rows: list[dict[str, Any]] = [
        {"file": name} | {k: v for k, v in dataclasses.asdict(part).items() if k != "files"}
        for name, part in account.files.items()
    ]
    if output_format == "table":
        for row in rows:
            row |= {name: sum(row[name].values()) for name in ("set_aside", "bad_readings")}
    print_rows(rows, output_format, ("file", "used", "set_aside", "bad_readings"))
    for line in account.lines():
        log.info(line)
