import random

import pytest

from pipeline.jobs.inspection.naming import propose


def proposed(names):
    return {(u.valve, u.role): u.tag for u in propose((None, name) for name in names).uses}


@pytest.mark.parametrize(
    ("valve", "names"),
    [
        ("LIC101", "LIC101.OP LIC101.PV LIC101.SP LIC101.MODE"),
        ("LIC101", "LIC101.MV LIC101.PV LIC101.SV LIC101.MODE"),
        ("lic101", "lic101_out lic101_pv lic101_sp lic101_mode"),
        ("LIC101", "LIC101OP LIC101PV LIC101SP LIC101MODE"),
        ("LIC101", "LIC101.CV LIC101.PV LIC101.SP LIC101.Mode"),
        ("LIC101", "LIC101.PIDA.OP LIC101.DACA.PV LIC101.PIDA.SP LIC101.PIDA.MODE"),
        (
            "LIC101",
            "LIC101/PID1/OUT.CV LIC101/PID1/PV.CV LIC101/PID1/SP.CV LIC101/PID1/MODE.ACTUAL",
        ),
        ("LIC1", "[plant]U4/LIC1/OP [plant]U4/LIC1/PV [plant]U4/LIC1/SP [plant]U4/LIC1/Mode"),
        ("10-LC-204A", "10-LC-204A.OP 10-LT-204A 10-LC-204A.SP 10-LC-204A.MODE"),
        ("Reflux", "Reflux:OP Reflux:PV Reflux:SP Reflux:MODE"),
        ("LV-101", "LV-101.command LV-101.pv LV-101.setpoint LV-101.mode"),
        ("valve", "OP PV SP Mode"),
    ],
)
def test_the_usual_names_of_a_loop(valve, names):
    roles = [(valve, role) for role in ("command", "pv", "setpoint", "mode")]
    assert proposed(names.split()) == dict(zip(roles, names.split(), strict=True))


def test_instruments_join_the_loop_of_their_area_and_number():
    names = ["47FIC210.OP", "47FIC210.PV", "47-ZT-210.PV", "47FT210", "48ZT210", "47TT999"]
    assert proposed(names) == {
        ("47FIC210", "command"): "47FIC210.OP",
        ("47FIC210", "position"): "47-ZT-210.PV",
        ("47FIC210", "flow"): "47FT210",
        ("47FIC210", "pv"): "47FIC210.PV",
    }
    assert propose((None, name) for name in names).unassigned == ["48ZT210", "47TT999"]


def test_a_flow_controller_measures_the_flow():
    assert proposed(["FIC101.OP", "FIC101.PV"])["FIC101", "flow"] == "FIC101.PV"


def test_mv_is_the_position_beside_an_output_and_is_always_doubted():
    for names, role in (["TIC7.MV"], "command"), (["TIC7.MV", "TIC7.OP"], "position"):
        [(use, doubt)] = propose((None, name) for name in names).doubts.items()
        assert (use.tag, use.role) == ("TIC7.MV", role)
        assert "MV" in doubt


def test_a_position_that_two_loops_could_own_is_left_to_the_user():
    found = propose((None, name) for name in ["FIC101.OP", "LIC101.OP", "ZT-101", "LZT-101"])
    assert found.unassigned == ["ZT-101"]


def test_descriptions_are_signals_of_one_valve():
    found = propose((None, name) for name in ["Outlet temperature", "Feed flow", "Motor running"])
    assert {(use.valve, use.role) for use in found.uses} == {("valve", "signal")}


def test_a_valve_needs_no_controller():
    assert proposed(["ZT-101", "FT-101", "FV-101"]) == {
        ("FV-101", "command"): "FV-101",
        ("FV-101", "position"): "ZT-101",
        ("FV-101", "flow"): "FT-101",
    }


def test_loops_of_one_name_in_two_areas_stay_apart():
    assert {valve for valve, _ in proposed(["A/PIC11.OP", "B/PIC11.OP"])} == {"A/PIC11", "B/PIC11"}


@pytest.mark.parametrize("seed", range(20))
def test_every_tag_is_placed_or_listed_and_no_role_is_given_twice(seed):
    rng = random.Random(seed)
    parts = [
        ["", "10", "U2/"],
        ["FIC", "LIC", "ZT", "FT", "FV", "FY", "PT", "TT", "Pump ", ""],
        ["101", "-101", "102", ""],
        ["", ".OP", ".PV", ".MV", "/PID1/OUT.CV", ".flow", ".signal", ".HI"],
    ]
    names = sorted({"".join(map(rng.choice, parts)) for _ in range(rng.choice([3, 60]))} - {""})
    found = propose((None, name) for name in names)
    single = [
        (u.valve.casefold(), u.role) for u in found.uses if u.role not in ("signal", "context")
    ]
    assert len(single) == len(set(single))
    assert sorted({use.tag for use in found.uses} | set(found.unassigned)) == names


