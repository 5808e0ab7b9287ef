import pytest

import valvewatch
from pipeline.store import models
from pipeline.store.database import Store

PLANT = {"valves": 4, "seed": 7, "all_tags": True, "nuisances": "setpoints,daily,wander,spikes"}


class Fleet:
    """A few fitted valves, to be given any faults."""

    def __init__(self, folder, **plant):
        self.plant, self.store, self._live = (
            PLANT | plant,
            folder / "store",
            folder / "live.parquet",
        )
        valvewatch.simulate(folder / "history.parquet", days=6, **self.plant)
        valvewatch.fit(folder / "history.parquet", self.store, model="trend")
        with Store(self.store) as store, store.reading() as connection:
            self.models = models.models_in_use(connection)

    def run(self, faults, days, out=None, **more):
        plant = self.plant | more
        return valvewatch.simulate(out, start="2025-01-07", days=days, faults=faults, **plant)

    def failures(self, *faults, days=1, **more):
        """Give every valve the faults, and return its truth with each valve's events."""
        faults = [f"{model.valve},{fault}" for fault in faults for model in self.models]
        truth = self.run(faults, days, self._live, **more).truth[0]
        events = valvewatch.replay(self._live, self.store).events
        return truth, [
            [event for event in events if (event.valve, event.kind) == (model.valve, "failure")]
            for model in self.models
        ]


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="session")
def without_position(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("without_position"), valves=2, drop="position")


@pytest.fixture(scope="session")
def by_the_minute(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("by_the_minute"), period=60)


@pytest.fixture(scope="session")
def without_flow(tmp_path_factory):
    drop = "position,flow,inlet_pressure,outlet_pressure"
    return Fleet(tmp_path_factory.mktemp("without_flow"), valves=2, drop=drop)
