import pytest

from pipeline.store.database import Store
from tests.monitored import plant
from tests.servers import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where no store is yet. Every test that uses it runs on both databases."""
    if request.param == "sqlite":
        return str(tmp_path / "the store #1 100%")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(location):
    with Store(plant().fill(location)) as opened:
        yield opened
