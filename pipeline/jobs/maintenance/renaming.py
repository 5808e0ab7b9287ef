"""Renames, retags and removes a valve, in every record that the store has of it."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import sqlalchemy as sql

from pipeline.errors import InputError
from pipeline.method.signals.layout import Layout, Tag
from pipeline.method.signals.routing import refuse_twins
from pipeline.roles import REPEATABLE, WITNESS, TagUse, role_named
from pipeline.store import models, register, valve_records
from pipeline.store.actions import Signature, checked_text, record
from pipeline.store.models import Valve
from pipeline.store.renames import renames

log = logging.getLogger(__name__)

LONGEST_NAME = 200
Names = tuple[str, tuple[str, ...]]  # a witness's name, and its aliases


def rename(connection: sql.Connection, signed: Signature, valve: Valve, name: str) -> str:
    """Give a valve a new name. Readings that bear the old one still reach it."""
    old, new = valve.valve, _name(name)
    if new == old:
        raise InputError(f"that is already the name of {old}")
    if new == "*":
        raise InputError("* stands for every valve in a list of periods, so it cannot be a name")
    for other in models.list_valves(connection).values():
        if other.valve != old and other.valve.casefold() == new.casefold():
            raise InputError(f"there is already a valve {other.valve}")
        if other.valve != old and _without(other.former_names, new) != other.former_names:
            _set_names(connection, other, other.valve, _without(other.former_names, new))
    valve_records.move(connection, old, new)
    connection.execute(renames.insert(), {"old": old, "new": new})
    former = (*_without(valve.former_names, new), old)
    _set_names(connection, replace(valve, valve=new), new, former)

    def also_by_new_name(name: str, aliases: tuple[str, ...]) -> Names:
        columns = (
            one for one in (name, *aliases) if one.casefold().startswith(f"{old}.".casefold())
        )
        return name, tuple(dict.fromkeys([*aliases, *(new + one[len(old) :] for one in columns)]))

    _rename_witnesses(connection, also_by_new_name)
    record(connection, signed, "renamed", new, detail=f"From {old}")
    return new


def retag(
    connection: sql.Connection, signed: Signature, valve: Valve, role: str, name: str
) -> None:
    """Read a role from a tag of another name. `role` may be the present name of its tag."""
    use, new = _use_named(valve, role), _name(name)
    for other in valve.tags:
        if other.tag.casefold() == new.casefold() and (other is not use or other.tag == new):
            raise InputError(f"{other.tag} is already the {other.role} of {valve.valve}")
    # Valves may share a tag, but one wrong digit gives a neighbour's too.
    for neighbour in models.list_valves(connection).values():
        for one in neighbour.own_tags:
            whole = (f"{one.valve}.{one.tag}" if role_named(one.tag) else one.tag).casefold()
            if one.valve != valve.valve and whole == new.casefold():
                log.warning("%s is also the %s of %s.", new, one.role, one.valve)

    def retagged(layout: Layout) -> Layout:
        mine = use.role, use.tag
        tags = (replace(t, name=new) if (t.role, t.name) == mine else t for t in layout.tags)
        return replace(layout, tags=tuple(tags))

    tags = tuple(replace(one, tag=new) if one is use else one for one in valve.tags)
    _rewrite(connection, replace(valve, tags=tags), retagged)
    # It is the same instrument for the valves that it is a witness of.
    was = {use.tag.casefold(), f"{valve.valve}.{use.tag}".casefold()}
    whole = f"{valve.valve}.{new}" if role_named(new) else new
    _rename_witnesses(
        connection,
        lambda name, aliases: (
            (name, aliases) if was.isdisjoint(map(str.casefold, (name, *aliases))) else (whole, ())
        ),
    )
    if use.role in REPEATABLE:
        valve_records.move_signal(connection, valve.valve, use.tag, new)
    record(
        connection, signed, "retagged", valve.valve, detail=f"{use.role}: {use.tag} is now {new}"
    )


def remove(connection: sql.Connection, signed: Signature, valve: Valve) -> None:
    """Delete a valve's models and trends, and end its alarms. Its history stays."""
    valve_records.delete(connection, valve.valve)
    connection.execute(renames.insert(), {"old": valve.valve, "new": None})
    record(connection, signed, "removed", valve.valve)


