"""Watches a live feed."""

import logging
import secrets
import threading
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import cast

from connectors.address import Address
from connectors.files import Files, ReadOptions
from connectors.files.options import Context
from connectors.files.window import Window
from connectors.outputs.archive import Archive
from connectors.outputs.delivery import Deliverer, Receiver
from connectors.outputs.metrics import Metrics
from connectors.outputs.table_file import table_file
from connectors.outputs.webhook import Webhook
from connectors.streams import EVERY, Source, is_polled, name_of, open_source
from connectors.streams.exports import Exports
from pipeline.clock import HOUR
from pipeline.engine.alarms.events import Event
from pipeline.engine.scores import SCHEMA
from pipeline.errors import InputError
from pipeline.jobs.monitoring.monitor import Monitor
from pipeline.jobs.monitoring.repairs import Repairs
from pipeline.jobs.monitoring.session import Settings
from pipeline.store.database import Store
from pipeline.store.monitors import note_finished
from pipeline.store.outbox import Outbox
from pipeline.store.resuming import session_name
from pipeline.store.shards import shard_named
from pipeline.store.surveys import load_findings
from pipeline.text import some
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location, Paths
from valvewatch.live.loop import Listener
from valvewatch.live.outputs import Outputs
from valvewatch.live.people import People
from valvewatch.times import Duration, duration

FOLDER_SILENCE = 26 * HOUR  # a scheduler may drop only one export a day
log = logging.getLogger(__name__)


def monitor(
    source: Paths = "-",
    store: Location = DEFAULT_STORE,
    *,
    valves: str | Sequence[str] = (),
    allowance: Duration | None = None,
    silence: Duration | None = None,
    afresh: bool = False,
    once: bool = False,
    scores: Location | None = None,
    archive: Location | None = None,
    retention: Duration | None = None,
    webhook: str | None = None,
    alarm_topic: str | None = None,
    notify: str | Sequence[str] = (),
    notify_kinds: str | Sequence[str] = ("failure", "data"),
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

    With `once`, the source is files or tables, and the run ends when what is new in them is scored.

    >>> list(monitor("exports", "another-store", once=True, afresh=True))[-1].valve
    'FV-101'
    >>> list(monitor("exports", "another-store", once=True))
    []
    """
    chosen = [valves] if isinstance(valves, str) else list(valves)
    settings = Settings(chosen, _span(allowance), _span(silence), scores is not None)
    if settings.silence == 0:
        raise InputError("--silence must be longer than zero")
    if retention is not None and archive is None:
        raise InputError("--retention needs --archive")
    options = reading or ReadOptions()
    if once and not (silence is None and query is None and every is None):
        raise InputError(
            "--once goes by the files' time, so it takes no --silence, --query or --every"
        )
    address = _files_name(source) if once else _checked_source(source, options, every)
    settings = replace(settings, once=once, lags=once or is_polled(address))
    if silence is None and not once and Path(address).is_dir():
        settings = replace(settings, silence=FOLDER_SILENCE)
    period = None if retention is None else duration(retention)
    receivers = _receivers(address, webhook, alarm_topic)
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
            saved = inputs.saved_options(opened)
            # Files are read before any valve is taken, so one that is refused changes nothing.
            exports = stack.enter_context(_exports(Files(source, options, saved))) if once else None
            # The valves come first: a second monitor must not disturb the first one's session.
            _take_valves(watching, address if once else name_of(address), chosen, afresh)
            loop = Listener(watching, outputs, Repairs(opened, watching), once)
            start = Window.of(Context(options, saved)).start
            feed = exports or open_source(
                address,
                watching.tags(),
                options=options,
                saved=saved,
                session=_session(opened, address, chosen),
                ledger=loop,
                query=inputs.query_text(query),
                since=start and start - 1,
                scored=watching.progress(),
                holes=watching.holes() if settings.lags else None,
                every=EVERY if every is None else duration(every).total_seconds(),
            )
            stack.enter_context(feed)
            outputs.overlaps = settings.lags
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
            if once and loop.ended:
                outputs.require_readings()
                with opened.writing() as connection:
                    note_finished(connection, identity)

    events = run()
    next(events)  # so that whatever prevents a start is raised here
    return cast(Generator[Event, None, None], events)


def _files_name(source: Paths) -> str:
    if isinstance(source, str) and (source == "-" or "://" in source):
        raise InputError(
            "--once is for files or folders; fetch a historian's with `valvewatch pull`"
        )
    return Exports.name


def _exports(files: Files) -> Source:
    exports = Exports(inputs.Shown(files, "Reading"))
    inputs.log_account(files)
    return exports


def _checked_source(given: Paths, options: ReadOptions, every: Duration | None) -> str:
    source = str(given) if isinstance(given, str | Path) else None
    if source is None or (source != "-" and "://" not in source and not Path(source).is_dir()):
        raise InputError(
            "the source is - for stdin, a folder, or an address such as mqtt://host; "
            "for files add --once, or use `valvewatch replay`"
        )
    if every is not None and not (is_polled(source) and duration(every)):
        raise InputError("--every is a time above zero, for a database, PI Web API or a folder")
    has_history = is_polled(source) or source.lower().startswith("opc.tcp://")
    if options.end is not None or (options.start is not None and not has_history):
        raise InputError("--until needs --once, and --from needs that or a source with history")
    return source


def _take_valves(watching: Monitor, name: str, chosen: list[str], afresh: bool) -> None:
    """Take this monitor's shard, unless a consumer group deals out the valves."""
    if not name.startswith(("kafka://", "kafkas://")):
        watching.take_all(name, shard_named(" ".join([name, *sorted(chosen)])), afresh)
    elif afresh or chosen:
        raise InputError("a consumer group deals out its valves: omit --valve and --afresh")


def _name_known_problems(store: Store, watched: set[str]) -> None:
    """Such a valve agrees with its model, and would pass for healthy."""
    with store.reading() as connection:
        findings = sorted(load_findings(connection).items())
    if named := [f"{valve} ({own[0].name})" for valve, own in findings if valve in watched]:
        log.info("Known problems, which raise no alarm: %s.", some(named))


def _session(store: Store, source: str, chosen: list[str]) -> str:
    """The session is the same however the broker's address is spelled."""
    if not source.lower().startswith(("mqtt://", "mqtts://")):
        return ""
    address, valves = Address.parse(source), sorted(chosen)
    return session_name(store, " ".join([address.path, *valves]), " ".join([str(address), *valves]))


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
