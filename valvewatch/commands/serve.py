from typing import Any

import click

import valvewatch
from valvewatch import options


@click.command("serve")
@click.option(
    "--host",
    default="127.0.0.1",
    help="Address to listen on. Any but loopback needs a token in VALVEWATCH_TOKEN.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8750, help="0 takes a free port.")
@options.store
def command(**arguments: Any) -> None:
    """Serve the fleet page: every valve by urgency, live from the store."""
    valvewatch.serve(**arguments)
