from tests.pages import browser, plant, visit  # noqa: F401
