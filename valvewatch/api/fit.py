"""Learns models and bounds from a history."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from tqdm import tqdm

from connectors.files import Files, ReadOptions
from pipeline.compiled import Array
from pipeline.errors import InputError
from pipeline.jobs.catalogue.description import ValveInfo, describe
from pipeline.jobs.catalogue.versions import keep_fit
from pipeline.jobs.inspection.naming import propose
from pipeline.jobs.maintenance.renaming import as_registered
from pipeline.jobs.survey.fleet import compare
from pipeline.jobs.survey.jobs import with_survey
from pipeline.jobs.survey.valve import Surveyed
from pipeline.jobs.training.fleet import Job, Unfitted, for_each_valve, try_to_fit
from pipeline.jobs.training.fleetwide import Fitted, with_cascades, with_wanders
from pipeline.jobs.training.growth import NO_GROWTH
from pipeline.jobs.training.plant import HourlySums
from pipeline.jobs.training.selection import CHOICES
from pipeline.jobs.training.witnesses import with_witnesses
from pipeline.method.tests import rate
from pipeline.roles import SOLE_VALVE, TagUse, as_described
from pipeline.store import models, surveys
from pipeline.store.database import Store
from pipeline.store.settings import save_setting
from valvewatch.api import inputs
from valvewatch.api.inputs import DEFAULT_STORE, Location, Paths, TableFile
from valvewatch.api.retrain import check_refits
from valvewatch.cluster import connect

log = logging.getLogger(__name__)


def fit(
    files: Paths,
    store: Location = DEFAULT_STORE,
    *,
    tags: TableFile | None = None,
    exclude: TableFile | None = None,
    false_alarms: str | None = None,
    model: str | None = None,
    cluster: str | None = None,
    reading: ReadOptions | None = None,
) -> list[ValveInfo]:
    """Fit each valve of a healthy history, and put the new models in use.

    A valve that cannot be fitted comes back with the reason, and keeps any model that it had.
    So does one whose own models find this history unhealthy: its new model is stored, unused.
    `cluster` is the address of a Dask scheduler whose workers do the fitting.

    >>> [(valve.valve, valve.status) for valve in fit("history.parquet", "another-store")]
    [('FV-101', 'monitored'), ('LV-102', 'monitored')]
    """
    rate.interval_of(false_alarms or rate.DEFAULT)
    if model not in (None, *CHOICES):
        raise InputError(f"--model must be one of {', '.join(CHOICES)}")
    options = reading or ReadOptions()
    with connect(cluster) as workers, Store(store, create=True) as opened:
        saved = inputs.saved_options(opened)
        readings = Files(inputs.located(files, cluster), options, saved)
        hourly, ignored = HourlySums(), inputs.ignored_tags(tags, inputs.merged(options, saved))
        uses = inputs.tag_uses(readings, tags, inputs.merged(options, saved), hourly.add)
        with opened.reading() as connection:
            known = models.list_valves(connection)
        uses = as_registered(uses, known)
        inputs.log_account(readings)
        if tags is None:
            uses = as_described(uses, (use for valve in known.values() for use in valve.own_tags))
            _warn_of_unassigned_loops(uses)
        valves: dict[str, list[TagUse]] = defaultdict(list)
        for use in uses:
            valves[use.valve].append(use)
        periods = (
            inputs.periods_by_valve(exclude, valves, options, saved) if exclude is not None else {}
        )
        excluded = {name: [(p["start"], p["end"]) for p in own] for name, own in periods.items()}

        with opened.writing() as connection:
            save_setting(connection, "reading", asdict(inputs.merged(options, saved)))
            known = models.list_valves(connection)
        again = known if valves.keys() & known.keys() else {}  # with all their neighbours
        refits = check_refits(opened, readings, again, excluded, workers)

        def job_for(name: str) -> Job[tuple[Fitted | Unfitted, Surveyed, Array]]:
            growth = refits[name].growth if name in refits else NO_GROWTH
            job = partial(try_to_fit, excluded=excluded.get(name, ()), family=model, growth=growth)
            return partial(with_survey, job, excluded.get(name, ()))

        if workers:
            fits = workers.for_each_valve(readings, uses, job_for)
        else:
            fits = for_each_valve(inputs.Shown(readings, "Sorting"), uses, job_for)
        done = list(tqdm(fits, "Fitting", len(valves), unit=" valves", disable=None, leave=False))
        fitted = [found for found, _, _ in done if isinstance(found, Fitted)]
        fitted = with_witnesses(with_cascades(fitted), hourly, uses, ignored)
        finished = {model.valve: model for model in with_wanders(fitted)}
        surveyed = {one.valve: one for one in compare([survey for _, survey, _ in done])[0]}
        kept = []
        for found, _, counts in done:
            valve = known.get(found.valve) or models.Valve(found.valve, (), rate.DEFAULT)
            valve = replace(valve, false_alarms=false_alarms or valve.false_alarms)
            own = tuple(valves[found.valve])
            learned = found.reason if isinstance(found, Unfitted) else finished[found.valve]
            survey, refit = surveyed[found.valve], refits.get(found.valve)
            sticks = survey.stiction.stiction
            with opened.writing() as connection:
                valve = keep_fit(connection, valve, own, learned, refit, sticks)
                surveys.save_survey(connection, survey.valve, survey.findings, counts)
            kept.append(valve)
        with opened.reading() as connection:
            results = [describe(connection, valve) for valve in kept]

    if refitted := sum(result.version != result.baseline for result in results):
        log.warning(
            "New models that keep the baseline of an earlier fit: %d. After an overhaul, move it "
            "with `valvewatch retrain --rebaseline VALVE --since TIME`.",
            refitted,
        )
    if not any(result.version for result in results):
        reasons = (f"{result.valve}: {result.note}" for result in results[:10])
        raise InputError("\n".join(["no valve could be fitted", *reasons]))
    return results


def _warn_of_unassigned_loops(uses: Sequence[TagUse]) -> None:
    plain = [use.tag for use in uses if use.valve == SOLE_VALVE and use.role == "signal"]
    proposed = propose((None, tag) for tag in plain).uses
    if named := [use for use in proposed if use.valve != SOLE_VALVE]:
        log.warning(
            "With no tags file, %s watched as a plain signal of one valve, named %r. "
            "Yet names such as %r look like the tags of control loops (%d found). "
            "To watch each valve by its command, position and flow, run "
            "`valvewatch inspect FILES --write-tags tags.csv`, check that file, "
            "and fit a new store with `--tags tags.csv`.",
            "every column is"
            if len(plain) == len(uses)
            else f"{len(plain)} of {len(uses)} columns are each",
            SOLE_VALVE,
            named[0].tag,
            len({use.valve for use in named}),
        )
