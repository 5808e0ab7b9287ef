import contextlib
import gc
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import valvewatch
from valvewatch import options
from valvewatch.output import EVENT_COLUMNS, event_rows, stream_rows


@click.command("monitor")
@click.argument("sources", nargs=-1, metavar="[SOURCE]")
@click.option("--once", is_flag=True, help="Score what is new in these files or folders, and exit.")
@click.option(
    "--valve", "valves", multiple=True, help="Watch only this valve, or 'FV-1*'. Repeatable."
)
@click.option(
    "--allowance", help="How late a reading may come.  [default: 3 sample periods, at least 15s]"
)
@click.option(
    "--silence",
    help="How long without readings raises an alarm.  [default: learned, at least 60s]",
)
@click.option("--afresh", is_flag=True, help="Forget the saved state, and clear standing alarms.")
@click.option(
    "--archive",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the readings in this folder, as Parquet.",
)
@click.option("--retention", help="Delete archived days after this long, such as 90d.")
@click.option(
    "--webhook", envvar="VALVEWATCH_WEBHOOK", show_envvar=True, help="Post each event to this URL."
)
@click.option("--alarm-topic", help="Send each event to kafka://host:9092/TOPIC.")
@click.option(
    "--notify",
    multiple=True,
    envvar="VALVEWATCH_NOTIFY",
    show_envvar=True,
    metavar="URL",
    help="Tell people, by an Apprise URL such as mailtos://… or slack://…. Repeatable.",
)
@click.option(
    "--notify-kind",
    "notify_kinds",
    multiple=True,
    default=["failure,data"],
    help="The kinds of alarm to tell them of; none for the digest alone.",
)
@click.option(
    "--notify-criticality", default="low", help="Only valves this critical or more: high or medium."
)
@click.option(
    "--digest",
    type=click.Choice(["daily", "weekly"], case_sensitive=False),
    help="Also send them a summary at 07:00, each day or each Monday.",
)
@click.option("--page-url", help="Where they reach the fleet page, for links.")
@click.option(
    "--metrics-port", type=click.IntRange(0, 65535), help="Serve Prometheus metrics on loopback."
)
@options.query
@click.option("--every", help="How often a historian or a folder is asked.  [default: 10s]")
@click.option("--from", "start", metavar="TIME", help="Begin in the history, such as at 2d ago.")
@click.option("--until", "end", metavar="TIME", help="With --once, leave later readings for now.")
@options.scores
@options.store
@options.output_format
@options.spelling
def command(sources: tuple[str, ...], output_format: str, **arguments: Any) -> None:
    """Watch a live feed, and print and store its alarms.

    SOURCE is - for stdin (the default), a folder, a database's URL, or an address such as
    mqtt://host/plant/#, opc.tcp://host:4840, kafka://host:9092/topic or https://host/piwebapi.
    With --once it is any number of files or folders.
    """
    import pyarrow as pa  # slow to import, and `--help` needs none of it

    stop = threading.Event()
    source: str | tuple[str, ...] = sources if len(sources) > 1 else (*sources, "-")[0]
    # Arrow's own allocator would keep tens of megabytes for the threads that parse.
    pa.set_memory_pool(pa.system_memory_pool())
    # Many models are millions of lasting objects, which the collector would keep scanning.
    gc.disable()
    try:
        events = valvewatch.monitor(source, stop=stop, **arguments)
        gc.freeze()
    finally:
        gc.enable()
    if source == "-" and sys.stdin.isatty():
        click.echo("Reading from the keyboard; pipe readings in, or name a source.", err=True)
    with _stopping_on_signal(stop), contextlib.closing(events):
        stream_rows(event_rows(events, output_format), output_format, EVENT_COLUMNS)


@contextlib.contextmanager
def _stopping_on_signal(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets the batch finish and the state be saved; a second kills."""

    def handle(number: int, _: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    former = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
