"""Trend logs of building systems, whose headers seldom say what was measured."""

import json
import math
import random

import pytest

from connectors.errors import ReadError
from connectors.files import Files

TIMES = [f"2024-03-04T09:{minute:02}:00" for minute in range(0, 60, 3)]


def wave(level):
    return [round(level + 3 * math.sin(n / 3), 2) for n in range(len(TIMES))]


def log(header, *columns, times=TIMES):
    rows = (",".join(map(str, row)) for row in zip(times, *columns, strict=False))
    return "\n".join([header, *rows, ""])


def values(found):
    return {tag: [value for _, value in pairs] for tag, pairs in found.items()}


@pytest.mark.parametrize(
    "header",
    [
        *("val", "Value (in/wc)", "Wert [kPa]", "Present Value(gal/ton)", "Reading (°R)"),
        *("Average", "v0", "Messung", "Trend value (%)", "y"),
    ],
)
def test_files_with_one_header_are_a_tag_each(save, tmp_path, readings, header):
    wanted = {"ahu1-chw": wave(30), "ahu1-hw": wave(60), "ahu2-chw": wave(30)}
    for name, own in wanted.items():
        save(log(f"ts,{header}", own), f"{name}.csv")
    files = Files(tmp_path)
    assert values(readings(files)) == wanted
    assert values(readings(files.part(files.paths[:1]))) == {"ahu1-chw": wave(30)}


def test_files_logged_on_change_are_a_tag_each(save, tmp_path, readings):
    save(log("ts,avg", wave(30), times=TIMES[::2]), "a.csv")
    save(log("ts,avg", wave(60), times=TIMES[1::2]), "b.csv")
    assert list(readings(Files(tmp_path))) == ["a", "b"]


def test_files_of_one_name_take_that_of_their_folder(save, tmp_path, readings):
    save(log("ts,val", wave(30)), "AHU1/cooling.csv")
    save(log("ts,val", wave(60)), "AHU2/cooling.csv")
    assert values(readings(Files(tmp_path))) == {"AHU1.cooling": wave(30), "AHU2.cooling": wave(60)}


def test_a_lone_value_keeps_its_unit_and_a_name_in_brackets(save, readings):
    files = Files(save(log("ts,Value (in/wc),Record", wave(3), range(20)), "duct.csv"))
    assert list(readings(files)) == ["duct", "Record"] and files.units["duct"] == "in/wc"
    assert list(readings(Files(save(log("ts,Value (FT101)", wave(3)))))) == ["Value (FT101)"]


@pytest.mark.parametrize("seed", range(10))
def test_exports_that_overlap_stay_one_tag(save, tmp_path, readings, seed):
    rng = random.Random(seed)
    for name in "export", "export (1)", "more":
        rows = slice(rng.randrange(8), rng.randrange(14, 21), rng.choice([1, 2]))
        save(log("Time,Feed flow", wave(30)[rows], times=TIMES[rows]), f"{name}.csv")
    assert list(readings(Files(tmp_path))) == ["Feed flow"]


def test_files_of_several_columns_do_not_merge(save, tmp_path):
    save(log("Time,Demand,Feedback", wave(30), wave(31)), "ahu1.csv")
    save(log("Time,Demand,Feedback", wave(60), wave(61)), "ahu2.csv")
    with pytest.raises(ReadError, match=r"ahu2.csv: The column 'Demand' is another series"):
        list(Files(tmp_path))


@pytest.mark.parametrize("header", ["Notes", "Event", "Anmerkung", "Name"])
@pytest.mark.parametrize("notes", [{}, {4: "Clock adjusted"}, {0: "Trend started", 9: "By Zoë"}])
def test_a_sparse_column_of_notes_is_not_the_tag(save, readings, header, notes):
    if header == "Name" and notes:
        with pytest.raises(ReadError, match="Fill in the name"):
            list(
                Files(save(log("Date,Value,Name", wave(30), [notes.get(n, "") for n in range(20)])))
            )
        return
    text = log(f"Date,Value,{header}", wave(30), [notes.get(n, "") for n in range(20)])
    assert values(readings(Files(save(text, "valve 4.csv")))) == {"valve 4": wave(30)}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("aliases", [("", ""), ("Cooling", ""), ("", "Heating")])
