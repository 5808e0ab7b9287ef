"""A turnaround list as the rows of a spreadsheet, and as a page to print."""

from datetime import datetime
from itertools import groupby
from pathlib import Path

import jinja2

from pipeline.jobs.maintenance.turnaround import ADVICE, PullList


def rows(plan: PullList) -> list[list[object]]:
    """Give a row for each line, in the order of its fields, with times as dates in UTC."""
    return [list(map(_cell, vars(job).values())) for job in plan.lines()]


def page(plan: PullList) -> str:
    templates = jinja2.Environment(autoescape=True)
    form = templates.from_string(Path(__file__).with_name("turnaround.html").read_text("utf-8"))
    groups = (list(jobs) for _, jobs in groupby(plan.jobs, lambda job: job.area.casefold()))
    areas = [(jobs[0].area, jobs) for jobs in groups]
    return form.render(plan=plan, areas=areas, advice=ADVICE)


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return "; ".join(value)
    return value.date() if isinstance(value, datetime) else value
