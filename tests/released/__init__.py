"""Stores that earlier commits wrote, each with the readings that came next.

FIRST is of commit 5ae6b32, and has an archive too.

| Valve  | Model                     | At the checkpoint           | Afterwards                |
|--------|---------------------------|-----------------------------|---------------------------|
| FV-101 | GP, with a learned range  | failure, acknowledged       | repaired at 12:00         |
| LV-102 | a pv held at its setpoint | data alarm on the position  | position is back at 03:00 |
| PV-104 | with a learned range      | failure, shelved            | still faulty              |
| FV-105 | compressed tags           | an alarm that is closed     | fails on the second day   |
| LV-106 | GP, with a learned range  | `supply` alarm              | supply still low          |
| P-1    | three plain signals       | out of service              | sound                     |
| FV-199 | none                      |                             |                           |

SECOND is of commit ca67fc0. Unless it says otherwise, a valve has the relations position, flow
with pressures, supply, seat and loop.

| Valve        | Model                    | At the checkpoint          | Afterwards                |
|--------------|--------------------------|----------------------------|---------------------------|
| FV-101       | GP, with a learned range | failure, acknowledged      | repaired at 08:00         |
| LV-102       | a loop with four tags    |                            | sound                     |
| FV-103       | tolerates 7% less flow   | closed as `no-fault-found` | still passes 7% less      |
| 21-PV-104    | readings still of PV-104 | failure, shelved           | still faulty              |
| FV-105 to -7 | in one group             | a shared `supply` alarm    | header is back at 12:00   |
| XV-109       | on/off                   |                            | fails to open from 10:00  |
| TV-110       | position and loop        |                            | sound                     |
| FV-111       | flow with no pressures   | data alarm on the position | back at 03:00; off, 16:00 |
| FV-112       | with a learned range     | repair checked for 2 hours | sound                     |
| TV-113       | response and idle        |                            | sound                     |
| P-1          | three plain signals      | out of service             | sound                     |
| FV-199       | none                     |                            |                           |

STANDING is of commit ca67fc0 too. Each fault that stands is mended on 2025-01-24 at 12:00.

| Valve  | Model                  | At the checkpoint                                  |
|--------|------------------------|----------------------------------------------------|
| FV-101 | flow with no pressures | failure: 14% less flow, which took days to blame   |
| LV-102 | a loop with four tags  | failure: stuck                                     |
| LV-103 | a loop with four tags  | failure: stiction                                  |
| FV-104 | every tag              | failure: stiction                                  |
| XV-105 | on/off                 | failure: fails to open                             |
| FV-106 | every tag              | failure: 5% more flow                              |
| FV-107 | flow with no pressures | repair of clogging, checked for 2 hours            |
| FV-108 | every tag              | a `supply` alarm of its own                        |

All the monitors were stopped at 2025-01-23 00:20, with readings still waiting.
"""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import sqlalchemy as sql
from alembic import command, config

from pipeline.store.database import MIGRATIONS
from pipeline.store.location import url_of


@dataclass(frozen=True)
class Release:
    commit: str
    alarms: dict[str | None, str]  # the id of each valve's alarm; None has the shared one

    @property
    def after(self):
        return Path(__file__).parent / self.commit / "after.parquet"

    def readings(self):
        return pd.read_parquet(self.after)

    def unpack(self, folder):
        """Make `store`, and any `archive`, in a folder, and return the store."""
        shutil.unpack_archive(self.after.with_name("stored.zip"), folder)
        return Path(folder, "store")


FIRST = Release(
    "5ae6b32",
    {
        "FV-101": "fbc18b53c36a037c",
        "LV-102": "97be20217e852072",
        "PV-104": "df9b03c2a5d71708",
        "FV-105": "5505611b6de87f72",
        "LV-106": "e990c5bb51098f51",
    },
)
SECOND = Release(
    "ca67fc0",
    {
        "FV-101": "a46bd5add0768fb1",
        "FV-103": "8a26954a39d7655b",
        "21-PV-104": "df9b03c2a5d71708",
        "FV-111": "c1ff4477f3efd9a0",
        "FV-112": "aa20292c8a91a5d5",
        None: "b90e4cdf03482442",
    },
)
STANDING = Release(
    "ca67fc0-standing",
    {
        "FV-101": "bc63b00f500aaad9",
        "LV-102": "96373bd55b1cdd12",
        "LV-103": "683946f064cf33bd",
        "FV-104": "8e4d3441235a7dc3",
        "XV-105": "a2ff9339d9711c77",
        "FV-106": "5320fb518738fc62",
        "FV-108": "058e5cdd50cdc0e9",
    },
)


def copy_to(store, url):
    """Put an unpacked store that was never opened into PostgreSQL, still in its old format."""
    engine = sql.create_engine(url_of(url, create=True))
    with engine.begin() as connection, closing(sqlite3.connect(store / "valvewatch.db")) as source:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(settings, *source.execute("SELECT * FROM alembic_version").fetchone())
        schema = sql.inspect(connection)
        for table in set(schema.get_table_names()) - {"alembic_version"}:
            columns = [column["name"] for column in schema.get_columns(table)]
            names = ", ".join(f'"{name}"' for name in columns)
            with connection.connection.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
                for row in source.execute(f"SELECT {names} FROM {table}"):
                    copy.write_row(row)
            if "id" in columns:
                sequence = f"pg_get_serial_sequence('{table}', 'id')"
                connection.exec_driver_sql(f"SELECT setval({sequence}, max(id)) FROM {table}")
    engine.dispose()
    return url


def as_lines(readings):
    rows = readings.to_json(orient="records", lines=True, date_format="iso")
    return rows.encode().splitlines(keepends=True)
