from pathlib import Path
from typing import Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import print_rows


@click.command("pull")
@click.argument("source")
@click.option(
    "--from",
    "first",
    required=True,
    metavar="TIME",
    help="Such as 2025-03-04, or 14d for so long ago.",
)
@click.option("--until", "last", default="now", metavar="TIME", help="The first time to leave out.")
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Folder to fill."
)
@options.tags
@click.option("--tag", multiple=True, help="Fetch this tag. Repeatable.")
@options.store
@options.query
@click.option("--chunk", default="1d", help="How much time is fetched and saved at once.")
@click.option(
    "--busy", default=0.5, help="The share of the time that the server may work for this."
)
@options.spelling
@options.output_format
def command(first: str, last: str, output_format: str, **arguments: Any) -> None:
    """Fetch history from a historian, without exports.

    SOURCE is a database's URL, https://host/piwebapi, opc.tcp://host:4840 or a folder. The tags are
    those of --tags and --tag or, with neither, those of the store. Run it again to resume.
    """
    pulled = valvewatch.pull(start=first, end=last, **arguments)
    rows = ({"tag": one.tag, "readings": one.readings, "note": one.note} for one in pulled)
    print_rows(rows, output_format)
    if failed := [one.tag for one in pulled if one.failed]:
        raise click.ClickException(
            f"the server could not give all of {len(failed)} of the tags, such as {failed[0]}; "
            "run this again to fetch the rest"
        )
    if not any(tag.readings for tag in pulled):
        raise click.ClickException("none of the tags has readings in this time")