@pytest.mark.parametrize("ending", ["/AI1/OUT.CV", ".OUT", ".CV", ".F_CV"])
def test_a_transmitters_output_is_no_command(ending):
    names = ["FIC101/AI1/OUT.CV", "FIC101/PID1/OUT.CV", f"FT101{ending}", f"ZT101{ending}"]
    uses = propose((None, name) for name in names).uses
    assert {use.valve for use in uses} == {"FIC101"}
    roles = ["pv", "command", "flow", "position"]
    assert {use.role: use.tag for use in uses} == dict(zip(roles, names, strict=True))


@pytest.mark.parametrize(
    "names",
    [
        "XV-101 ZSO-101 ZSC-101",
        "XV-101 XZSH-101 XZSL-101",
        "XV-101.CMD XV-101.ZSO XV-101.ZSC",
        "XV-101 XV-101_LSO XV-101_LSC",
        "XV-101.OUT XV-101.OPEN_FB XV-101.CLOSED_FB",
        "XV-101.command XV-101.opened XV-101.closed",
    ],
)
def test_limit_switches_join_their_valve(names):
    roles = [("XV-101", role) for role in ("command", "opened", "closed")]
    assert proposed(names.split()) == dict(zip(roles, names.split(), strict=True))


@pytest.mark.parametrize(
    ("valves", "groups"),
    [
        ("10-FIC-101 10-LIC-102 20-FIC-101 20-PIC-103", "10 10 20 20"),
        ("47FIC210 47LIC211 48FIC210", "47 47 -"),
        ("Site/North/FIC11 Site/North/LIC12 Site/South/FIC13", "Site/North Site/North -"),
        ("B7.V01 B7.V02 B8.V03 B8.V04", "B7 B7 B8 B8"),
        ("Bldg7_AHU1_CHW Bldg7_AHU2_CHW Bldg9_AHU1_CHW", "Bldg7 Bldg7 -"),
        ("V01 V02 V03", "- - -"),
        ("FV-101 FV-102 LV-201 LV-202", "- - - -"),
        ("FV101_A FV101_B FV102_A FV102_B", "- - - -"),
        ("Reflux_1 Reflux_2 Feed_1 Feed_2", "- - - -"),
        ("U4/FIC11 U4/LIC12", "- -"),
    ],
)
def test_a_group_is_proposed_only_where_names_share_a_place(valves, groups):
    uses = propose((None, f"{valve}.OP") for valve in valves.split()).uses
    found = {use.tag.removesuffix(".OP"): use.group or "-" for use in uses}
    assert [found[valve] for valve in valves.split()] == groups.split()


@pytest.mark.parametrize("form", ["{0} {1}", "{1} {0}", "{1} ({0})", "{0} - {1}", "{0} ({1})"])
def test_a_transmitter_joins_its_controller_whatever_their_descriptions(form):
    described = {
        "command": ("Air In 1", "FIC302/PID1/OUT.CV"),
        "setpoint": ("Air target", "FIC302/PID1/SP.CV"),
        "flow": ("Air flow 1", "FT302/OUT.CV"),
        "position": ("Air In 1", "ZT302/AI1/OUT.CV"),
    }
    names = {role: form.format(*parts) for role, parts in described.items()}
    other = form.format("Air In 1", "FT305/OUT.CV")
    found = propose((None, name) for name in [*names.values(), other])
    assert {(use.valve, use.role): use.tag for use in found.uses} == {
        ("FIC302", role): name for role, name in names.items()
    }
    assert found.unassigned == [other] and [use.role for use in found.doubts] == ["flow"]


@pytest.mark.parametrize("second", ["FIC101", "LIC101"])
def test_words_that_tell_loops_apart_are_a_place(second):
    names = ["Unit 1 FIC101.OP", f"Unit 2 {second}.OP", "Unit 2 ZT101", "Unit 3 FT101"]
    assert proposed(names) == {
        ("Unit 1 FIC101", "command"): names[0],
        (f"Unit 2 {second}", "command"): names[1],
        (f"Unit 2 {second}", "position"): names[2],
    }
