"""Challenges each model with new readings, and promotes only where that is safe."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial

from tqdm import tqdm

from connectors.files import Files, ReadOptions
from connectors.files.options import zone_named
from pipeline.clock import as_time, spoken
from pipeline.errors import InputError
from pipeline.jobs.catalogue.witnesses import awaits_witnesses
from pipeline.jobs.maintenance.renaming import as_registered
from pipeline.jobs.retraining import valve as jobs
from pipeline.jobs.retraining.baseline import start_baseline
from pipeline.jobs.retraining.newcomers import witnessed
from pipeline.jobs.retraining.promotion import Decision, commit, decision_on, incumbent_of
from pipeline.jobs.retraining.refit import Refit, check_refit, heard_refits
from pipeline.jobs.retraining.roster import Valves, roster
from pipeline.jobs.retraining.valve import Proposal, heard
from pipeline.jobs.training.fleet import Job, Result, for_each_valve
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.valve import Period
from pipeline.method.signals.routing import columns_of
from pipeline.roles import ROLES, TagUse, implied_uses
from pipeline.store import models
from pipeline.store.database import Store
from pipeline.store.renames import removed_names
from pipeline.store.retraining import retraining_alone
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location, Paths, TableFile
from valvewatch.cluster import Cluster, connect
from valvewatch.times import Duration, microseconds

FEW_VALVES = 16  # starting other processes would take longer than retraining these
log = logging.getLogger(__name__)


def retrain(
    files: Paths,
    store: Location = DEFAULT_STORE,
    *,
    tags: TableFile | None = None,
    window: Duration = "28d",
    dry_run: bool = False,
    rebaseline: str | Sequence[str] = (),
    since: str | datetime | None = None,
    cluster: str | None = None,
    reading: ReadOptions | None = None,
) -> list[Decision]:
    """Retrain every valve on the last `window` of its readings, and fit those that are new.

    With `rebaseline`, only those valves are fitted anew, on the `window` that starts at `since`.
    `cluster` is the address of a Dask scheduler whose workers do the retraining.

    >>> [(one.valve, one.decision, one.inspect) for one in retrain("week.parquet")]
    [('FV-101', 'kept', True), ('LV-102', 'kept', False)]
    """
    overhauled = [rebaseline] if isinstance(rebaseline, str) else rebaseline
    if bool(overhauled) != (since is not None):
        raise InputError(
            "--rebaseline VALVE and --since TIME, the end of its overhaul, go together"
        )
    span = microseconds(window)
    if not span:
        raise InputError("--window must be longer than zero")
    with (
        Store(store) as opened,
        nullcontext() if dry_run else retraining_alone(opened),
        connect(cluster) as workers,
    ):
        saved = inputs.saved_options(opened)
        options = inputs.merged(reading or ReadOptions(), saved)
        start = None if since is None else _time(since, options)
        readings = Files(inputs.located(files, cluster), reading or ReadOptions(), saved)
        with opened.reading() as connection:
            known, removed = models.list_valves(connection), removed_names(connection)
        hourly = HourlySums()
        listed = as_registered(_listed(readings, tags, options, known, hourly), known, removed)
        valves = roster(known, listed, overhauled)

        def job_for(name: str) -> Job[Proposal]:
            with opened.reading() as connection:
                incumbent = incumbent_of(connection, valves[name], span)
            if incumbent and not overhauled:
                return partial(jobs.retrain_valve, incumbent=incumbent, window=span)
            return partial(start_baseline, incumbent=incumbent, window=span, since=start)

        uses = [use for valve in valves.values() for use in valve.tags]
        proposals = heard(_each(workers, readings, "Sorting", uses, job_for))
        if listed:  # or else nothing says which tags to ignore
            everyone = [*listed, *(use for valve in known.values() for use in valve.own_tags)]
            proposals = witnessed(proposals, hourly, everyone, inputs.ignored_tags(tags, options))
        decisions = []
        for proposal in tqdm(proposals, "Retraining", len(valves), disable=None, leave=False):
            valve = valves[proposal.valve]
            if dry_run:
                decisions.append(decision_on(valve, proposal))
                continue
            with opened.writing() as connection:
                decisions.append(commit(connection, valve, proposal, {"window": spoken(span)}))
        _warn_of_unsought_witnesses(opened)
    decisions.sort(key=lambda decision: decision.valve)
    inputs.log_account(readings)
    # A schedule must not go on reporting success with the wrong folder, nor an overhaul unrecorded.
    if all(
        one.decision == jobs.SKIPPED and (overhauled or one.reason == jobs.NO_READINGS)
        for one in decisions
    ):
        reasons = (f"{one.valve}: {one.reason}" for one in decisions[:10])
        raise InputError("\n".join(["no valve could be retrained", *reasons]))
    return decisions


def check_refits(
    store: Store,
    readings: Files,
    valves: Valves,
    excluded: Mapping[str, Sequence[Period]],
    workers: Cluster | None,
) -> dict[str, Refit]:
    """Say what the model in use of each of a store's valves makes of a history."""

    def job_for(name: str) -> Job[Refit]:
        with store.reading() as connection:
            incumbent = incumbent_of(connection, valves[name])
        assert incumbent
        return partial(check_refit, incumbent=incumbent, excluded=excluded.get(name, ()))

    uses = [use for valve in valves.values() if valve.version for use in valve.tags]
    return heard_refits(_each(workers, readings, "Checking", uses, job_for) if uses else ())


def _each(
    workers: Cluster | None,
    readings: Files,
    title: str,
    uses: Sequence[TagUse],
    job_for: Callable[[str], Job[Result]],
) -> Iterator[Result]:
    if workers:
        return workers.for_each_valve(readings, uses, job_for)
    return for_each_valve(inputs.Shown(readings, title), uses, job_for, FEW_VALVES)


def _listed(
    readings: Files, tags: TableFile | None, options: ReadOptions, known: Valves, hourly: HourlySums
) -> list[TagUse]:
    if tags is not None:
        return inputs.tag_uses(readings, tags, options, hourly.add)
    stored = (use for valve in known.values() for use in valve.own_tags)
    if any(use.tag not in ROLES for use in stored):
        return []
    # Readings by valve are their own tags file.
    columns = columns_of(inputs.Shown(readings, "Reading"), hourly.add)
    return implied_uses(one for one in columns if one[0])


def _warn_of_unsought_witnesses(store: Store) -> None:
    with store.reading() as connection:
        waiting = sum(
            awaits_witnesses(models.find_version(connection, name, valve.version))
            for name, valve in models.list_valves(connection).items()
            if valve.version
        )
    if waiting:
        log.warning(
            "Valves whose witnesses were never sought: %d. `models list` names them. Retraining "
            "finds none, so run `fit` once, with the unit's other tags in the export.",
            waiting,
        )


def _time(since: str | datetime, options: ReadOptions) -> int:
    try:
        time = datetime.fromisoformat(since.strip()) if isinstance(since, str) else since
    except ValueError:
        raise InputError(f"--since {since!r} is not a time such as 2025-03-04T09:00") from None
    zone = zone_named(options.timezone) if options.timezone else UTC
    return as_time(time if time.tzinfo else time.replace(tzinfo=zone))