def as_registered(
    uses: Sequence[TagUse], known: dict[str, Valve], removed: Collection[str] = ()
) -> list[TagUse]:
    """Know a valve that files still call by a former name, and leave out those `removed`."""
    gone = {name.casefold() for name in removed} - {name.casefold() for name in known}
    present = {use.valve.casefold() for use in uses}
    bearers = {
        name.casefold(): valve
        for valve in known.values()
        for name in (*valve.former_names, valve.valve)
        if valve.former_names
    }
    found: dict[object, TagUse] = {}
    for use in uses:
        if valve := bearers.get(use.valve.casefold()):
            was = use.valve.casefold() != valve.valve.casefold()
            # A tags file that lists both names means two valves. Readings that bear both do not.
            if was and valve.valve.casefold() in present and not role_named(use.tag):
                raise InputError(
                    f"{use.valve} is a former name of {valve.valve}, and both are listed. "
                    "Give the other valve a name of its own"
                )
            use = replace(use, valve=valve.valve, former_names=valve.former_names)
        elif use.valve.casefold() in gone:
            continue
        found.setdefault((use.valve, use.role, use.tag), use)
    refuse_twins([*known, *(use.valve for use in found.values())])
    return list(found.values())


def _name(text: str) -> str:
    name = checked_text(text).strip()
    if not name or not name.isprintable() or len(name) > LONGEST_NAME:
        raise InputError(f"a name is one line of 1 to {LONGEST_NAME} characters")
    return name


def _use_named(valve: Valve, role: str) -> TagUse:
    typed = role.strip().casefold()
    found = [use for use in valve.tags if use.role == (role_named(role) or typed)] or [
        use for use in valve.tags if use.tag.casefold() == typed
    ]
    if len(found) > 1:
        tags = ", ".join(use.tag for use in found)
        raise InputError(f"{valve.valve} has several: give one of {tags} in place of {role!r}")
    if not found:
        roles = ", ".join(dict.fromkeys(use.role for use in valve.tags))
        raise InputError(f"{valve.valve} has no {role!r}, only {roles}. A new role needs a `fit`")
    return found[0]


def _without(names: Sequence[str], name: str) -> tuple[str, ...]:
    return tuple(one for one in names if one.casefold() != name.casefold())


def _set_names(
    connection: sql.Connection, valve: Valve, name: str, former: tuple[str, ...]
) -> None:
    tags = tuple(replace(use, valve=name, former_names=former) for use in valve.tags)
    _rewrite(
        connection,
        replace(valve, tags=tags),
        lambda layout: replace(layout, valve=name, former_names=former),
    )


def _rename_witnesses(
    connection: sql.Connection, names: Callable[[str, tuple[str, ...]], Names]
) -> None:
    def of_use(use: TagUse) -> TagUse:
        name, aliases = names(use.tag, use.aliases)
        return replace(use, tag=name, aliases=aliases) if use.role == WITNESS else use

    def of_tag(tag: Tag) -> Tag:
        name, aliases = names(tag.name, tag.aliases)
        return replace(tag, name=name, aliases=aliases) if tag.role == WITNESS else tag

    for valve in models.list_valves(connection).values():
        if (tags := tuple(map(of_use, valve.tags))) != valve.tags:
            _rewrite(
                connection,
                replace(valve, tags=tags),
                lambda layout: replace(layout, tags=tuple(map(of_tag, layout.tags))),
            )


def _rewrite(connection: sql.Connection, valve: Valve, change: Callable[[Layout], Layout]) -> None:
    models.save_valves(connection, [valve])
    for version in models.load_versions(connection, models.models.c.valve == valve.valve):
        model = replace(version.model, layout=change(version.model.layout))
        models.overwrite_version(connection, valve.valve, version.number, model)
    register.count(connection, valve.valve, "edits")