def test_an_alias_that_some_tags_lack_names_none(read, aliases):
    text = "Time,Data Source,Value,Alias\n"
    for source, alias in zip(("Plant.Cool", "Plant.Heat"), aliases, strict=True):
        text += log("", [source] * 20, wave(30), [alias] * 20).lstrip()
    assert values(read(text)) == {"Plant.Cool": wave(30), "Plant.Heat": wave(30)}


@pytest.mark.parametrize(
    ("title", "tag"),
    [
        ("North Wing / AHU-4 / CHW Valve Out", None),
        ("/Server 1/Trends/Cooling valve", None),
        ("Campus > East > Valve", None),
        ("AHU-4 CHW Valve Out", None),
        ("EAST.CH2:BYP OUT", None),
        ("Point: EAST.CH2:BYP OUT", "EAST.CH2:BYP OUT"),
        ("Point:,EAST.CH2:BYP OUT", "EAST.CH2:BYP OUT"),
        ("Point Name,EAST.CH2:BYP OUT", "EAST.CH2:BYP OUT"),
        ("Trend export", "export"),
        ("Exported 04/03/2024 by A/B", "export"),
        ("Unit: kg/h", "export"),
        ("Page 1/3", "export"),
        ("Exported by night.shift", "export"),
    ],
)
def test_a_title_names_a_lone_value_if_it_is_a_name(read, title, tag):
    assert list(read(f"{title}\n" + log("Time,Value,Notes", wave(30), [""] * 20))) == [tag or title]


@pytest.mark.parametrize(
    "key",
    [
        "Point_1:,A.B:OUT,,5 min\nPoint_2:,A.B:POS,,5 min",
        "Point_1,A.B:OUT\nPoint_2,A.B:POS",
        "Point 1 = A.B:OUT\nPoint 2: A.B:POS",
        "Name,Number\nA.B:OUT,1\nA.B:POS,2",
    ],
)
def test_a_name_keeps_its_colon(read, key):
    found = read(f"{key}\n" + log("Time,Point_1,Point_2", wave(30), wave(60)))
    assert values(found) == {"A.B:OUT": wave(30), "A.B:POS": wave(60)}


@pytest.mark.parametrize("form", ["lone", "long", "flat", "nested"])
@pytest.mark.parametrize(
    ("flag", "good", "bad"),
    [
        ("isReliable", True, False),
        ("Reliable", 1, 0),
        ("is_valid", "yes", "no"),
        ("unreliable", False, True),
        ("IsInvalid", 0, 1),
        ("hasFault", False, True),
        ("outOfService", False, True),
        ("reliability", "no-fault-detected", "open-loop"),
        ("Reliability", "reliabilityEnumSet.reliable", "reliabilityEnumSet.unreliableHigh"),
    ],
)
def test_a_flag_beside_a_value_grades_it(save, readings, form, flag, good, bad):
    flags = [good, bad, good]
    rows = [{"ts": t, "value": 1.5, flag: one} for t, one in zip(TIMES, flags, strict=False)]
    text = {
        "lone": log(f"ts,{flag},value", flags, [1.5] * 3),
        "long": log(f"ts,tag,value,Status,{flag}", ["export"] * 3, [1.5] * 3, ["OK"] * 3, flags),
        "flat": json.dumps(rows),
        "nested": json.dumps({"items": [row | {"value": {"value": 1.5}} for row in rows]}),
    }[form]
    assert values(readings(Files(save(text)))) == {"export": [1.5, "bad", 1.5]}


