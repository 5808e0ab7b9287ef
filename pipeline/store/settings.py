"""Keeps named values that belong to the whole store, such as how its files are read."""

from typing import Any

import sqlalchemy as sql

from pipeline.store.database import metadata, upsert

settings = sql.Table(
    "settings",
    metadata,
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("value", sql.JSON, nullable=False),
)


def load_setting(connection: sql.Connection, name: str) -> Any:
    return connection.scalar(sql.select(settings.c.value).where(settings.c.name == name))


def save_setting(connection: sql.Connection, name: str, value: Any) -> None:
    upsert(connection, settings, [{"name": name, "value": value}])
