"""Ranks a fleet from its readings alone, with no store and no model."""

import logging

from tqdm import tqdm

from connectors.files import Files, ReadOptions
from pipeline.clock import as_datetime
from pipeline.errors import InputError
from pipeline.jobs.survey.fleet import compare
from pipeline.jobs.survey.jobs import survey_each
from pipeline.jobs.survey.results import Survey, describe, describe_cycle
from pipeline.pages import surveyed as survey_page
from valvewatch.api import inputs
from valvewatch.api.inputs import Location, Paths, TableFile
from valvewatch.api.inspect import proposed

log = logging.getLogger(__name__)


def survey(
    files: Paths,
    *,
    tags: TableFile | None = None,
    report: Location | None = None,
    reading: ReadOptions | None = None,
) -> Survey:
    """Say which valves are bad now. The readings need not be healthy.

    Without a `tags` file, the roles are those that `inspect` proposes. `report` names a file for a
    page that works offline.

    >>> import valvewatch
    >>> plant = valvewatch.simulate(valves=2, days=0.5, faults="LV-102,stiction,0h")
    >>> [(valve.valve, valve.findings) for valve in survey(plant.table()).valves]
    [('LV-102', ['stiction']), ('FV-101', [])]
    """
    page = inputs.report_path(report) if report else None
    source = Files(files, reading)
    proposal = proposed(source, tags, reading)
    inputs.log_account(source)
    if not any(use.role in ("command", "position") for use in proposal.uses):
        raise InputError(
            "no tag is known to be a valve's command or position. Run `valvewatch inspect FILES "
            "--write-tags tags.csv`, fill in that file, and give it as --tags"
        )
    if proposal.doubts or proposal.unassigned:
        log.info(
            "Roles come from the tags' names; in doubt: %d, left out: %d. `inspect` lists them.",
            len(proposal.doubts),
            len(proposal.unassigned),
        )
    draw = survey_page.samples if page else None
    each = survey_each(inputs.Shown(source, "Sorting"), proposal.uses, draw)
    total = len({use.valve for use in proposal.uses})
    found = list(tqdm(each, "Surveying", total, unit=" valves", disable=None, leave=False))
    ranked, shared = compare([valve for valve, _ in found])
    if not (times := [as_datetime(time) for valve in ranked for time in valve.read or ()]):
        reasons = (f"{valve.valve}: {valve.note}" for valve in ranked[:10])
        raise InputError("\n".join(["no valve could be surveyed", *reasons]))
    valves = [describe(valve, shared) for valve in ranked]
    result = Survey(valves, list(map(describe_cycle, shared)), min(times), max(times))
    if page:
        samples = {valve.valve: packed for valve, packed in found if packed}
        page.write_bytes(survey_page.page(result, samples).encode())
        log.info("Wrote the report to %s.", page)
    return result
