"""Watches a live feed."""

import logging
import secrets
import threading
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import cast

from connectors.address import Address
from connectors.files import ReadOptions
from connectors.files.options import Context
from connectors.files.window import Window
from connectors.outputs.archive import Archive
from connectors.outputs.delivery import Deliverer, Receiver
from connectors.outputs.metrics import Metrics
from connectors.outputs.table_file import table_file
from connectors.outputs.webhook import Webhook
from connectors.streams import EVERY, is_polled, name_of, open_source
from pipeline.clock import HOUR
from pipeline.engine.alarms.events import Event
from pipeline.engine.scores import SCHEMA
from pipeline.errors import InputError
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.repairs import Repairs
from pipeline.jobs.monitoring.session import Settings
from pipeline.store.alarms import KINDS
from pipeline.store.database import Store
from pipeline.store.outbox import Outbox
from pipeline.store.resuming import scored_until, session_name
from pipeline.store.shards import shard_named
from pipeline.store.surveys import load_findings
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location
from valvewatch.live.loop import Listener, wanted_tags
from valvewatch.live.outputs import Outputs
from valvewatch.live.people import People
from valvewatch.times import Duration, duration

FOLDER_SILENCE = 26 * HOUR  # a scheduler may drop only one export a day
log = logging.getLogger(__name__)


def monitor(
    source: Location = "-",
    store: Location = DEFAULT_STORE,
    *,
    valves: str | Sequence[str] = (),
    allowance: Duration | None = None,
    silence: Duration | None = None,
    afresh: bool = False,
    scores: Location | None = None,
    archive: Location | None = None,
    retention: Duration | None = None,
    webhook: str | None = None,
    alarm_topic: str | None = None,
    notify: str | Sequence[str] = (),
    notify_kinds: str | Sequence[str] = KINDS,
    notify_criticality: str = "low",
    digest: str | None = None,
    page_url: str | None = None,
    metrics_port: int | None = None,
    query: Location | None = None,
    every: Duration | None = None,
    reading: ReadOptions | None = None,
    stop: threading.Event | None = None,
) -> Generator[Event, None, None]:
    """Start watching stdin, an address or a folder, and give the alarm events as they happen.

    Readings are scored only while events are being asked for. The run ends, with its state saved,
    when the feed ends, `stop` is set or the generator is closed. The other arguments are the
    options of `valvewatch monitor`.

    >>> _ = valvewatch.fit("history.parquet", "another-store", model="trend")
    >>> Path("exports").mkdir()
    >>> _ = Path("week.parquet").rename("exports/week.parquet")
    >>> events = monitor("exports", "another-store", every="0.1s")
    >>> next((event.valve, event.event) for event in events if event.kind == "failure")
    ('FV-101', 'raised')
    >>> events.close()
    """
    chosen = [valves] if isinstance(valves, str) else list(valves)
    settings = Settings(chosen, _span(allowance), _span(silence), scores is not None)
    if settings.silence == 0:
        raise InputError("--silence must be longer than zero")
    if retention is not None and archive is None:
        raise InputError("--retention needs --archive")
    source, options = str(source), reading or ReadOptions()
    _check_source(source, options, every)
    if silence is None and Path(source).is_dir():
        settings = replace(settings, silence=FOLDER_SILENCE)
    period = None if retention is None else duration(retention)
    receivers = _receivers(source, webhook, alarm_topic)
    people = People(notify, notify_kinds, notify_criticality, digest, page_url)

    def run() -> Generator[Event | None, None, None]:
        identity, outputs = secrets.randbits(62) + 2**62, Outputs()
        with ExitStack() as stack:
            opened = stack.enter_context(Store(store))
            stack.enter_context(opened.holding(identity))
            keep = Archive(archive, period).keep if archive else None
            watching = Monitor(opened, identity, settings, [*receivers, *people.destinations], keep)
            if metrics_port is not None:
                outputs.metrics = stack.enter_context(Metrics(metrics_port))
                log.info("Metrics are at http://127.0.0.1:%d/metrics", outputs.metrics.port)
            # The valves come first: a second monitor must not disturb the first one's session.
            _take_valves(watching, source, chosen, afresh)
            loop = Listener(watching, outputs, Repairs(opened, watching))
            saved = inputs.saved_options(opened)
            feed = open_source(
                source,
                wanted_tags(watching.in_use),
                options=options,
                saved=saved,
                session=_session(opened, source, chosen),
                ledger=loop,
                query=inputs.query_text(query),
                since=_since(opened, watching, Context(options, saved), afresh),
                every=EVERY if every is None else duration(every).total_seconds(),
            )
            stack.enter_context(feed)
            outputs.overlaps = is_polled(source)
            if feed.group:
                watching.join_group(feed.group)
            if scores is not None:
                outputs.write_scores = stack.enter_context(table_file(Path(scores), SCHEMA))
            for destination, receiver in receivers.items():
                box = Outbox(opened, identity, destination)
                outputs.deliveries.append((stack.enter_context(Deliverer(receiver, box)), box))
            outputs.deliveries += stack.enter_context(people.notified(opened, identity, chosen))
            count = len(watching.choices)
            log.info("Watching %s valve%s on %s.", f"{count:,}", "s" * (count != 1), feed.name)
            _name_known_problems(opened, set(watching.choices))
            yield None
            stack.callback(lambda: outputs.conclude(watching.overview()))
            yield from loop.run(feed, stop or threading.Event())

    events = run()
    next(events)  # so that whatever prevents a start is raised here
    return cast(Generator[Event, None, None], events)


