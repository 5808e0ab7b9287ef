"""Each table keeps its words whole and within the edge, on a phone and on paper."""

import pytest

import valvewatch
from pipeline.store.database import Store
from tests.pages import CLOGGED, PHONE, STUCK, on_paper, overflow, served, split_words
from tests.released import SECOND

LONG = "Unit12_CrudeDistillation_OverheadReflux_FlowControlValve_0101"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with Store(SECOND.unpack(tmp_path_factory.mktemp("tables"))) as store, served(store) as url:
        valvewatch.rename_valve("FV-101", LONG, store)
        valvewatch.set_valve("FV-111", store, description="Desuperheater condensate", area=LONG)
        valvewatch.set_valve("21-PV-104", store, criticality="noncritical")
        yield url


@pytest.mark.parametrize("path", ["", "turnaround.html?by=12w"])
@pytest.mark.parametrize("paper", [False, True])
def test_no_word_is_split(url, visit, path, paper):
    page = visit(url + path, **{} if paper else PHONE)
    page.get_by_text("FV-111").first.wait_for()
    if paper:
        on_paper(page)
    assert split_words(page) == overflow(page) == []


def test_short_names_leave_room_for_what_is_under_them(store, visit):
    valvewatch.remove_valve(STUCK, store)
    valvewatch.set_valve(CLOGGED, store, criticality="high")
    with served(store) as url:
        page = visit(url, viewport={"width": 1100, "height": 900})
        page.get_by_text("criticality high").wait_for()
        assert split_words(page) == []
