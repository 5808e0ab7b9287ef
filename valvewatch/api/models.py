"""Shows and adjusts the fitted models."""

from collections.abc import Sequence

from pipeline.jobs.catalogue import versions
from pipeline.jobs.catalogue.description import ValveInfo as ValveInfo
from pipeline.jobs.catalogue.description import describe, describe_fleet
from pipeline.store.database import Store
from pipeline.store.models import named_valve
from valvewatch.api.inputs import DEFAULT_STORE, Location


def list_models(store: Location = DEFAULT_STORE, *, all_versions: bool = False) -> list[ValveInfo]:
    """Describe the model in use for each valve, or every version that is kept.

    >>> [(model.valve, model.advice) for model in list_models()]
    [('FV-101', 'the valve has moved: inspect it'), ('LV-102', None)]
    """
    with Store(store) as opened, opened.reading() as connection:
        return describe_fleet(connection, all_versions)


def show_model(
    valve: str, store: Location = DEFAULT_STORE, version: int | None = None
) -> ValveInfo:
    """Describe a version of a valve's model; by default, the one in use.

    >>> [relation.signal for relation in show_model("FV-101").relations][:2]
    ['position', 'flow']
    """
    with Store(store) as opened, opened.reading() as connection:
        return describe(connection, named_valve(connection, valve), version)


def set_false_alarms(
    false_alarms: str, valves: Sequence[str] = (), store: Location = DEFAULT_STORE
) -> list[ValveInfo]:
    """Move the bounds of some valves, or of all, without refitting.

    >>> [model.false_alarms for model in set_false_alarms("1/year", "LV-102")]
    ['1/year']
    """
    names = [valves] if isinstance(valves, str) else valves
    with Store(store) as opened, opened.writing() as connection:
        changed = versions.set_rate(connection, names, false_alarms)
        return [describe(connection, valve) for valve in changed]


def rollback(valve: str, store: Location = DEFAULT_STORE, version: int | None = None) -> ValveInfo:
    """Put a stored version in use; by default, the one that the present version replaced.

    >>> [model.version for model in valvewatch.fit("history.parquet", model="ridge")]
    [2, 2]
    >>> rollback("LV-102").version
    1
    """
    with Store(store) as opened, opened.writing() as connection:
        restored = versions.roll_back(connection, named_valve(connection, valve), version)
        return describe(connection, restored)
