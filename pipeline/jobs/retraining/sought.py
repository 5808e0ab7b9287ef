"""Remembers whether a model's witnesses were sought, since finding none leaves no trace in it."""

import sqlalchemy as sql

from pipeline.store import models

SOUGHT = {"witnesses": "sought"}  # among a version's settings


def was_sought(version: models.Version) -> bool:
    return bool(version.model.panel) or SOUGHT.items() <= version.settings.items()


def handed_down(connection: sql.Connection, valve: models.Valve) -> dict[str, str]:
    """Give the settings that a version takes from the one in use, on which it builds."""
    present = valve.version and models.find_version(connection, valve.valve, valve.version)
    return SOUGHT if present and was_sought(present) else {}
