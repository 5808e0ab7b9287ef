"""Says what is in a history and what could be learned from it, with no store."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from connectors import files as readers
from connectors.account import Account
from connectors.files import Files, ReadOptions
from pipeline.errors import InputError
from pipeline.jobs.inspection.grades import TagGrade
from pipeline.jobs.inspection.naming import ProposedTags, propose
from pipeline.jobs.inspection.running import with_running
from pipeline.jobs.inspection.valve import InspectedValve, inspect_fleet
from pipeline.jobs.training.fleet import histories
from pipeline.jobs.training.plant import HourlySums
from pipeline.method.signals.routing import Column, ValueTable, cells_of, refuse_twins
from pipeline.roles import TagUse, role_named
from valvewatch.api import inputs
from valvewatch.api.inputs import Location, Paths, TableFile

Observer = Callable[[ValueTable], None] | None
GROUPS_PROPOSED = "The groups come from the names: do the valves of each share a supply or a unit?"


@dataclass(frozen=True)
class Inspection:
    valves: list[InspectedValve]
    unassigned: list[TagGrade]  # tags whose names suggest no valve
    doubts: list[str]  # what the user should confirm in the tags file
    start: datetime | None
    end: datetime | None
    account: Account


def inspect(
    files: Paths,
    *,
    tags: TableFile | None = None,
    write_tags: Location | None = None,
    reading: ReadOptions | None = None,
) -> Inspection:
    """Grade each tag, say which faults each valve's tags can reveal, and test for stiction.

    Without a `tags` file, valves, roles and groups are proposed from the names. `write_tags` saves
    that proposal, but never over a file with other contents.

    >>> [valve.valve for valve in inspect("history.parquet").valves]
    ['FV-101', 'LV-102']
    """
    if tags is not None and write_tags:
        raise InputError("--write-tags proposes a tags file; leave out either it or --tags")
    source = Files(files, reading)
    hourly, ignored = HourlySums(), inputs.ignored_tags(tags, reading or ReadOptions())
    proposal = proposed(source, tags, reading, hourly.add)
    if proposal.unassigned:
        proposal = with_running(proposal, hourly.whole())
    uses = [replace(use, unit=use.unit or source.units.get(use.tag)) for use in proposal.uses]
    # To be graded, a tag of no valve stands alone, under a name that no valve can have.
    alone = [
        TagUse(f"\0{tag}", "signal", tag, source.units.get(tag)) for tag in proposal.unassigned
    ]
    if write_tags:
        readers.write_tags(write_tags, _rows(proposal, uses, alone))

    each = histories(inputs.Shown(source, "Sorting"), uses + alone)
    total = len({use.valve for use in uses + alone})
    shown = tqdm(each, "Inspecting", total, unit=" valves", disable=None, leave=False)
    found = inspect_fleet(shown, hourly, ignored)
    return Inspection(
        valves=found[len(alone) :],
        unassigned=[replace(lone.tags[0], role=None) for lone in found[: len(alone)]],
        doubts=[
            *_doubted_roles(proposal),
            *([GROUPS_PROPOSED] if tags is None and any(use.group for use in uses) else []),
            *_shared_commands(found),
        ],
        start=min((valve.start for valve in found if valve.start), default=None),
        end=max((valve.end for valve in found if valve.end), default=None),
        account=source.account,
    )


def proposed(
    source: Files, tags: TableFile | None, reading: ReadOptions | None, observe: Observer = None
) -> ProposedTags:
    """Take the roles from the tags file or, without one, from the tags' names."""
    if tags is not None:
        return ProposedTags(inputs.tag_uses(source, tags, reading or ReadOptions(), observe))
    columns = _columns(inputs.Shown(source, "Reading"), observe)
    refuse_twins((name for valve, name in columns if valve is None), "tags")
    proposal = propose(columns)
    if not proposal.uses and not proposal.unassigned:
        raise InputError("there are no readings: " + " ".join(source.account.lines()))
    return proposal


def _doubted_roles(proposal: ProposedTags) -> list[str]:
    """Ask each question once, however many tags it concerns."""
    asked = defaultdict(list)
    for use, doubt in proposal.doubts.items():
        asked[f"as {use.role}: {doubt}"].append(use.tag)
    return [f"{', '.join(dict.fromkeys(tags))} {question}" for question, tags in asked.items()]


def _shared_commands(valves: Sequence[InspectedValve]) -> list[str]:
    """Only a position can show which part of a shared command moves each valve."""
    driven = defaultdict(list)
    for valve in valves:
        tags = {tag.role: tag.tag for tag in valve.tags}
        if (
            valve.action == "throttling"
            and "position" not in tags
            and not role_named(tags["command"])
        ):
            driven[tags["command"]].append(valve.valve)
    return [
        f"{tag} drives {' and '.join(names)}: if they split its range, give shut_at and open_at"
        for tag, names in driven.items()
        if len(names) > 1
    ]


def _columns(tables: Iterable[pa.Table], observe: Observer) -> list[Column]:
    """List the columns that hold any reading: a tag with only bad ones is worth knowing of."""
    found: dict[Column, None] = {}
    for cells in map(cells_of, filter(len, tables)):
        found |= dict.fromkeys(cells._replace(values=np.zeros(1)).columns())
        if observe:
            observe(cells)
    return list(found)


def _rows(
    proposal: ProposedTags, uses: Sequence[TagUse], alone: Sequence[TagUse]
) -> list[dict[str, object]]:
    notes = map(proposal.doubts.get, proposal.uses)
    rows = [asdict(use) | {"note": note} for use, note in zip(uses, notes, strict=True)]
    return rows + [{"tag": use.tag, "unit": use.unit} for use in alone]