def test_other_flags_grade_nothing(read):
    assert list(read(log("Time,FT1,Failed", wave(30), [0, 1] * 10))) == ["FT1", "Failed"]
    rows = [{"ts": TIMES[0], "value": 1.5, "inAlarm": False, "normalized": False}]
    assert values(read(json.dumps({"items": rows}))) == {"export": [1.5]}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("off", "on"),
    [
        ("Unoccupied", "Occupied"),
        ("Disarmed", "Armed"),
        ("Disable", "Enable"),
        ("NOT READY", "READY"),
        ("Unloaded", "Loaded"),
    ],
)
def test_a_word_and_its_denial_are_one_and_zero(read, off, on):
    states, wanted = [off] * 17 + [on] * 3, [0] * 17 + [1] * 3
    assert values(read(log("Time,FT1,S", wave(30), states)))["S"] == wanted
    assert values(read(log("Time,Value", states))) == {"export": wanted}
    assert values(read(log("Time,Tag,Value", ["S"] * 20, states))) == {"S": wanted}
    states[5], wanted[5] = "No Data", "bad"
    assert values(read(log("Time,FT1,S", wave(30), states)))["S"] == wanted


def test_any_other_two_states_keep_their_numbers_from_export_to_export(read):
    first = values(read(log("Time,FT1,S", wave(30), ["Cooling", "Heating"] * 10)))["S"]
    second = values(read(log("Time,FT1,S", wave(30), ["Heating", "Idle"] * 10)))["S"]
    assert first[1] == second[0] and len({*first, *second}) == 3 and "bad" not in first


def test_two_notes_are_no_states(read):
    notes = ["Checked", "Cleaned", *[""] * 18]
    assert list(read(log("Time,FT1,Log", wave(30), notes))) == ["FT1"]


@pytest.mark.parametrize(
    "zone", ["-05:00 New_York", "-05:00\xa0Chicago", "-05:00 America/Indiana/Knox", "-05:00 GMT+5"]
)
def test_a_zones_name_may_follow_its_offset(read, zone):
    text = f"ts,val\n2024-03-04T04:00:00{zone},450cfm\n2024-03-04T09:03:00Z UTC,451cfm\n"
    assert read(text) == {"export": [(TIMES[0], 450), (TIMES[1], 451)]}


@pytest.mark.parametrize("day", ["45355.375", '"45,355.375"', "45 355.375"])
def test_a_second_time_as_a_day_number_is_no_tag(read, day):
    assert list(read(log("Date,Excel Time,Value", [day] * 20, wave(30)))) == ["export"]


@pytest.mark.parametrize("header", ["Average", "avg", "Mean (%)"])
def test_a_lone_average_is_named_by_its_file_also_when_that_is_read_alone(save, readings, header):
    assert list(readings(Files(save(log(f"ts,{header}", wave(30)), "chw.csv")))) == ["chw"]
    beside = save(log("ts,Average,FT101", wave(30), wave(60)), "both.csv")
    assert list(readings(Files(beside))) == ["Average", "FT101"]


@pytest.mark.parametrize("joint", ["\n", ","])
@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (["Closed", "Travel", "Open"], [0, 0.5, 1]),
        (["Hand", "Off", "Auto"], [0, 0.5, 1]),
        (["Idle", "Producing"], [0, 1]),
        (["Auto", "Manual", "Held"], [1, 0, 2]),
    ],
)
def test_no_two_digital_states_of_a_tag_have_one_number(save, readings, names, numbers, joint):
    objects = [
        json.dumps({"Tag": tag, "Timestamp": TIMES[state], "Value": {"Name": name, "Value": state}})
        for tag, own in {"XV1": names, "XV2": ["Low", "High"]}.items()
        for state, name in enumerate(own)
    ]
    text = joint.join(objects) if joint == "\n" else f"[{joint.join(objects)}]"
    assert values(readings(Files(save(text, "states.json")))) == {"XV1": numbers, "XV2": [0, 1]}