def _check_source(source: str, options: ReadOptions, every: Duration | None) -> None:
    if source != "-" and "://" not in source and not Path(source).is_dir():
        raise InputError(
            "the source is - for stdin, a folder, or an address such as mqtt://host; "
            "for a file use `valvewatch replay`, or pipe it in"
        )
    if every is not None and not (is_polled(source) and duration(every)):
        raise InputError("--every is a time above zero, for a database, PI Web API or a folder")
    has_history = is_polled(source) or source.lower().startswith("opc.tcp://")
    if options.end is not None or (options.start is not None and not has_history):
        raise InputError("a monitor takes no --until, and --from only for a source with history")


def _take_valves(watching: Monitor, source: str, chosen: list[str], afresh: bool) -> None:
    """Take this monitor's shard, unless a consumer group deals out the valves."""
    name = name_of(source)
    if not name.startswith(("kafka://", "kafkas://")):
        watching.take_all(name, shard_named(" ".join([name, *sorted(chosen)])), afresh)
    elif afresh or chosen:
        raise InputError("a consumer group deals out its valves: omit --valve and --afresh")


def _name_known_problems(store: Store, watched: set[str]) -> None:
    """Such a valve agrees with its model, and would pass for healthy."""
    with store.reading() as connection:
        findings = sorted(load_findings(connection).items())
    if named := [f"{valve} ({own[0].name})" for valve, own in findings if valve in watched]:
        more = f" and {len(named) - 10:,} more" * (len(named) > 10)
        log.info("Known problems, which raise no alarm: %s%s.", ", ".join(named[:10]), more)


def _session(store: Store, source: str, chosen: list[str]) -> str:
    """The session is the same however the broker's address is spelled."""
    if not source.lower().startswith(("mqtt://", "mqtts://")):
        return ""
    address, valves = Address.parse(source), sorted(chosen)
    return session_name(store, " ".join([address.path, *valves]), " ".join([str(address), *valves]))


def _since(store: Store, watching: Monitor, context: Context, afresh: bool) -> int | None:
    """Go on after the last run, or else begin at --from."""
    start = Window.of(context).start
    scored = None if afresh else scored_until(store, watching.choices, time.time_ns() // 1000)
    return max(filter(None, [scored, start and start - 1]), default=None)


def _span(value: Duration | None) -> int | None:
    return None if value is None else duration(value) // timedelta(microseconds=1)


def _receivers(source: str, webhook: str | None, topic: str | None) -> dict[str, Receiver]:
    receivers: dict[str, Receiver] = {"webhook": Webhook(webhook)} if webhook else {}
    if topic:
        if not (address := Address.parse(topic)).is_kafka:
            raise InputError("--alarm-topic is an address such as kafka://host:9092/alarms")
        if name_of(source) == str(address):
            raise InputError("--alarm-topic must not be the topic of the readings")
        from connectors.outputs.kafka import Topic

        receivers["topic"] = Topic(address)
    return receivers
