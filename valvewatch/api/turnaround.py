"""Which valves to pull by a date."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import date, datetime

from connectors.outputs.spreadsheet import as_csv, as_workbook
from pipeline.jobs.maintenance.turnaround import Job, PullList, plan
from pipeline.pages.turnaround import page
from valvewatch.api.inputs import DEFAULT_STORE, Location, output_path
from valvewatch.api.records import AnyStore, moment, now, opening

log = logging.getLogger(__name__)
COLUMNS = [field.name for field in fields(Job)]


@dataclass(frozen=True)
class Turnaround(PullList):
    def html(self) -> str:
        """A page to print, with each valve's evidence. It needs no network."""
        return page(self)

    def csv(self) -> bytes:
        return as_csv(COLUMNS, self.rows())

    def xlsx(self) -> bytes:
        return as_workbook(f"Pull by {self.by}", COLUMNS, self.rows())

    def write(self, path: Location) -> None:
        """Write an .xlsx, .csv or .html file."""
        writers: dict[str, Callable[[], bytes]] = {
            ".xlsx": self.xlsx,
            ".csv": self.csv,
            ".html": lambda: self.html().encode(),
        }
        file = output_path(path, *writers)
        file.write_bytes(writers[file.suffix.lower()]())


def turnaround(
    by: str | date, store: AnyStore = DEFAULT_STORE, *, area: str | None = None
) -> Turnaround:
    """List the valves to pull by a date, or within a duration such as `12w`, by area.

    >>> [job.valve for job in turnaround("12w").jobs]
    ['FV-101']
    """
    when = moment(by) if isinstance(by, str) else by
    day = when.date() if isinstance(when, datetime) else when
    with opening(store) as opened, opened.reading() as connection:
        found = Turnaround(**vars(plan(connection, now(), day, area)))
    if found.as_of and day < found.as_of.date():
        log.warning("%s is before the newest reading, so coming wear is left out.", day)
    return found
