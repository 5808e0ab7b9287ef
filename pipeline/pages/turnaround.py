"""The turnaround list as a page to print."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from pipeline.jobs.maintenance.turnaround import ADVICE, PullList
from pipeline.method.condition.record import ConditionRow
from pipeline.pages.condition import condition_of
from pipeline.pages.page import ASSETS, assemble, compressed

OWN = Path(__file__).parent / "turnaround_assets"


def page(plan: PullList) -> str:
    groups = (list(jobs) for _, jobs in groupby(plan.jobs, lambda job: job.area.casefold()))
    return assemble(
        OWN / "turnaround.html",
        [ASSETS / "condition.js", OWN / "turnaround.js"],
        [compressed(condition_of(*plan.records[job.valve])) for job in plan.jobs],
        own_style=(OWN / "turnaround.css").read_text("utf-8"),
        plan=plan,
        areas=[(jobs[0].area, jobs) for jobs in groups],
        advice=ADVICE,
        odd={valve: _odd_witnesses(rows) for valve, (rows, _) in plan.records.items()},
    )


def _odd_witnesses(rows: Sequence[ConditionRow]) -> list[str]:
    """Name those of each quantity's last day."""
    last = {row.quantity: row.odd_witness for row in rows}
    return sorted(set(filter(None, last.values())))
