from tests.desk import store, url  # noqa: F401
from tests.pages import browser, plant, visit  # noqa: F401
