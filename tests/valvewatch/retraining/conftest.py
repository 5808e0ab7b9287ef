import functools
import json
import shutil

import pytest
from click.testing import CliRunner

import valvewatch
from tests.servers import postgres  # noqa: F401
from valvewatch.cli import main

PLANT = {"valves": 2, "period": "2min", "nuisances": "setpoints,daily,wander"}
FASTER = "2025-01-15,135"
WORN = "FV-101,erosion,2025-01-16,grow=4d"


@pytest.fixture(scope="session")
def logs(tmp_path_factory):
    """Simulates the plant once for each set of options. Week 0 follows the history."""
    folder = tmp_path_factory.mktemp("logs")

    @functools.cache
    def simulate(week=0, days=7, **options):
        path = folder / f"{len(list(folder.iterdir()))}.parquet"
        start = f"2025-01-{15 + 7 * week:02}"
        valvewatch.simulate(path, start=start, days=days, **PLANT | options)
        return path

    return simulate


@pytest.fixture(scope="session")
def fitted(logs, tmp_path_factory):
    valvewatch.fit(logs(-2, 14), folder := tmp_path_factory.mktemp("fitted"), model="trend")
    return folder


@pytest.fixture
def store(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "store")


@pytest.fixture
def faster(logs):
    return logs(rates=FASTER)


@pytest.fixture
def later(logs):
    return logs(1, rates=FASTER)


@pytest.fixture
def worn(logs):
    return logs(faults=WORN)


@pytest.fixture
def cli(store):
    def run(*words, code=0):
        result = CliRunner().invoke(main, [*map(str, words), "--store", str(store)])
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def jsonl(cli):
    return lambda *words: [
        json.loads(line) for line in cli(*words, "--format", "jsonl").stdout.splitlines()
    ]
