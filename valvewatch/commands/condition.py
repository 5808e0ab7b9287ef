import math
from typing import Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows


@click.command("condition")
@click.argument("valves", nargs=-1, metavar="[VALVE]...")
@click.option("--history", is_flag=True, help="Give every day, and not only the last.")
@options.store
@options.output_format
def command(output_format: str, **arguments: Any) -> None:
    """Say how worn each valve is, and when it will reach its limit."""
    rows = valvewatch.condition(**arguments)
    if not rows:
        click.echo("Nothing is recorded yet: `valvewatch monitor` adds each whole day.", err=True)
    if output_format != "table":
        print_rows(map(_whole, rows), output_format)
        return
    odd = any(row.odd_witness for row in rows)
    print_rows(
        (_shown(row) | ({"odd witness": row.odd_witness} if odd else {}) for row in rows), "table"
    )


def _whole(row: "valvewatch.ConditionRow") -> dict[str, Any]:
    return vars(row) | {"limit": row.limit if math.isfinite(row.limit) else None}


def _shown(row: "valvewatch.ConditionRow") -> dict[str, Any]:
    from pipeline.method.condition.quantities import QUANTITIES

    quantity = QUANTITIES[row.quantity]
    dates = row.limit_at, row.limit_earliest, row.limit_latest
    due = row.limit_at and "{:%Y-%m-%d} ({:%Y-%m-%d} to {:%Y-%m-%d})".format(*dates)
    return {
        "day": row.time.date(),
        "valve": row.valve,
        "quantity": row.quantity,
        "value": f"{row.value:z.1f}",
        "90% interval": f"{row.low:z.1f} to {row.high:z.1f}",
        "limit": "±" * quantity.signed + f"{row.limit:g}" if math.isfinite(row.limit) else None,
        "unit": quantity.unit,
        "reaches its limit": "past it" if abs(row.value) >= row.limit else due,
    }
